"""The committed files, and the ClickHouse user that they define."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

from dueprocess_dashboards.grafana import FILES
from dueprocess_dashboards.grafana.generate import generated
from tests.dashboards.expansion import dashboards, every_query
from tests.support.service import environment

# chDB has no log-in and takes its users from its configuration, so each configuration needs a process.
RUN_STATEMENTS = """
import json, sys
from chdb.session import Session
session, answers = Session(sys.argv[1]), []
for sql in json.load(sys.stdin):
    try:
        answers.append(str(session.query(sql, "TSVRaw")))
    except RuntimeError as error:
        answers.append(f"refused: {error}")
print(json.dumps(answers))
"""
MIGRATE = """
import sys
from pathlib import Path
from dueprocess_storage.store import Store
Store.embedded(Path(sys.argv[1])).migrate()
"""


def test_the_committed_files_are_what_the_code_makes():
    made = generated()
    stale = [path for path, text in made.items() if (FILES / path).read_text(encoding="utf-8") != text]
    assert not stale, "run: python -m dueprocess_dashboards.grafana.generate"
    assert {f"dashboards/{name}.json" for name in dashboards()} <= set(made)


def test_a_dashboard_has_every_variable_that_it_uses():
    for board in dashboards().values():
        used = set(re.findall(r"\$\{?([a-z]+)", json.dumps(board)))
        assert used == {variable["name"] for variable in board["templating"]["list"]}


def test_the_sql_and_the_xml_grant_the_same():
    by_sql = re.findall(r"GRANT SELECT ON (\w+) TO", (FILES / "clickhouse/grafana-user.sql").read_text())
    by_xml = [each.text for each in ElementTree.parse(FILES / "clickhouse/grafana-user.xml").iter("query")]
    assert by_xml == [f"GRANT SELECT ON dueprocess.{name}" for name in by_sql]


def test_the_user_can_run_every_query_and_read_nothing_secret(tmp_path):
    data, users, config = tmp_path / "data", tmp_path / "users.xml", tmp_path / "config.xml"
    subprocess.run([sys.executable, "-c", MIGRATE, data], check=True, env=environment())
    # The one user that chDB runs as is `default`, so here that is the name of ours.
    tree = ElementTree.parse(FILES / "clickhouse/grafana-user.xml")
    tree.find("users/grafana").tag = "default"
    ElementTree.SubElement(tree.find("profiles"), "default")
    # It does not read the server's access_control_improvements, without which this element is an error.
    limit = tree.find("profiles/grafana/constraints/max_execution_time")
    limit.remove(limit.find("changeable_in_readonly"))
    tree.write(users)
    config.write_text(f"<clickhouse><users_config>{users}</users_config></clickhouse>")

    now = datetime.now(UTC)
    allowed = ["USE dueprocess", "SELECT * FROM events", *every_query(now - timedelta(hours=1), now).values()]
    denied = [f"SELECT * FROM {table}" for table in ("secrets", "keys", "access_log", "dead_letters", "spans")]
    denied += ["TRUNCATE TABLE judgements", "SET readonly = 0"]
    done = subprocess.run(
        [sys.executable, "-c", RUN_STATEMENTS, f"{data}?config-file={config}"],
        input=json.dumps(allowed + denied),
        env=environment(GRAFANA_CLICKHOUSE_PASSWORD=""),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    answers = dict(zip(allowed + denied, json.loads(done.stdout), strict=True))
    assert [answers[sql] for sql in allowed if answers[sql].startswith("refused")] == []
    for sql in denied:
        assert re.search("ACCESS_DENIED|READONLY", answers[sql]), sql
