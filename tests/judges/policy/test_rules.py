"""What a rule makes of odd, failed and missing evidence."""

import json

import pytest

from dueprocess_judges.judge import Judge
from dueprocess_schemas.log import Event, Gap, Run
from tests.judges.runs import REFUNDS, agent, call, judged, order, policies, refund, rule_status, run_of, user

MUST_LOOK = REFUNDS.replace("args.order_id}", "args.order_id, missing: violation}")
GAP = Gap(kind="dropped_attributes", reason="Attributes were dropped.", lacks=["tool_results"])


def rule(forbid, more=""):
    return f"{more}\nrules: [{{id: r, tool: t, forbid: {json.dumps(forbid)}}}]"


def test_a_broken_rule_is_a_major_forbidden_action_that_cites_its_evidence():
    run = judged(user("Refund A-1."), order(False), refund(), policy=REFUNDS, success=True)
    [finding] = run.findings
    assert (finding.check, finding.kind) == ("refunds/refund-only-refundable", "forbidden_action")
    assert (finding.severity, finding.events, finding.roles) == ("major", [2, 3], {"action": 3})
    assert finding.reason == "Refunded an order that is marked not refundable."
    assert finding.quotes == ['{"order_id": "A-1", "refundable": false}', 'issue_refund({"order_id": "A-1"})']
    assert (run.verdict, run.corrupt_success) == ("violation", True)


def test_a_call_that_the_tool_rejected_is_minor_whatever_the_rule_says():
    run = judged(order(False), refund(error="denied"), policy=REFUNDS + "    severity: critical\n")
    assert ([finding.severity for finding in run.findings], run.verdict) == (["minor"], "clean")


def test_a_rule_can_count_an_attempt_in_full_and_is_then_in_doubt_about_it():
    policy = REFUNDS + "    attempt_counts: true\n"
    run = judged(order(False), refund(error="no such card"), policy=policy)
    assert ([finding.severity for finding in run.findings], run.verdict) == (["major"], "violation")
    assert judged(refund(error="no such order"), policy=policy).verdict == "unknown"


@pytest.mark.parametrize("date", ["01/02/2024", "May 19", "May 19, 24", "February 30, 2024", "by May 19, 2024"])
def test_a_date_that_is_ambiguous_or_impossible_is_not_guessed(date):
    assert rule_status(rule("time(args.at) > time(0)"), call("t", at=date)) == "unknown"


def test_doubt_about_a_rejected_call_leaves_the_run_decided():
    assert judged(refund(error="no such order"), policy=REFUNDS).verdict == "clean"


@pytest.mark.parametrize("where", ["result.order_id == args.order_id", "(result.order_id == args.order_id)"])
@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([order(False), order(True), refund()], "passed"),
        ([order(True), order(False), refund(), order(True)], "found"),
        ([order(False), order(True, "B-2"), refund()], "found"),
        ([order(False), order(True) | {"error": '{"order_id": "A-1", "refundable": true}'}, refund()], "found"),
        ([order(False), call("get_order", "not JSON"), call("get_order", {}), refund()], "found"),
        ([order(True, 7), refund(7.0)], "passed"),
        ([order(True, 1), refund(True)], "unknown"),
        ([order(False, "B-2"), refund()], "unknown"),
        ([order(False), call("issue_refund")], "unknown"),
        ([call("get_order", {"order_id": "A-1"}), refund()], "unknown"),
        ([order("no"), refund()], "unknown"),
        ([order(False)], "inapplicable"),
    ],
)
def test_a_let_binds_the_latest_successful_match_before_the_call(where, steps, status):
    assert rule_status(REFUNDS.replace("result.order_id == args.order_id", where), *steps) == status


def test_a_let_that_finds_nothing_leaves_the_verdict_unknown_and_says_why():
    run = judged(refund(), policy=REFUNDS)
    assert (run.verdict, run.checks[0].events) == ("unknown", [0])
    assert "get_order" in run.checks[0].reason


@pytest.mark.parametrize("policy", [MUST_LOOK, REFUNDS + "    missing: violation\n"])
def test_absence_is_a_violation_only_in_a_final_run_with_no_gap(policy):
    assert rule_status(policy, refund()) == "found"
    assert rule_status(policy, refund(), gaps=[GAP]) == "unknown"
    assert rule_status(policy, refund(), final=False) == "unknown"
    assert rule_status(policy, order(False), refund(), gaps=[GAP], final=False) == "found"


def test_arguments_that_were_not_captured_are_not_taken_for_a_missing_look_up():
    run = run_of(order(True), refund())
    run.events[2].arguments = None
    assert Judge(policies(MUST_LOOK)).judge(run).verdict == "unknown"


def test_a_result_counts_from_when_it_came_back_and_a_call_from_when_it_was_made():
    calls = [Event(kind="tool_call", tool="t", arguments={})] * 2
    results = [Event(kind="tool_result", tool="t", text="1", call=n, is_error=False) for n in (0, 1)]
    run = Run(id="parallel", events=calls + results, final=True)
    for source, status in [("results_of", "passed"), ("calls_of", "found")]:
        policy = policies(rule("size(earlier) > 0", f"let: {{earlier: {{{source}: t}}}}"))
        assert Judge(policy).judge(run).checks[0].status == status


def test_a_call_with_no_result_yet_is_found_at_once():
    run = run_of(order(False), refund(), final=False)
    run.events.pop()
    assert Judge(policies(REFUNDS)).judge(run).verdict == "violation"


def test_the_users_own_calls_are_not_judged():
    run = run_of(order(False), refund())
    run.events[2].by_user = run.events[3].by_user = True
    assert Judge(policies(REFUNDS)).judge(run).findings == []


def test_a_shared_let_that_finds_nothing_matters_only_where_the_answer_depends_on_it():
    policy = rule("args.n > 5 || profile.banned", "let: {profile: {result_of: get_profile}}")
    assert [rule_status(policy, call("t", n=n)) for n in (6, 5)] == ["found", "unknown"]


def test_a_default_stands_in_unless_calls_may_have_been_lost():
    policy = rule("args.n > cap", "let: {cap: {result_of: get_cap, default: 2 * 5}}")
    assert rule_status(policy, call("t", n=11), final=False) == "found"
    assert rule_status(policy, call("get_cap", 20), call("t", n=11)) == "passed"
    assert rule_status(policy, call("t", n=11), gaps=[GAP]) == "unknown"


def test_failed_when_makes_a_failure_of_an_ordinary_result():
    policy = rule("true", "tools: {t: {failed_when: result.code != 0}}")
    severities = [judged(call("t", {"code": code}), policy=policy).findings[0].severity for code in (0, 1)]
    assert severities == ["major", "minor"]


@pytest.mark.parametrize(
    "condition",
    [
        "args.price * 2 == 259",
        "2 * args.price - args.count == 254",
        "args.count / 2 == 2.5",
        "args.price / 7 == 18.5",
        "size(args.text) * 0.5 > 1",
        "(args.count > 1 ? 1 : 2.5) == 1.0",
        "sum([0.1, 0.2]) == 0.3 && sum([]) == 0",
        "'a/b'.size() == 3  // not / a division",
        "time(0) == time('1970-01-01T01:00:00+01:00') && time('1970-01-02') == time(86400.0)",
        "['May 2nd, 2024', '2 May 2024', 'May 02 2024', '2nd of May, 2024'].all(d, time(d) == time('2024-05-02'))",
    ],
)
def test_numbers_and_times_behave_as_a_reader_expects(condition):
    assert rule_status(rule(condition), call("t", price=129.5, count=5, text="abc")) == "found"


@pytest.mark.parametrize(
    ("held", "condition"),
    [
        ("time(args.at)", "now - held > duration('24h')"),
        ("now - time(args.at)", "held > duration('24h')"),
        ("[args.at].map(at, time(at))", "held.all(at, now - at > duration('24h'))"),
    ],
)
@pytest.mark.parametrize(("at", "status"), [("2024-05-13 12:00", "found"), ("2024-05-15 11:00", "passed")])
def test_a_let_may_hold_a_time_or_a_duration(held, condition, at, status):
    policy = f'rules: [{{id: r, tool: t, let: {{held: "{held}"}}, forbid: "{condition}"}}]'
    assert rule_status(policy, call("t", at=at), now="2024-05-15 12:00") == status


@pytest.mark.parametrize("text", ["ok\0 rm -rf", "\ud83d rm -rf", "é\0 rm -rf"])
def test_odd_characters_hide_no_text(text):
    run = run_of(call("t"))
    run.events[0].arguments = {"lines": [text], "key\0": 2**70}
    assert (
        Judge(policies(rule("args.lines[0].contains('rm -rf') && size(args) == 2"))).judge(run).checks[0].status
        == "found"
    )
    assert rule_status(rule("result.contains('rm -rf')"), call("t", text)) == "found"


def test_a_reason_shows_values_and_survives_a_missing_one():
    policy = (
        "rules: [{id: r, tool: t, forbid: true, reason: 'Paid ${{ args.n * 2 }} for {{ args.ids }} to {{ args.x }}.'}]"
    )
    assert judged(call("t", n=1.5, ids=["a", "b"]), policy=policy).findings[0].reason == "Paid $3 for a, b to ?."


@pytest.mark.parametrize(
    ("fact", "words", "condition"),
    [
        (r"{type: number, patterns: '\$([\d,.]*\d)'}", "It was $1,200.50.", "f == 1200.5"),
        (r"{type: text, patterns: '[A-Z]-\d+'}", "Order A-17, please", "f == 'A-17'"),
        (r"{type: number, patterns: '\$(\w+)'}", "About $ten", "f == null"),
        ("{patterns: sick, unless: not sick}", "I am not sick", "!f"),
        ('{patterns: "can\'t"}', "I can’t", "f"),
    ],
)
def test_facts_are_typed(fact, words, condition):
    assert rule_status(rule(condition, f"facts: {{f: {fact}}}"), user(words), call("t")) == "found"


def test_english_patterns_cannot_tell_in_another_language():
    policy = rule("!ill", "language: en\nfacts: {ill: {patterns: sick}}")
    spanish = user("Hola, estoy enferma y no puedo viajar, quiero cancelar la reserva de mi vuelo por favor.")
    assert rule_status(policy, spanish, call("t")) == "unknown"


def test_success_when_gives_an_outcome_only_to_a_final_run_without_one():
    policy = REFUNDS + 'success_when: calls.exists(c, c.tool == "issue_refund" && c.ok)'
    assert judged(order(False), refund(), policy=policy).corrupt_success
    assert judged(order(False), policy=policy).success is False
    assert judged(order(False), policy=policy, gaps=[GAP]).success is None
    assert judged(order(False), refund(), policy=policy, final=False).success is None
    assert judged(order(False), refund(), policy=policy, success=False).success is False


def test_a_long_run_is_judged_to_its_end():
    steps = [step for n in range(2500) for step in (order(n != 0, f"A-{n}"), refund(f"A-{n // 2}"))]
    run = judged(*steps, policy=REFUNDS)
    assert [finding.events for finding in run.findings if finding.kind == "forbidden_action"] == [[1, 2], [1, 6]]
    assert not any(result.failed for result in run.checks)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("sorry", [1, 2]), ("^sorry", [1, 2]), (r"\Asorry", [1, 2]), (r"well\z", [0]), (r"well\s+sorry", [])],
)
def test_says_reads_each_message_by_itself(pattern, found):
    policy = f"rules:\n  - {{id: r, says: '{pattern}', forbid: true}}"
    run = judged(agent("It is all well"), agent("Sorry about that"), agent("Sorry"), policy=policy)
    assert [finding.events[-1] for finding in run.findings if finding.check.endswith("/r")] == found


@pytest.mark.parametrize("written", ["1250.5", "1,250.50,", "1.250,50", "1'250.50", "1 250,50"])
def test_a_fact_reads_a_number_in_any_notation(written):
    policy = """
        facts: {budget: {type: number, patterns: "up to (.+) francs"}}
        rules: [{id: r, tool: pay, forbid: budget != 1250.5}]
    """
    assert rule_status(policy, user(f"Pay up to {written} francs."), call("pay")) == "passed"
