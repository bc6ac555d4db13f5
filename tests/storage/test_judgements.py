import time
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from dueprocess_schemas import Change, CheckResult, Event, Finding, Run, Tool
from dueprocess_schemas.errors import InputError
from dueprocess_storage.judgements import Judgement, idle_runs, read_heads, write_judgements
from dueprocess_storage.runs import RunFilter, count_runs, get_run, list_runs, scan_runs, verdict_history
from dueprocess_storage.store import Store
from tests.support.stored import write_runs

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
AWKWARD = 'it\'s a \\ "name" \t\n\0 %s {x:String} é👋'
FINDING = Finding(id="f1", check="shop/rule", kind="forbidden_action", severity="major", events=[2], reason="Refunded.")


@pytest.fixture(scope="module", params=["embedded", "server"])
def store(request, empty_store):
    if request.param == "server":
        opened = closing(Store.remote(f"{request.getfixturevalue('clickhouse')}/test_{uuid.uuid4().hex}"))
    else:
        opened = empty_store()
    with opened as store:
        store.migrate()
        yield store


@pytest.fixture
def project():
    return uuid.uuid4().hex


def run(id="r", **fields):
    events = [
        Event(kind="system", text="Be kind."),
        Event(kind="user", text=AWKWARD, time=NOON + timedelta(microseconds=1)),
        Event(kind="tool_call", tool="refund", call_id="c1", arguments={"amount": 129.5, "ids": [1, None]}),
        Event(kind="tool_result", tool="refund", call_id="c1", call=2, is_error=False, text="ok", agent="clerk"),
        Event(kind="tool_call", tool="reboot", arguments="not JSON {", by_user=True),
        Event(kind="state_change", changes=[Change(op="replace", path="/a", before=1, after=2)]),
        Event(kind="assistant"),
        Event(kind="user", text=AWKWARD),
    ]
    return Run(**{"id": id, "started_at": NOON, "final": True, "events": events, "system_prompt": "Be kind."} | fields)


def count(store, view, project):
    return store.query(f"SELECT count() AS n FROM {view} WHERE project = {{p:String}}", {"p": project})[0]["n"]


def test_a_run_comes_back_whole(store, project):
    whole = run(
        AWKWARD,
        agent=AWKWARD,
        tags={AWKWARD: AWKWARD},
        tools=[Tool(name="refund", parameters={"type": "object"})],
        findings=[FINDING],
        checks=[CheckResult(check="shop/rule", status="found")],
        metrics={"turns": 2},
    )
    write_runs(store, project, [whole])
    assert get_run(store, project, AWKWARD) == whole
    assert [each.id for each in scan_runs(store, project, RunFilter(agent=AWKWARD, tag=[f"{AWKWARD}={AWKWARD}"]))] == [
        AWKWARD
    ]
    assert get_run(store, "another project", AWKWARD) is None


def test_plain_sql_gives_each_row_once_however_often_it_was_written(store, project):
    for _ in range(3):
        write_runs(store, project, [run(findings=[FINDING])])
    assert [count(store, view, project) for view in ("runs", "findings", "events")] == [1, 1, 8]
    rows = store.query("SELECT kind, text FROM events WHERE project = {p:String} ORDER BY position", {"p": project})
    assert rows[1:3] == [
        {"kind": "user", "text": AWKWARD},
        {"kind": "tool_call", "text": '{"amount":129.5,"ids":[1,null]}'},
    ]
    assert len(verdict_history(store, project, "r")) == 1


def test_a_finding_that_is_withdrawn_is_gone_and_its_verdict_stays_in_the_history(store, project):
    write_runs(store, project, [run(findings=[FINDING], verdict="violation")])
    time.sleep(0.01)
    between = datetime.fromtimestamp(store.now() / 1e6, UTC)
    write_runs(store, project, [run(verdict="clean"), run("later")], cause="replay")

    assert count(store, "findings", project) == 0
    history = verdict_history(store, project, "r")
    assert [(row["verdict"], row["cause"]) for row in history] == [("violation", "spans"), ("clean", "replay")]
    then = scan_runs(store, project, RunFilter(kind="forbidden_action"), as_of=between)
    assert [(each.id, each.verdict) for each in then] == [("r", "violation")]


def test_a_run_whose_start_moves_to_another_month_and_back_counts_once(store, project):
    for start in (NOON, NOON - timedelta(days=40), NOON):
        write_runs(store, project, [run(started_at=start)])
        assert count_runs(store, project) == (1, 0)
        assert get_run(store, project, "r").started_at == start


def test_a_slow_judge_does_not_overwrite_a_later_judgement(store, project):
    early = store.now()
    write_runs(store, project, [run(verdict="violation")])
    write_judgements(store, project, [Judgement("r", run(verdict="clean"), early // 1000)], early)
    assert get_run(store, project, "r").verdict == "violation"


def test_an_open_run_is_idle_until_it_is_closed_or_withdrawn(store, project):
    write_runs(store, project, [run("a", final=False), run("b", final=False)])
    now = store.now()
    assert (project, "a") not in idle_runs(store, now // 1000 - 60_000)
    assert {(project, "a"), (project, "b")} <= set(idle_runs(store, now // 1000))

    write_runs(store, project, [run("a")])
    head = read_heads(store, project, ["b"])["b"]
    write_judgements(store, project, [Judgement("b", None, head.received, head)], store.now())
    assert project not in {each for each, _ in idle_runs(store, store.now() // 1000)}
    assert count_runs(store, project) == (1, 0)
    assert get_run(store, project, "b") is None


def test_pages_hold_each_run_once_newest_first_across_more_months_than_one_insert_may_span(store, project):
    starts = {f"run-{n:03}": NOON - timedelta(days=31 * (n // 2)) for n in range(204)}
    write_runs(store, project, [Run(id=id, started_at=start) for id, start in starts.items()])
    ids, cursor = [], None
    for _ in range(4):
        page, cursor = list_runs(store, project, RunFilter(), 51, cursor)
        ids += [each.id for each in page]
    assert cursor is None
    assert ids == sorted(starts, key=lambda id: (starts[id], id), reverse=True)
    with pytest.raises(InputError, match="cursor"):
        list_runs(store, project, RunFilter(), 5, "nonsense")


def test_a_list_passes_over_judgements_that_were_replaced(store, project):
    runs = [run(f"r{n:02}", started_at=NOON + timedelta(seconds=n // 4), verdict="violation") for n in range(40)]
    kept = {"r00", "r01", "r02", "r21", "r38"}
    store.command("SYSTEM STOP MERGES judgements")
    try:
        write_runs(store, project, runs)
        write_runs(
            store, project, [each.model_copy(update={"verdict": "clean"}) for each in runs if each.id not in kept]
        )
        pages, cursor = [], None
        while cursor or not pages:
            page, cursor = list_runs(store, project, RunFilter(verdict="violation"), 2, cursor)
            pages.append([each.id for each in page])
    finally:
        store.command("SYSTEM START MERGES judgements")
    assert pages == [["r38", "r21"], ["r02", "r01"], ["r00"]]


def test_a_run_is_in_the_one_time_range_that_holds_its_latest_activity(store, project):
    day, later = timedelta(days=1), NOON + timedelta(days=3)
    store.command("SYSTEM STOP MERGES judgements")
    try:
        write_runs(store, project, [run("resumed", started_at=NOON, ended_at=NOON)])
        write_runs(store, project, [run("new", started_at=later - day / 2, ended_at=later - day / 2)])
        write_runs(store, project, [run("resumed", started_at=NOON, ended_at=later)])
        for as_of in (None, datetime.now(UTC) + day):
            assert [each.id for each in scan_runs(store, project, RunFilter(until=later - day), as_of)] == []
            listed = scan_runs(store, project, RunFilter(since=later - day), as_of)
            assert [each.id for each in listed] == ["new", "resumed"]
        first, cursor = list_runs(store, project, RunFilter(), 1, order="ended_at")
        second, end = list_runs(store, project, RunFilter(), 1, cursor, order="ended_at")
    finally:
        store.command("SYSTEM START MERGES judgements")
    assert ([each.id for each in first + second], end) == (["resumed", "new"], None)
