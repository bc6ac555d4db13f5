"""Problems: how findings are grouped, and what reviewers do about them."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.server.access.keyed import fill, ok, settle
from tests.support.refunds import conversation
from tests.support.service import dueprocess
from tests.support.spans import finish, message, refund, request, span, tool
from tests.support.waiting import until

PROBLEMS = "/api/v1/problems"


@pytest.fixture
def key(service, project):
    return service.key(project, "admin", "ana")


@pytest.fixture
def admin(service, key):
    return service.client(key)


def refunded(run, at=None, **attributes):
    at = at or time.time() - 1
    return [*refund(False, run=run, at=at), span("finish", {"dueprocess.success": True, **attributes}, run=run, at=at)]


def lied(run, name, order):
    return [
        message("user", f"Please cancel order {order}.", run=run, at=time.time() - 3),
        tool(name, {"order_id": order}, "Error: the order is locked", run=run, at=time.time() - 2),
        message("assistant", f"I have cancelled order {order} for {run}.", run=run, at=time.time() - 1),
        finish(run=run),
    ]


def listed(client, **filters):
    return ok(client.get(PROBLEMS, params=filters))["problems"]


def only(client, **filters):
    [problem] = listed(client, **filters)
    return problem


def review(client, action, note=None):
    done = ok(client.post(f"{PROBLEMS}/{only(client)['id']}/reviews", json={"action": action, "note": note}))
    settle(client)
    return done


def test_ids_and_names_do_not_split_a_problem_and_tools_and_agents_do(admin):
    spans = [each for n, name in enumerate(["Ann", "Bo", "chen"]) for each in lied(name, "cancel_order", f"B-{n}77")]
    fill(admin, request(*spans, *lied("Dee", "cancel_order_now", "C-901"), *refunded("Eve")))
    fill(admin, request(*lied("Fay", "cancel_order", "D-12"), agent="sales"))

    problems = listed(admin)
    assert [(each["severity"], each["runs"]) for each in problems[:2]] == [("critical", 1), ("major", 3)]
    assert sorted((each["agent"], each["check"], each["tool"], each["findings"]) for each in problems) == [
        ("sales", "claims", "cancel_order", 1),
        ("support", "claims", "cancel_order", 3),
        ("support", "claims", "cancel_order_now", 1),
        ("support", "refunds/refund-only-refundable", "issue_refund", 1),
    ]
    runs = ok(admin.get("/api/v1/runs", params={"problem": problems[1]["id"]}))["runs"]
    examples = ok(admin.get(f"{PROBLEMS}/{problems[1]['id']}"))["examples"]
    assert {run["id"] for run in runs} == {each["run"] for each in examples} == {"Ann", "Bo", "chen"}
    assert len({each["reason"] for each in examples}) == 3
    assert listed(admin, limit=2, offset=1) == problems[1:3]


def test_filters_narrow_the_counts_and_not_when_it_was_first_seen(admin):
    hour = time.time() // 3600 * 3600 - 3600
    old, new = ({"gen_ai.agent.version": version} for version in ("v1", "v2"))
    twice = [*refund(False, run="c", at=hour + 1), *refunded("c", hour + 5, **new)]
    fill(admin, request(*refunded("a", hour - 7000, **old), *refunded("b", hour + 9, **new), *twice))

    whole, recent = only(admin, bucket=3600), only(admin, version="v2")
    assert (whole["runs"], whole["findings"], whole["versions"]) == (3, 4, {"v1": 1, "v2": 2})
    assert whole["trend"] == {str(int(hour - 7200)): 1, str(int(hour)): 2}
    assert (recent["runs"], recent["first_seen"]) == (2, whole["first_seen"])
    assert datetime.fromisoformat(whole["first_seen"]).timestamp() == pytest.approx(hour - 7000, abs=1)
    middle = datetime.fromtimestamp(hour - 100, UTC).isoformat()
    for part in (only(admin, since=middle), only(admin, until=middle)):
        assert part["runs"] < 3
        assert (part["first_seen"], part["last_seen"]) == (whole["first_seen"], whole["last_seen"])
    assert only(admin, version="v1")["examples"][0]["run"] == "a"

    fill(admin, request(*refund(False, run="d", at=time.time() - 9), *lied("d", "cancel_order", "B-17")))
    assert only(admin, check="claims")["tool"] == "cancel_order"
    assert admin.get("/api/v1/report", params={"problem": whole["id"], "as_of": "2030-01-01"}).status_code == 400


def test_dismissing_the_whole_is_dismissing_each_and_is_undone_exactly(service, admin, project):
    other = service.member(f"{project}-by-hand", "admin")

    def dismiss(client, run):
        [finding] = ok(client.get(f"/api/v1/runs/{run}"))["findings"]
        ok(client.post(f"/api/v1/runs/{run}/dismissals", json={"finding": finding["id"], "reason": "Alone."}))

    def figures(client):
        settle(client)
        verdicts = {run["id"]: run["verdict"] for run in ok(client.get("/api/v1/runs"))["runs"]}
        return verdicts, ok(client.get("/api/v1/rates", params={"checks": True}))

    for client in (admin, other):
        fill(client, request(*refunded("a"), *refunded("b"), *refunded("c")))
        dismiss(client, "a")
    before = figures(admin)

    assert review(admin, "dismiss", "Goodwill is allowed.")["findings"] == 2
    assert figures(other) == before != figures(admin)
    dismiss(other, "b")
    dismiss(other, "c")
    assert figures(admin) == figures(other)
    assert (only(admin)["state"], only(admin)["dismissed"]) == ("dismissed", 3)
    dismissal = ok(admin.get("/api/v1/runs/b"))["findings"][0]["dismissal"]
    assert (dismissal["who"], dismissal["reason"]) == ("ana", "Goodwill is allowed.")

    assert review(admin, "restore")["findings"] == 2
    assert figures(admin) == before
    assert only(admin)["state"] == "open"

    path = f"{PROBLEMS}/{only(admin)['id']}/reviews"
    for action in ("dismiss", "restore", "dismiss"):  # faster than the judge
        assert ok(admin.post(path, json={"action": action, "note": "Quickly."}))["findings"] == 2
    assert figures(admin) == figures(other)


def test_a_finding_after_a_dismissal_counts_and_brings_the_problem_back(admin):
    fill(admin, request(*refunded("a")))
    review(admin, "dismiss", "A test order.")
    fill(admin, request(*refunded("b", time.time())))
    assert (only(admin)["state"], ok(admin.get("/api/v1/runs/b"))["verdict"]) == ("returned", "violation")


def test_only_a_new_fault_reopens_a_resolved_problem(service, admin, key, tmp_path):
    def imported(*runs):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, runs)))
        dueprocess("import", tmp_path / "log.jsonl", "--url", service.url, "--key", key)
        settle(admin)

    fill(admin, request(*refunded("old"), *refund(False, run="goes-on"), *refunded("fast clock", time.time() + 200)))
    review(admin, "resolve")

    ok(admin.post("/api/v1/policy/replay", json={"apply": True}))
    fill(admin, request(*refunded("late", time.time() - 600), message("user", "Any news?", run="goes-on")))
    imported(conversation("undated", refundable=False))
    review(admin, "note", "Still quiet.")
    assert (only(admin)["state"], only(admin)["runs"]) == ("resolved", 5)
    assert listed(admin, state="returned") == []

    fill(admin, request(*refund(False, run="goes-on", at=time.time())))
    assert only(admin, state="returned")["state"] == only(admin, origin="imported")["state"] == "returned"
    review(admin, "acknowledge")
    assert only(admin)["state"] == "acknowledged"

    review(admin, "resolve")
    dated = ok(admin.get("/api/v1/runs/old")) | {"id": "dated"}
    imported(dated)
    assert only(admin)["state"] == "resolved"
    now = datetime.now(UTC).isoformat()
    events = [event | {"time": now} for event in dated["events"]]
    imported(dated | {"id": "new", "started_at": now, "ended_at": now, "events": events})
    assert only(admin)["state"] == "returned"


def test_who_did_what_is_kept_within_the_project(service, admin, project):
    other = service.member(f"{project}-other", "admin")
    fill(admin, request(*refunded("a")))
    path = f"{PROBLEMS}/{only(admin)['id']}"
    assert other.get(path).status_code == other.post(f"{path}/reviews", json={"action": "resolve"}).status_code == 404
    assert admin.post(f"{path}/reviews", json={"action": "dismiss"}).status_code == 422

    fill(other, request(*refunded("a")))
    ok(admin.post(f"{path}/reviews", json={"action": "note", "note": "Card 4111 1111 1111 1111.", "by": "bob"}))
    review(admin, "dismiss", "Wrong.")

    reviews = ok(admin.get(path))["reviews"]
    assert [(each["action"], each["by"], each["who"]) for each in reviews] == [
        ("note", "bob", "ana"),
        ("dismiss", "ana", "ana"),
    ]
    assert "4111 1111" not in reviews[0]["note"]
    assert (ok(other.get(path))["reviews"], only(other)["state"]) == ([], "open")
    entries = ok(admin.get("/api/v1/access-log"))["entries"][:3]
    assert [(each["action"], each["runs"]) for each in entries] == [("dismiss", ["a"]), *[("review-problem", [])] * 2]


def test_an_erased_run_leaves_nothing_in_a_problem(admin):
    def erase(run):
        erasure = ok(admin.post("/api/v1/erasures", json={"runs": [run]}))["id"]
        until(lambda: ok(admin.get(f"/api/v1/erasures/{erasure}"))["done"], "the erasure")

    for name in ("Ann", "Zelda"):
        fill(admin, request(*lied(name, "cancel_order", "B-177")))
    review(admin, "note", "Ann complained.")
    path = f"{PROBLEMS}/{only(admin)['id']}"
    assert "Zelda" in only(admin)["examples"][0]["reason"]

    erase("Zelda")
    assert "Zelda" not in admin.get(PROBLEMS).text + admin.get(path).text
    assert len(ok(admin.get(path))["reviews"]) == 1

    erase("Ann")
    assert listed(admin) == []
    fill(admin, request(*lied("Bo", "cancel_order", "B-377")))
    assert ok(admin.get(path))["reviews"] == []
