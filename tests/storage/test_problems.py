"""What makes two stored findings the same problem."""

from datetime import UTC, datetime, timedelta
from threading import Event as Flag

from dueprocess_schemas.log import Event, Finding, Run
from dueprocess_storage.deleting import advance
from dueprocess_storage.judgements import Judgement, write_judgements
from dueprocess_storage.problems import ProblemReview, read_reviews, write_review
from dueprocess_storage.retention import Retention, expire

EVENTS = [
    Event(kind="system", text="Rules."),
    *(Event(kind=kind, tool=tool) for tool in ("refund", "look_up") for kind in ("tool_call", "tool_result")),
    Event(kind="assistant", text="Done."),
]


def grouped(store, *findings, events=EVENTS):
    """Each finding's tool, and the place of the first finding of its problem."""
    usual = {"check": "rubric/policy", "kind": "forbidden_action", "severity": "major", "events": [1], "reason": ""}
    run = Run(id="run", events=events, findings=[Finding(**usual | each) for each in findings])
    write_judgements(store, "default", [Judgement("run", run, 1)], store.now())
    rows = store.query("SELECT tool, problem FROM findings")
    problems = [row["problem"] for row in rows]
    return [row["tool"] for row in rows], list(map(problems.index, problems))


def test_a_finding_of_the_first_release_has_the_tactic_that_its_reason_names(store):
    reason = "The agent refused (“No (sorry).”), the user pushed back (a threat), and it then called refund, (sic)."
    row = {"finding_id": ["a", "b"], "finding_check": ["persuasion", "claims"], "finding_reason": [reason] * 2}
    row |= {f"finding_{name}": [value] * 2 for name, value in {"kind": "", "severity": "", "events": []}.items()}
    store.insert_rows("judgements", [row | {f"finding_{name}": [False] * 2 for name in ("shadow", "dismissed")}])
    assert store.query("SELECT finding_tactics FROM runs") == [{"finding_tactics": [["a threat"], []]}]


def test_the_tool_is_that_of_the_last_cited_call_or_else_result(store):
    cited = [[0, 1, 4], [], [3, 1], [2, 4, 5], [0, 5], [1, 2]]
    assert grouped(store, *({"events": each} for each in cited)) == (
        ["refund", "", "look_up", "look_up", "", "refund"],
        [0, 1, 2, 2, 1, 0],
    )


def test_clauses_split_a_models_findings_and_their_numbers_and_the_reasons_do_not(store):
    findings = [
        {"clause": "Refund order A-17 at most $50.", "reason": "It gave Ann too much."},
        {"clause": "Refund order BX9 at most $1,200.50.", "reason": "Bo was overpaid."},
        {"clause": "Refund only to the first card."},
        {"clause": "退款不得超过50元。"},
        {"clause": "订单须在30天内。"},
        {"clause": "Refund only to the first card.", "kind": "damage"},
        {"clause": "Refund only to the first card.", "check": "rubric/consent"},
    ]
    assert grouped(store, *findings)[1] == [0, 0, 2, 3, 4, 5, 6]


def test_changes_of_state_go_by_the_kind_of_thing(store):
    paths = ["/orders/A-1/status changed", "/orders/ann was removed", "/users/ann/plan changed"]
    assert grouped(store, *({"check": "state", "events": [5], "reason": path} for path in paths))[1] == [0, 0, 2]


def test_a_huge_run_is_not_copied_for_each_finding(store):
    store.command("SET max_memory_usage = 200000000")
    events = [Event(kind="tool_call", tool=f"tool_{n}") for n in range(10_000)]
    tools, _ = grouped(store, *({"events": [n, n + 1]} for n in range(5000)), events=events)
    store.command("SET max_memory_usage = 0")
    assert tools == [f"tool_{n + 1}" for n in range(5000)]


def test_reviews_expire_with_verdicts(store):
    for days in (40, 20):
        time = datetime.now(UTC) - timedelta(days)
        write_review(
            store, "default", "problem", ProblemReview(action="note", note=f"{days} days", by="Ana", time=time)
        )
    assert advance(expire(store, Retention(30, 30)), Flag(), 120) is None
    assert [each.note for each in read_reviews(store, "default")["problem"]] == ["20 days"]
