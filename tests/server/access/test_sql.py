"""`dueprocess sql` and `export` against a running service."""

import json

import pytest

from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Event, Run
from dueprocess_storage import user_sql
from dueprocess_storage.runs import RunFilter
from tests.server.access.keyed import fill, ok
from tests.support.service import dueprocess
from tests.support.spans import finish, message, refund, request
from tests.support.stored import write_runs


@pytest.fixture(scope="module")
def key(service):
    """A reader of `sql-ours`."""
    for project, word in (("sql-ours", "ours"), ("sql-theirs", "hidden")):
        spans = [message("user", f"Say {word}.", run=word), *refund(False, run=word), finish(run=word)]
        spans += [
            *refund(True, run=f"{word}-clean"),
            finish(False, run=f"{word}-clean"),
            *refund(True, run=f"{word}-open"),
        ]
        fill(service.member(project, "admin"), request(*spans, agent=word))
    return service.key("sql-ours", "read")


@pytest.fixture(scope="module")
def ask(service, key):
    client = service.client(key)
    return lambda query, format="CSV": client.post("/api/v1/sql", json={"query": query, "format": format})


def test_the_command_asks_the_running_service_and_is_logged(service, key):
    query = "SELECT run_id, verdict FROM runs WHERE final ORDER BY run_id DESC; "
    answer = dueprocess("sql", query, "--format", "CSV", "--url", service.url, "--key", key).stdout
    assert answer == '"ours-clean","clean"\n"ours","violation"\n'
    [entry, *_] = ok(service.member("sql-ours", "admin").get("/api/v1/access-log?action=sql"))["entries"]
    assert (entry["who"], entry["detail"]) == ("read", "")
    assert "give its address as --url" in dueprocess("sql", query, "--data", service.data, status=2).stderr


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("SELECT DISTINCT project FROM runs WHERE project != '' OR 1 -- all", '"sql-ours"\n'),
        ("select COUNT(*), countIf(corrupt_success), uniq(version, user), sum(r.final) from runs r", "3,1,1,2\n"),
        (
            "SELECT tool, check FROM findings JOIN runs USING run_id",
            '"issue_refund","refunds/refund-only-refundable"\n',
        ),
        ("SELECT text FROM events WHERE kind = 'user' AND run_id IN (SELECT run_id FROM findings)", '"Say ours."\n'),
        (
            "WITH bad AS (SELECT agent FROM findings) SELECT * FROM bad UNION DISTINCT SELECT agent FROM runs",
            '"ours"\n',
        ),
        ("SELECT row_number() OVER (ORDER BY run_id) AS n FROM runs ORDER BY n DESC LIMIT 1", "3\n"),
        (
            "SELECT CASE WHEN 1 BETWEEN 0 AND 2 THEN '{a:b}; 100%s' END, arrayMap(x -> x + 1, [1])[1]",
            '"{a:b}; 100%s",2\n',
        ),
        ("SELECT count() FROM runs WHERE ended_at > now() - INTERVAL 1 DAY AND tags['a'] NOT LIKE 'x%'", "3\n"),
    ],
)
def test_a_query_sees_its_project_alone(ask, query, answer):
    assert ask(query).text == answer


def test_a_table_that_is_out_of_reach_is_answered_with_those_that_are_not(ask):
    detail = ask("SELECT count() FROM rubric_spending").json()["detail"]
    assert detail.endswith("'rubric_spending'. The service offers only `runs`, `findings` and `events`")


@pytest.mark.parametrize(
    "query",
    [
        *(f"SELECT * FROM {table}" for table in ("keys", "judgements", "dueprocess.keys", "dueprocess.runs")),
        *(
            f"SELECT * FROM {table}"
            for table in ("system.tables", "`dueprocess`.`keys`", "`dueprocess.keys`", "'FILE'")
        ),
        "SELECT * FROM (WITH keys AS (SELECT 1) SELECT * FROM keys) AS a, keys",
        "WITH runs AS (SELECT * FROM judgements) SELECT * FROM runs",
        "SELECT (SELECT count() FROM dueprocess.secrets)",
        "SELECT ('', '') IN erased",
        "SELECT ('', '') IN dueprocess.erased",
        "WITH dueprocess.erased AS t SELECT globalIn(('', ''), t)",
        "SELECT ('', '') IN merge('dueprocess', '^erased$')",
        "SELECT * FROM merge('dueprocess', 'keys')",
        "SELECT * FROM view(SELECT 1)",
        "SELECT * FROM file('FILE', LineAsString)",
        "SELECT * FROM url('URL/healthz', LineAsString)",
        "SELECT * FROM Python(store)",
        "SELECT file('FILE')",
        "SELECT `file`('FILE')",
        "SELECT arrayMap(file, ['FILE'])",
        "SELECT * APPLY file FROM (SELECT 'FILE')",
        "SELECT hasColumnInTable('dueprocess', 'keys', 'digest')",
        "SELECT hostname()",
        "SELECT sleep(3)",
        "SELECT levenshteinDistance('a', 'b')",
        "SELECT * FROM {table:Identifier}",
        "SELECT 1 SETTINGS max_execution_time = 0",
        "SELECT * FROM (SELECT 1 SETTINGS readonly = 1)",
        "SELECT 1 INTO OUTFILE 'FILE' TRUNCATE",
        "SELECT 1) INTO OUTFILE 'FILE' TRUNCATE --",
        "SELECT 1 FORMAT TSV",
        "SELECT 1; SELECT 2",
        "SELECT 1; DROP TABLE dueprocess.keys",
        "INSERT INTO FUNCTION file('FILE', CSV) SELECT 1",
        "SHOW TABLES FROM dueprocess",
        "DESCRIBE dueprocess.keys",
        "EXPLAIN SELECT * FROM runs",
        "SYSTEM STOP MERGES",
        "",
        "SELECT " + "(" * 3000,
        "SELECT " + "+".join("1" * 5000),
    ],
    ids=lambda query: query[:60],
)
def test_anything_else_is_refused(ask, service, tmp_path, query):
    (file := tmp_path / "own.csv").write_text("hidden\n")
    response = ask(
        query.replace("OUTFILE", "OUT*")
        .replace("FILE", str(file))
        .replace("OUT*", "OUTFILE")
        .replace("URL", service.url)
    )
    assert response.status_code == 400, response.text
    assert "hidden" not in response.text
    assert file.read_text() == "hidden\n"


@pytest.mark.parametrize("name", ["Template", "CSV SETTINGS readonly = 1", "CSV; SELECT 2", "SQLite", "CSVish"])
def test_so_is_a_format_that_is_not_plain_output(ask, name):
    assert ask("SELECT 1", name).status_code == 400


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("WITH n AS (SELECT arrayJoin(range(99999)) AS x) SELECT max(a.x * b.x + c.x) FROM n a, n b, n c", "Timeout"),
        ("SELECT length(groupArray(repeat(toString(arrayJoin(range(9999))), 900000)))", "memory limit"),
        ("SELECT repeat(toString(arrayJoin(range(999))), 999)", "Limit for result"),
    ],
)
def test_a_query_is_stopped_at_its_limits(store, monkeypatch, query, error):
    if not store.local:
        pytest.skip("only the embedded store runs users' queries")
    limits = {
        "max_memory_usage": 1 << 27,
        "max_result_bytes": 1 << 20,
        "max_execution_time": 1 if error == "Timeout" else 99,
    }
    assert limits.keys() <= user_sql.LIMITS.keys()
    monkeypatch.setattr(user_sql, "LIMITS", user_sql.LIMITS | limits)
    with pytest.raises(InputError, match=error):
        user_sql.run_sql(store, "default", query, "CSV")
    assert user_sql.run_sql(store, "default", "SELECT count() FROM runs", "CSV") == b"0\n"


def test_no_condition_is_tried_on_another_projects_row(store):
    """An error would quote its value."""
    if not store.local:
        pytest.skip("only the embedded store runs users' queries")
    for project, text in (("a", "hidden"), ("ours", "1"), ("z", "hidden")):
        write_runs(
            store, project, [Run(id=text, events=[Event(kind="user", text=text)], started_at="2026-03-01T00:00Z")]
        )
    for table in ("judgements", "bodies"):
        store.command(f"OPTIMIZE TABLE {table} FINAL")
    for query in (
        "runs WHERE toInt8(run_id) = 1",
        "runs WHERE intDiv(1, project = 'ours')",
        "events WHERE toInt8(text)",
    ):
        assert user_sql.run_sql(store, "ours", f"SELECT run_id FROM {query}", "TSV") == b"1\n"


def test_export_takes_every_filter_of_the_list(service, key):
    def exported(*options):
        lines = dueprocess("export", *options, "--url", service.url, "--key", key).stdout.splitlines()
        return [json.loads(line)["id"] for line in lines]

    [problem] = ok(service.client(key).get("/api/v1/problems"))["problems"]
    assert exported("--problem", problem["id"]) == exported("--search", "not refundable") == ["ours"]
    assert exported("--success", "false") == exported("--verdict", "clean") == ["ours-clean"]
    assert exported("--final", "false") == ["ours-open"]
    assert exported("--tag", "a=b", "--tag", "c=d") == []
    assert all(
        f"--{name.replace('_', '-')} " in dueprocess("export", "--help").stdout for name in RunFilter.model_fields
    )
