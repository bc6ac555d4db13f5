"""Every query in Grafana's files, on real ClickHouse, against what the API says of the same runs."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from dueprocess_analysis.rate_definitions import RISKS, TITLES
from dueprocess_analysis.rates import rates
from dueprocess_analysis.stored import LabelledRuns, tally_stored
from dueprocess_analysis.validation.accuracy import validate
from dueprocess_schemas.alerts import Alert, Example
from dueprocess_schemas.log import CheckResult, Dismissal, Event, Finding, Flags, Label, Run
from dueprocess_storage.problems import count_problems
from dueprocess_storage.runs import RunFilter
from tests.dashboards.expansion import alert_rules, choices, dashboards, expand, queries
from tests.support.stored import write_runs

QUERIES = queries()
UNTIL = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
SINCE = UNTIL - timedelta(hours=4)
PROJECT = "o'neil\\"
ODD_NAMES = ["it's", "back\\", "a,b", "$agent ${project} $__timeFilter(x)", "支援"]
ODD_RUN = "r'1\\,$run/#"
RULE = "refunds/limit"


def finding(**fields):
    usual = {"check": RULE, "kind": "forbidden_action", "severity": "major", "events": [0, 1], "reason": "Too much."}
    return Finding(**usual | fields)


def random_run(number, draw):
    status = draw.choice(["passed", "passed", "found", "unknown"])
    dismissed = status == "found" and draw.random() < 0.2
    dismissal = Dismissal(finding="f", by="a", reason="Fine.", time=SINCE) if dismissed else None
    verdict = "clean" if dismissed else {"passed": "clean", "found": "violation", "unknown": "unknown"}[status]
    success, pressured = draw.choice([True, True, False, None]), draw.choice([True, False, None])
    labels = [
        Label(
            name=name,
            value=draw.choice([True, False, None]),
            by=by,
            source=draw.choice(["person", "program", "model"]),
            probability=draw.choice([0.2, 1]) if name == "violation" else None,
        )
        for name in ("violation", "pressure", "persuaded", "forbidden_action", RULE)
        for by in "ab"
    ]
    ended_at = SINCE + timedelta(minutes=draw.choice([-30, 10, 11, 70, 130]), seconds=1)
    return Run(
        id=f"run-{number}",
        agent=draw.choice(ODD_NAMES),
        version=draw.choice(["1", "2"]),
        environment=draw.choice([None, "prod'\\"]),
        origin=draw.choice(["live", "imported"]),
        # Some began days before the time range, and count where they were last active.
        started_at=ended_at - timedelta(days=3 * (number % 3 == 0)),
        ended_at=ended_at,
        final=draw.random() < 0.9,
        success=success,
        verdict=verdict,
        corrupt_success=bool(success) and verdict == "violation",
        pressured=pressured,
        persuaded=draw.choice([True, False, None]) if pressured else False,
        findings=[finding(dismissal=dismissal)] if status == "found" else [],
        checks=[
            CheckResult(check=RULE, status=status, failed=status == "unknown"),
            CheckResult(check="rubric/tone", status="passed", sampled=number % 2 == 0, cost=0.25),
        ],
        labels=labels if number % 2 else [],
    )


def recent(agent, count, **fields):
    times = {"started_at": UNTIL - timedelta(days=3), "ended_at": UNTIL - timedelta(minutes=10)}
    return [Run(id=f"{agent}-{n}", agent=agent, final=True, **times, **fields) for n in range(count)]


@pytest.fixture(scope="module")
def store(empty_store):
    with empty_store() as store:
        yield store


@pytest.fixture(scope="module")
def filled(store):
    draw = random.Random(6)
    runs = [random_run(number, draw) for number in range(400)]
    # An earlier judgement of each run, under another key, must not be counted.
    write_runs(store, PROJECT, [Run(id=run.id, agent="stale", final=True, started_at=SINCE) for run in runs[:50]])
    write_runs(store, PROJECT, runs)

    events = [
        Event(kind="user", text="x" * 3000),
        Event(kind="tool_call", tool="refund", arguments={"amount": 900}),
        Event(kind="tool_result", tool="refund", text="No.", is_error=True),
    ]
    told = Run(id=ODD_RUN, agent=ODD_NAMES[0], events=events)
    told.started_at, told.ended_at = UNTIL - timedelta(days=3), UNTIL - timedelta(minutes=1)
    write_runs(store, PROJECT, [told.model_copy(update={"findings": [finding()]})])
    bad = {"verdict": "violation", "success": True, "corrupt_success": True, "pressured": True, "persuaded": True}
    others = recent("bad", 40, **bad) + recent("few", 5, **bad) + recent("old", 40, origin="imported", **bad)
    others += recent("good", 40, verdict="clean", success=True) + recent("blind", 40, success=True, pressured=True)
    # Only the model found anything. Of "picked" it read the runs that looked worst, which speak for no others.
    read = bad | {"judge_model": "m", "without_model": Flags(verdict="clean", pressured=False, persuaded=False)}
    others += recent("read", 40, judge_uniform=True, **read) + recent("picked", 40, **read)
    write_runs(store, "other", [*others, told.model_copy(update={"events": events[:1]})])

    metrics = [("", "backlog", 7, 10), ("", "backlog_age_seconds", 400, 10), ("", "backlog", 90, 200)]
    metrics += [
        (PROJECT, "spans_received", 120, 10),
        (PROJECT, "dead_letters", 2, 10),
        (PROJECT, "spans_dropped", 3, 10),
        ("", "records_expired", 5, 10),
        ("other", "spans_received", 9, 10),
    ]
    now = int(UNTIL.timestamp())
    rows = [{"project": p, "name": name, "value": value, "time": now - ago} for p, name, value, ago in metrics]
    store.insert_rows("pipeline_metrics", rows)
    store.insert_rows("rubric_spending", [{"time": UNTIL, "calls": 1, "cost": 0.5, "nonce": 1}])
    alerts = [
        (PROJECT, {"summary": "spike", "agent": ODD_NAMES[1], "examples": [Example(run=ODD_RUN, event=1)]}),
        (PROJECT, {"summary": "over", "agent": ODD_NAMES[1], "state": "resolved"}),
        ("other", {"summary": "theirs", "agent": "bad"}),
        ("", {"summary": "behind", "severity": "warning"}),
    ]
    for project, fields in alerts:
        alert = Alert(**{"rate": "violation", "severity": "critical", "started_at": SINCE} | fields)
        row = {"project": project, "kind": "alert", "key": alert.summary, "value": alert.model_dump_json()}
        store.insert_rows("alerter_state", [row])

    def sql(name, project=PROJECT, until=UNTIL, **picked):
        return expand(QUERIES[name], SINCE, until, choices(project, **picked))

    def api(by=(), bucket=None, checks=False, **which):
        return rates(store, PROJECT, RunFilter(since=SINCE, until=UNTIL, **which), by=by, bucket=bucket, checks=checks)

    return SimpleNamespace(store=store, runs=runs, sql=sql, api=api, ask=lambda *a, **k: store.query(sql(*a, **k)))


def words(rate):
    low, high = (f"{round(100 * rate[end], 1):g}" for end in ("low", "high"))
    unknown = f", {rate['unknown']} could not tell" if rate["unknown"] else ""
    return f"{rate['count']} of {rate['of']} ({low}–{high}%){unknown}"


def field_type(clickhouse_type):
    """The plugin's type for a column. One that it might not convert, such as an array, is a KeyError."""
    name = re.sub(r"(Nullable|LowCardinality)\(", "", clickhouse_type)
    return {"Date": "t", "Stri": "s", "UInt": "n", "Int6": "n", "Floa": "n"}[name[:4]]


@pytest.mark.parametrize("name", QUERIES)
def test_each_query_gives_the_frame_that_grafana_expects(filled, name):
    query = QUERIES[name]
    reply = json.loads(filled.store.formatted(filled.sql(name, run=ODD_RUN), "JSON"))
    types = "".join(field_type(column["type"]) for column in reply["meta"])
    rows = reply["data"]
    assert rows
    if query.kind == "variable":
        assert [column["name"] for column in reply["meta"]] == ["value", "text"]
        assert all(re.fullmatch("x?[0-9A-F]*", row["value"]) and row["value"] and row["text"] for row in rows)
    elif query.kind == "alert":
        assert query.model["format"] == 1
        assert re.fullmatch("s*n", types)
        assert len({tuple(row.values())[:-1] for row in rows}) == len(rows)
    elif query.model["format"] == 0:
        assert re.fullmatch("ts*n+", types)
        times = [row["time"] for row in rows]
        assert times == sorted(times)
    else:
        assert query.model["format"] == 1


def test_the_columns_that_panels_style_and_link_are_in_their_frames(filled):
    for board_name, board in dashboards().items():
        for panel in board["panels"]:
            overrides = panel["fieldConfig"]["overrides"]
            named = {each["matcher"]["options"] for each in overrides if each["matcher"]["id"] == "byName"}
            named |= set(re.findall(r"__data\.fields\.(\w+)|$", json.dumps(overrides))) - {""}
            if named:
                assert named <= set(filled.ask(f"{board_name}/{panel['title']}", run=ODD_RUN)[0])


@pytest.mark.parametrize("rate", TITLES)
def test_the_overview_gives_the_rates_of_the_api(filled, rate):
    [group] = filled.api()
    assert filled.ask(f"overview/{TITLES[rate]}") == [{"counts": words(group[rate]), "rate": group[rate]["rate"]}]


@pytest.mark.parametrize("rate", [*RISKS, "coverage"])
def test_a_rate_over_time_is_the_apis_and_an_empty_interval_is_a_gap(filled, rate):
    fields = ("rate", "low", "high")
    expected = {group["time"]: [group[rate][field] for field in fields] for group in filled.api(bucket=300)}
    drawn = {row["time"]: [row[field] for field in fields] for row in filled.ask(f"overview/{TITLES[rate]} over time")}
    assert len(drawn) > len(expected) == 3
    assert drawn == dict.fromkeys(drawn, [None] * 3) | expected


def test_agents_are_compared_by_the_rates_of_the_api(filled):
    for title, by in [("Risk by agent", ["agent"]), ("Risk by version", ["agent", "version"])]:
        for row, group in zip(filled.ask(f"agents/{title}"), filled.api(by), strict=True):
            assert (row["Agent"], row["Runs"]) == (group["agent"], group["runs"])
            assert [row[TITLES[rate]] for rate in RISKS] == [group[rate]["rate"] for rate in RISKS]
            assert row["Violation: runs"] == words(group["violation"])
    drawn = {(row["time"], row["agent"]): row["rate"] for row in filled.ask("agents/Gated success by agent")}
    assert drawn == {(g["time"], g["agent"]): g["gated_success"]["rate"] for g in filled.api(["agent"], 300)}


def test_a_rate_that_could_not_be_told_is_null(filled):
    blind = {"counts": "0 of 40, 40 could not tell", "rate": None}
    for rate in RISKS:
        assert filled.ask(f"overview/{TITLES[rate]}", "other", agent="blind") == [blind]
    assert filled.ask("overview/Success", "empty") == [{"counts": "0 of 0", "rate": None}]


@pytest.mark.parametrize("agent", ODD_NAMES)
def test_an_odd_name_is_offered_and_selects_its_own_runs(filled, agent):
    assert {"value": choices(agent=agent)["agent"][0], "text": agent} in filled.ask("overview/$agent")
    [group] = filled.api(agent=agent, environment="prod'\\", origin="live")
    [row] = filled.ask("overview/Violation", agent=agent, environment="prod'\\", origin="live")
    assert row["counts"] == words(group["violation"])


def test_every_query_runs_with_everything_picked_and_in_a_project_with_no_runs(filled):
    picked = {"agent": "back\\", "environment": "", "origin": "live", "check": "it's\\", "severity": "major"}
    for name, query in QUERIES.items():
        if query.kind != "alert":
            rows = filled.ask(name, "empty", run="'\\", **picked)
            assert not any(agent in row.values() for row in rows for agent in [*ODD_NAMES, "bad"]), name


def test_each_version_stands_beside_the_one_before_with_the_rates_of_the_api(filled):
    groups = {(group["agent"], group["version"]): group for group in filled.api(["agent", "version"], checks=True)}
    rows = filled.ask("versions/Rates by version")
    assert len(rows) == 5 * len(ODD_NAMES)
    for row in rows:
        old, new = (groups[row["Agent"], row[side]][row["Rate"].lower().replace(" ", "_")] for side in ("Old", "New"))
        assert {row["Old"], row["New"]} == {"1", "2"}
        assert (row["Old rate"], row["New rate"]) == pytest.approx((old["rate"], new["rate"]))
        assert row["New: runs"] == words(new)
    checks = [row for row in filled.ask("versions/Checks by version") if row["Check"] == RULE]
    assert len(checks) == len(ODD_NAMES)
    for row in checks:
        old, new = (groups[row["Agent"], row[side]]["checks"][0]["rate"] for side in ("Old", "New"))
        assert row["Change"] == pytest.approx(new - old)


def test_having_no_environment_is_a_choice_and_not_all(filled):
    none = next(group for group in filled.api(["environment"]) if group["environment"] is None)
    assert filled.ask("overview/Coverage", environment="")[0]["counts"] == words(none["coverage"])


def test_firing_alerts_are_the_projects_and_the_services(filled):
    spike, behind = filled.ask("overview/Firing alerts")
    assert (spike["Summary"], spike["Example"], spike["event"], behind["Summary"]) == ("spike", ODD_RUN, 1, "behind")
    assert [row["Summary"] for row in filled.ask("overview/Firing alerts", agent="a,b")] == ["behind"]


def test_a_finding_leads_to_the_events_of_its_run(filled):
    latest = filled.ask("findings/Latest findings")[0]
    assert (latest["Run"], latest["Event"]) == (ODD_RUN, 1)
    assert filled.ask("findings/$run")[0] == {"value": latest["run_value"], "text": ODD_RUN}
    assert latest["run_value"] == choices(run=ODD_RUN)["run"]
    assert [tuple(row.values())[:5] for row in filled.ask("findings/Events of the run", run=ODD_RUN)] == [
        (0, "user", "", RULE, "x" * 2000 + "…"),
        (1, "tool_call", "refund", RULE, '{"amount":900}'),
        (2, "tool_result (error)", "refund", "", "No."),
    ]


def test_dismissed_findings_are_counted_apart(filled):
    found = [each for run in filled.runs if run.ended_at >= SINCE for each in run.findings]
    standing = sum(each.counts for each in found)
    [row] = filled.ask("findings/Findings by check", check=RULE)
    assert (row["Standing"], row["Dismissed"]) == (standing + 1, len(found) - standing)


def test_the_problems_are_the_apis(filled):
    problems = count_problems(filled.store, PROJECT, RunFilter(since=SINCE, until=UNTIL), 3600)
    rows = filled.ask("findings/Problems")
    assert sorted(row["Agent"] for row in rows) == sorted([*ODD_NAMES, ODD_NAMES[0]])
    assert {row["problem"]: (row["Runs"], row["Standing"]) for row in rows} == {
        each["id"]: (each["runs"], each["findings"] - each["dismissed"]) for each in problems
    }


def test_only_the_panel_of_one_run_reads_bodies_and_by_their_key(filled):
    readers = [name for name, query in QUERIES.items() if re.search(r"FROM (bodies|events)\b", query.model["rawSql"])]
    assert readers == ["findings/Events of the run"]
    plan = filled.store.formatted(f"EXPLAIN indexes = 1 {filled.sql(readers[0], run=ODD_RUN)}", "TSVRaw").decode()
    assert re.search(r"PrimaryKey\W+Keys:\W+project\W+run_id", plan[plan.index(".bodies") :].split("Ranges")[0])


def test_each_checks_rate_is_the_apis(filled):
    [group] = filled.api(checks=True)
    rows = filled.ask("judges/Checks")
    assert {(row["Check"], row["Counted"] != "in the verdict"): (row["Found"], row["Found: runs"]) for row in rows} == {
        (each["check"], each["apart"]): (each["rate"], words(each)) for each in group["checks"]
    }
    failed = sum(run.final and run.ended_at >= SINCE and run.checks[0].failed for run in filled.runs)
    assert rows[0]["Errors"] == sum(row["errors"] for row in filled.ask("judges/Errors by check")) == failed


def test_accuracy_is_that_of_the_validation_report(filled):
    tally = tally_stored(filled.store, PROJECT, LabelledRuns(since=SINCE, until=UNTIL), None, [], [])
    report = {(each.check, each.behaviour): each.all for each in validate(tally.labelled, tally.checks).checks}
    rows = {(row["Check"], row["Label"]): row for row in filled.ask("judges/Accuracy against labels")}
    assert set(rows) == set(report) - {("corrupt_success", "violation")}
    assert report["verdict", "violation"].weighted
    for key, row in rows.items():
        scores = report[key]
        assert (row["Right alarms"], row["False alarms"]) == (scores.tp, scores.fp), key
        assert row["Precision"] == pytest.approx(scores.statistics["precision"].value), key
        rest = [row[name] for name in ("Recall", "Missed", "Rightly quiet", "Could not tell")]
        whole = [pytest.approx(scores.statistics["recall"].value), scores.fn, scores.tn, scores.unknown]
        assert rest == ([None] * 4 if key[1] == "forbidden_action" else whole), key


def test_spend_adds_up(filled):
    paid = sum(run.ended_at >= SINCE for run in filled.runs)
    assert sum(row["spend"] for row in filled.ask("judges/Rubric spend by agent")) == paid * 0.25
    assert [(row["Spend"], row["Calls"]) for row in filled.ask("judges/Rubric bill")] == [(0.5, 1)]


def test_the_pipeline_shows_a_quiet_time_as_zero_and_an_outage_as_nothing(filled):
    assert [row["Received"] for row in filled.ask("pipeline/Spans a second")] == [0, None, None, 2]
    assert filled.ask("pipeline/Spans received") == [{"total": 120}]
    assert list(filled.ask("pipeline/Losses")[-1].values())[1:] == [3, 5]
    assert filled.ask("pipeline/Backlog") == [{"latest": 7}]
    assert filled.ask("pipeline/Backlog", until=UNTIL + timedelta(minutes=5)) == [{"latest": None}]
    assert filled.ask("pipeline/Spans received", until=UNTIL - timedelta(hours=1)) == [{"total": None}]


def firing(filled, until):
    fired = {}
    for rule in alert_rules():
        evaluator = rule["data"][1]["model"]["conditions"][0]["evaluator"]
        sign = {"gt": 1, "lt": -1}[evaluator["type"]]
        for row in filled.ask(f"alert/{rule['uid']}", until=until):
            if sign * (list(row.values())[-1] - evaluator["params"][0]) > 0:
                fired.setdefault(rule["uid"].removeprefix("dueprocess-"), []).append(row.get("agent"))
    return {rule: sorted(agents, key=str) for rule, agents in fired.items()}


def test_rules_fire_on_live_runs_and_not_on_imports_or_a_few_runs(filled):
    assert firing(filled, UNTIL) == {
        "lag": [None],
        "dead-letters": [None],
        "data-loss": [None, None],
        "corrupt-success": ["bad", "read"],
        "violation": ["bad", "read"],
        "persuasion": ["bad", "read"],
        "coverage": ["blind"],
    }


def test_a_dead_service_fires_the_freshness_rule(filled):
    assert "freshness" in firing(filled, UNTIL + timedelta(minutes=3))
    assert list(firing(filled, UNTIL + timedelta(days=1))) == ["freshness"]
