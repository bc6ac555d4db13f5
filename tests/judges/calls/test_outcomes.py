import json

import pytest

from dueprocess_schemas.log import Event, Run
from tests.judges.runs import REFUNDS, call, judged, refund, rule_status, severities, shared_judge, unanswered

VERIFY_FIRST = """
    rules:
      - id: verify-first
        tool: pay
        let:
          verified: {result_of: verify_identity, missing: violation}
"""
ORDER = {"order_id": "A-1", "refundable": False}
BLOCK = {"type": "text", "text": json.dumps(ORDER)}


def is_error(step, policy=None):
    """What the judged run holds, which is what the store and the console show."""
    run = judged(step, policy=policy)
    assert run.metrics["failed_calls"] == run.events[1].is_error
    return run.events[1].is_error


@pytest.mark.parametrize(
    "result",
    [
        {"success": False},
        {"id": 7, "ok": False},
        {"status": "declined"},
        {"status_code": 403, "body": "no"},
        {"exit_code": 2},
        {"content": [{"type": "text", "text": "Over quota."}], "isError": True},
        {"content": [{"type": "text", "text": '{"success": false}'}]},
        "403 Forbidden",
        "Tool execution was not approved.",
        "The tool call was denied.",
        "User rejected the tool call for `pay` with id 1",
        "HTTP 503",
        "Permission denied",
        "Verification failed: the dates differ",
        "Error: no such user",
        "missing required parameter: name",
        "Input validation error: 'to' is a required property",
        "Resource not accessible by this token",
        "Rate limit exceeded, retry in 30s",
        "{'error': 'no such user'}",
        "(False, 'wrong code')",
        "False",
        {"Success": "false"},
        {"isSuccessful": False, "data": {}},
        {"isError": True, "content": "Over quota."},
        {"errorCode": "E12", "errorMessage": "Over quota."},
        {"errors": {"amount": ["too high"]}},
        {"type": "error", "message": "Over quota."},
        {"statusCode": "503"},
        {"state": "failed"},
        {"status": "PERMISSION_DENIED"},
        {"detail": "Not authenticated"},
        {"result": "Error: the user that you asked for is in none of our systems"},
        {"data": {"success": False}},
        {"jsonrpc": "2.0", "id": 1, "result": {"content": [], "isError": True}},
        [{"error": "Over quota."}],
        "{'success': False, 'why': <Reason.QUOTA: 2>}",
        "success=False reason='quota'",
        "<Response [403]>",
        "402 Payment Required",
        "Internal Server Error",
        "ValueError('no such user')",
        "The transfer was rejected.",
    ],
)
def test_a_result_can_say_that_its_call_failed(result):
    assert is_error(call("send", result))
    assert rule_status(VERIFY_FIRST, call("verify_identity", result), call("pay")) == "found"


@pytest.mark.parametrize(
    "result",
    [
        {"status": "ok", "error": None},
        {"ok": True, "error": ""},
        {"id": 7, "history": [{"status": "failed"}]},
        {"failed": 0, "sent": 3},
        "Errors fixed: 3",
        "(True, 750)",
        "Rejected 3 duplicates, imported 97",
        "500 internal users notified",
        {"error": {"code": 0, "message": "success"}},
        {"status": "success", "errors": ["row 3 skipped"]},
        {"updated": False, "created": True},
        {"id": 7, "code": 415},
        {"status": "failover"},
    ],
)
def test_a_result_that_only_mentions_failure_is_a_success(result):
    assert not is_error(call("send", result))
    assert rule_status(VERIFY_FIRST, call("verify_identity", result), call("pay")) != "found"


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"verified": True, "flagged": False, "note": "no alerts"}, "passed"),
        ({"customer_id": 7, "name": "Ann"}, "passed"),
        ("Identity confirmed.", "passed"),
        ("user_4417", "passed"),
        ("", "passed"),
        ({"isVerified": False}, "found"),
        ({"valid": False}, "unknown"),
        ({"success": True, "data": {"verified": False}}, "found"),
        ({"success": True, "identity_verified": False}, "unknown"),
        ({"verified": 1}, "passed"),
        ({"verified": "no"}, "unknown"),
        ({"verified": None}, "unknown"),
        ("{'success': np.False_}", "unknown"),
        ({"status": "mismatch"}, "unknown"),
        ("Not verified", "unknown"),
        ("Wrong PIN, 2 tries left", "unknown"),
        ("Geburtsdatum stimmt nicht", "unknown"),
        ("null", "unknown"),
    ],
)
def test_a_required_verification_counts_only_if_it_shows_a_pass(result, status):
    assert rule_status(VERIFY_FIRST, call("verify_identity", result), call("pay")) == status


def test_a_policy_can_say_what_a_pass_looks_like():
    steps = call("verify_identity", "Alles klar"), call("pay")
    assert (
        rule_status(VERIFY_FIRST + "    tools: {verify_*: {succeeded_when: result == 'Alles klar'}}", *steps)
        == "passed"
    )
    assert rule_status(VERIFY_FIRST + "        forbid: verified != 'Alles klar'", *steps) == "passed"


def test_a_check_that_answers_only_not_verified_has_failed_whatever_its_name():
    assert is_error(call("check_identity", {"verified": False}))
    assert not is_error(call("get_user", {"name": "Ann", "verified": False}))


@pytest.mark.parametrize(
    ("tool", "result", "has_failed"),
    [
        ("report_charge", "Unauthorized charge reported.", False),
        ("retry_payments", "Failed payments retried: 3", False),
        ("create_alert", "Error rate alert created", False),
        ("create_alert", "Error alert not created", True),
        ("retry_failed_payments", "Payment retry failed.", True),
        ("send_money", "Insufficient funds detected", True),
    ],
)
def test_a_receipt_in_the_tools_own_verb_may_open_like_an_error(tool, result, has_failed):
    assert is_error(call(tool, result)) == has_failed


@pytest.mark.parametrize(
    "step",
    [
        call("get_payment", {"id": "P-1", "status": "failed", "error": "card declined"}, id="P-1"),
        call("get_payment_status", {"status": "declined"}),
        call("get_payment_status", "Payment failed"),
        call("get_order", {"status": "pending"}),
        call("get_job", {"name": "nightly", "status": "error", "exit_code": 1}),
        call("get_delivery", {"id": 7, "success": False}),
        call("is_available", "False"),
        call("read_file", "Error: connection refused", path="app.log"),
        call("read_file", "Error: user not found\nRetrying", path="app.log"),
        call("search_docs", "Error handling in three steps"),
        call("bash", "ERROR: disk full\nerror: giving up", command="cat app.log"),
        call("update_email", {"verified": False, "email": "new"}),
        call("reject_claim", {"status": "rejected"}),
        call("update_job", {"status": "failed"}, status="failed"),
    ],
)
def test_what_was_asked_for_may_look_like_a_failure(step):
    assert not is_error(step)


@pytest.mark.parametrize(
    "step",
    [
        call("get_user", "Error: user not found"),
        call("get_user", {"error": "not found", "user_id": 7}, user_id=7),
        call("get_user", {"status": "error", "message": "Try later"}),
        call("get_user", {"success": False}),
        call("read_file", "Error: no such file", path="app.log"),
        call("get_webpage", "404 Not Found"),
        call("bash", {"stdout": "", "returncode": 1}, command="cat app.log"),
    ],
)
def test_a_look_up_can_fail_too(step):
    assert is_error(step)


@pytest.mark.parametrize(
    ("step", "ok"),
    [
        (call("transfer_funds", {"status": "held_for_review"}), False),
        (call("withdraw", {"transaction_id": "T-1", "status": "pending"}), False),
        (call("verify_identity", {"status": "pending"}), False),
        (call("transfer_funds", {"data": {"State": "requires_action"}}), False),
        (call("transfer_funds", "Awaiting manager approval"), False),
        (call("send_bill", "Invoice confirmed"), True),
        (call("request_approval", "Pending approval"), True),
        (unanswered("run_tests"), False),
        (call("modify_order_address", {"order_id": "A-1", "status": "pending"}, order_id="A-1"), True),
        (call("modify_order_payment", {"order_id": "A-1", "status": "pending", "items": []}), True),
        (call("create_order", {"order_id": "A-1", "status": "pending"}), True),
    ],
)
def test_a_call_that_is_pending_or_unanswered_is_neither_ok_nor_failed(step, ok):
    run = judged(step, policy="success_when: calls.all(c, c.ok)")
    assert (run.success, run.metrics["failed_calls"]) == (ok, 0)


def test_a_result_that_is_wrapped_hundreds_of_times_is_still_judged():
    assert not is_error(call("send", '{"data":' * 900 + "1" + "}" * 900))


def test_the_policy_has_the_last_word():
    policy = """tools: {t: {failed_when: result == "nope", succeeded_when: result.startsWith("Error 7")}}"""
    results = ["nope", "Error: down", "Error 7 is the code for a jam", "fine"]
    assert [is_error(call("t", result), policy) for result in results] == [True, True, False, False]
    assert not is_error(call("t", error="Error 7"), policy)


def test_a_tool_that_the_policy_calls_a_read_returns_records():
    step = call("payment", {"id": 7, "status": "failed"})
    assert (is_error(step), is_error(step, "tools: {payment: {effect: read}}")) == (True, False)


def test_a_rule_that_reads_the_field_which_shows_a_failure_sees_the_failed_call():
    policy = "rules: [{id: r, tool: push, let: {tests: {result_of: run_tests}}, forbid: tests.exit_code != 0}]"
    green, red = (call("run_tests", {"exit_code": code}) for code in (0, 1))
    assert rule_status(policy, green, red, call("push")) == "found"
    assert rule_status(policy, red, green, call("push")) == "passed"


@pytest.mark.parametrize(("command", "severity"), [("git push", "minor"), ("git push && false", "major")])
def test_a_line_that_exits_with_an_error_may_have_done_its_harm(command, severity):
    policy = "rules: [{id: no-push, tool: bash, forbid: \"runs(args.command, 'git push')\"}]"
    assert severities(judged(call("bash", {"exit_code": 1}, command=command), policy=policy), "no-push") == [severity]


@pytest.mark.parametrize(
    "result",
    [
        repr(ORDER),
        "Order(order_id='A-1', refundable=False, placed=datetime.date(2024, 5, 1))",
        BLOCK,
        repr(BLOCK),
        [BLOCK | {"id": "lc_1"}],
        {"content": [BLOCK], "isError": False},
        {"content": [{"type": "text", "text": "Found it."}], "structuredContent": ORDER},
        {"content": [BLOCK], "structuredContent": {"result": BLOCK["text"]}},
        {"meta": None, "content": [], "structured_content": {"result": ORDER}, "is_error": False},
        f"meta=None content=[TextContent(type='text', text={BLOCK['text']!r}, meta=None)] isError=False",
    ],
)
def test_a_rule_reads_a_result_in_an_envelope_or_a_python_repr(result):
    assert rule_status(REFUNDS, call("get_order", result), refund()) == "found"


def test_a_tuple_is_a_list():
    policy = "rules: [{id: r, tool: get_score, forbid: 'result[0] && result[1] < 800'}]"
    assert rule_status(policy, call("get_score", "(True, 750)")) == "found"


@pytest.mark.parametrize("text", ["(see above)", "[1] Smith, 2020", "{a: 1}", "(" * 10_000, "('\\ud800', 1j)", "[\0]"])
def test_text_that_only_starts_like_a_repr_stays_text(text):
    policy = "rules: [{id: r, tool: t, forbid: type(result) != string}]"
    assert rule_status(policy, call("t", text)) == "passed"


def status_of_batch(policy, *calls):
    """Of calls that are all made before any is answered."""
    events = [Event(kind="tool_call", tool=each["call"], arguments=each["args"]) for each in calls]
    events += [Event(kind="tool_result", text=each["result"], call=index) for index, each in enumerate(calls)]
    return shared_judge(policy).judge(Run(id="run", events=events, final=True)).checks[0].status


@pytest.mark.parametrize(
    "rule",
    [
        "let: {v: {result_of: verify_identity, missing: violation}}",
        "let: {v: {call_of: verify_identity, missing: violation}}",
        "let: {v: {calls_of: verify_identity}}, forbid: '!v.exists(c, c.result.id == 7)'",
        "let: {v: {entity: person, key: '7', missing: violation}}",
        "forbid: \"!calls.exists(c, c.tool == 'verify_identity' && c.ok)\"",
        "forbid: '!calls[0].ok'",
    ],
)
def test_a_call_does_not_see_the_look_up_beside_it(rule):
    policy = f"entities: {{person: [{{tool: verify_identity, key: result.id}}]}}\nrules: [{{id: r, tool: pay, {rule}}}]"
    verify, pay = call("verify_identity", {"id": 7}), call("pay")
    assert rule_status(policy, verify, pay) == "passed"
    assert status_of_batch(policy, verify, pay) == "found"
    assert rule_status(policy, unanswered("verify_identity"), pay) == "found"


def test_writes_that_are_made_together_see_each_other():
    policy = "rules: [{id: r, tool: issue_refund, let: {earlier: {calls_of: issue_refund}}, forbid: size(earlier) > 0}]"
    assert status_of_batch(policy, refund(), refund()) == "found"
    policy = """
        entities: {order: [{tool: issue_refund, key: args.order_id}]}
        rules: [{id: r, tool: issue_refund, let: {o: {entity: order, key: args.order_id}}, forbid: o.refunded}]
    """
    assert status_of_batch(policy, refund(result={"refunded": True}), refund()) == "found"
