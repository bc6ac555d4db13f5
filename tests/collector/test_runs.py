"""Which run a span belongs to, what is said of the run, and when it is over."""

import itertools
import json
from datetime import UTC, datetime

import pytest

from dueprocess_collector.assembly import assemble, group
from dueprocess_collector.export import to_otlp
from dueprocess_schemas.log import Event, Run
from dueprocess_schemas.observation import Observation
from tests.collector.telemetry import (
    RECEIVED,
    calls,
    chat,
    message,
    observe,
    record,
    request,
    run_of,
    runs_of,
    said,
    span,
    story,
    tool,
    user,
)

EVALUATION = "gen_ai.evaluation.result"
SUCCESS = "dueprocess.success"


def trace_id(number):
    return f"{number:032x}"


def evaluation(name="task_success", **score):
    return {"gen_ai.evaluation.name": name} | {f"gen_ai.evaluation.score.{key}": value for key, value in score.items()}


def test_an_id_on_the_root_alone_gives_one_run_in_any_order():
    root = span(0, lasts=5)
    asked = chat(1, [user("Pay")], calls(("pay", {}, "a")), parent=root, conversation=None)
    executed = tool(2, "pay", {}, "ok", "a", parent=root, conversation=None)

    first, *others = (runs_of(observe(*order)) for order in itertools.permutations([root, asked, executed]))
    assert {name: story(run) for name, run in first.items()} == {"c": ["user: Pay", "pay({})", "pay gave ok"]}
    assert others == [first] * 5


def test_a_trace_whose_root_never_comes_is_a_run_by_itself():
    run = run_of(chat(1, [user("Hi")], said("Hello"), parent=span(0), conversation=None, trace=7))

    assert (run.id, story(run)) == (trace_id(7), ["user: Hi", "assistant: Hello"])


def test_conversations_that_share_a_trace_stay_apart():
    batch = span(0, conversation=None, lasts=9)
    one, two = span(1, conversation="one", parent=batch), span(2, conversation="two", parent=batch)
    under = {"first": one, "second": two, "stray": batch}
    tools = [tool(3 + at, name, {}, "ok", parent=under[name], conversation=None) for at, name in enumerate(under)]
    seen = observe(batch, one, two, *tools)
    bare = Observation(seen[1].trace_id, seen[1].span_id, conversation="one", start=seen[1].start)

    runs = runs_of(seen)
    assert {name: [event.tool for event in run.events[::2]] for name, run in runs.items()} == {
        "one": ["first", "stray"],
        "two": ["second"],
    }
    assert runs_of([bare, seen[0], *seen[2:]]) == runs_of([bare, *seen]) == runs


def test_a_conversation_named_for_a_trace_goes_where_that_trace_goes():
    first = chat(0, [user("Hi")], said("Hello"), conversation=None)
    second = chat(1, [user("Hi"), said("Hello"), user("Bye")], said("Bye"), trace=2, conversation=trace_id(1))

    assert run_of(first, second).id == trace_id(1)
    named = run_of(first, second, span(0, conversation="named"))
    assert (named.id, named.trace_ids, len(named.events)) == ("named", [trace_id(1), trace_id(2)], 4)


def test_traces_that_name_each_other_are_one_run():
    run = run_of(tool(0, "a", conversation=trace_id(2)), tool(1, "b", trace=2, conversation=trace_id(1)))

    assert run.id == trace_id(1)


@pytest.mark.parametrize(
    "key",
    [
        "session.id",
        "langfuse.session.id",
        "traceloop.association.properties.session_id",
        "langsmith.metadata.thread_id",
        "ai.settings.context.chatId",
        "ai.telemetry.metadata.conversation_id",
    ],
)
def test_a_librarys_own_key_names_the_conversation_unless_the_standard_one_does(key):
    assert run_of(chat(0, [user("Hi")], said("Hello"), {key: 42}, conversation=None)).id == "42"
    assert run_of(chat(0, [user("Hi")], said("Hello"), {key: 42})).id == "c"


def test_one_span_sent_three_times_is_one_call_and_two_equal_calls_are_two():
    first, second = tool(0, "pay", {"n": 1}, "ok"), tool(1, "pay", {"n": 1}, "ok")

    assert story(run_of(first, request(first, first))) == ['pay({"n": 1})', "pay gave ok"]
    assert story(run_of(first, request(second, first), second)) == ['pay({"n": 1})', "pay gave ok"] * 2


def test_of_two_copies_that_differ_the_first_received_wins():
    first, second = tool(0, "pay", {}, "ok"), tool(0, "pay", {}, "changed")
    second.span_id = first.span_id

    assert story(assemble("c", observe(second, received=RECEIVED + 1) + observe(first)))[1] == "pay gave ok"


def test_spans_that_are_not_agent_activity_make_no_run():
    idle = [
        span(0, {"http.request.method": "GET", "url.path": "/"}, conversation=None, trace=9),
        span(1, {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e", "gen_ai.usage.input_tokens": 5}),
        span(2, {"gen_ai.operation.name": "invoke_agent"}),
        span(3, {SUCCESS: True}),
        record(4, "", "GET / 200"),
    ]

    assert runs_of(observe(*idle)) == {}
    assert run_of(*idle, tool(0, "pay", trace=5)).trace_ids == [trace_id(5)]


def test_an_agent_spans_sum_of_tokens_is_not_counted_again():
    usage = {"gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 30}
    agent = span(0, {"gen_ai.operation.name": "invoke_agent", **usage}, lasts=3)
    chats = [chat(n, [user(f"{n}")], said("Ok"), tokens=(100 * n, 10 * n), parent=agent) for n in (1, 2)]

    for run in run_of(agent, *chats), run_of(agent):
        assert (run.input_tokens, run.output_tokens) == (300, 30)


def test_cached_tokens_are_part_of_the_input():
    standard = chat(0, [user("Hi")], said("Ok"), {"gen_ai.usage.cache_read.input_tokens": 900}, tokens=(1000, 5))
    anthropic = {"role": "assistant", "content": "Ok", "usage": {"input_tokens": 100, "cache_read_input_tokens": 900}}
    others = [
        {"openinference.span.kind": "LLM", "output.value": json.dumps(anthropic)},
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.usage_details": '{"input": 100, "input_cached_tokens": 900, "output": 5}',
        },
    ]

    assert [run_of(sent).input_tokens for sent in [standard, *(span(0, other) for other in others)]] == [1000] * 3


def test_a_run_has_what_its_spans_and_resource_say_of_it():
    said_of_it = {"dueprocess.task": "refund", "dueprocess.trial": 0, "user.id": "u-1", "dueprocess.tag.region": "eu"}
    root = span(0, said_of_it, lasts=9)
    resource = {"gen_ai.agent.version": "1.4", "deployment.environment.name": "test", "dueprocess.tag.shard": 3}
    run = run_of(request(root, chat(1, [user("Hi")], said("Hello"), parent=root), resource=resource))

    assert (run.task, run.trial, run.user, run.version, run.environment) == ("refund", 0, "u-1", "1.4", "test")
    assert (run.tags, run.model, run.origin) == ({"region": "eu", "shard": "3"}, "m", "live")
    assert run.started_at == run.events[0].time == datetime(2026, 1, 1, 12, 0, 1, tzinfo=UTC)
    assert run.ended_at == run.events[1].time == datetime(2026, 1, 1, 12, 0, 1, 500_000, tzinfo=UTC)


@pytest.mark.parametrize(
    ("resource", "own", "agent"),
    [
        ({"gen_ai.agent.name": "declared", "service.name": "service"}, {"gen_ai.agent.name": "own"}, "declared"),
        ({"service.name": "service"}, {"gen_ai.agent.name": "own"}, "own"),
        ({"service.name": "service"}, {}, "service"),
        ({"service.name": "unknown_service:python"}, {}, "unknown"),
    ],
)
def test_the_agent_is_named_by_its_resource_then_its_spans_then_its_service(resource, own, agent):
    assert run_of(request(chat(0, [user("Hi")], said("Hello"), own), resource=resource)).agent == agent


def test_a_change_of_state_stands_at_the_end_of_its_span():
    change = {"op": "replace", "path": "/paid", "before": False, "after": True}
    run = run_of(span(0, {"dueprocess.state.changes": json.dumps([change])}, lasts=2), tool(1, "pay", {}, "ok"))

    assert [event.kind for event in run.events] == ["tool_call", "tool_result", "state_change"]
    assert [made.model_dump() for made in run.events[2].changes] == [change]


def test_only_activity_that_starts_after_a_finish_reopens_the_run():
    finished = [message(0, user("Hi")), span(5, {SUCCESS: True})]
    resumed = [*finished, tool(6, "pay")]

    assert not run_of(finished[0]).final
    assert run_of(*finished, tool(4, "late", lasts=9), span(7, {"http.request.method": "GET"})).final
    assert (run_of(*resumed).final, run_of(*resumed).success) == (False, True)
    again = run_of(*resumed, span(8, {"dueprocess.finished": True}))
    assert (again.final, again.success) == (True, True)


def test_the_latest_outcome_wins_whichever_arrives_first():
    spans = [tool(0, "pay"), span(1, {SUCCESS: True}), span(2, {SUCCESS: "false"})]

    assert {run_of(*order).success for order in itertools.permutations(spans)} == {False}


def test_a_posted_outcome_stands_although_the_agents_clock_is_ahead():
    ahead = observe(tool(100, "pay"), span(101, {SUCCESS: True}), tool(102, "pay"))
    posted = observe(span(0, {SUCCESS: False, "dueprocess.reported": True}, trace=2), received=RECEIVED + 1)

    run = assemble("c", ahead + posted)
    assert (run.final, run.success) == (True, False)
    assert not assemble("c", ahead + posted + observe(tool(103, "pay"), received=RECEIVED + 2)).final


@pytest.mark.parametrize(
    ("details", "success"),
    [
        (evaluation(label="pass"), True),
        (evaluation(label="FAIL", value=1), False),
        (evaluation("TaskCompletion", value=1.0), True),
        (evaluation("correctness", value=0), False),
        (evaluation(value=4), None),
        (evaluation("toxicity", value=1), None),
        (evaluation("tool_call_success", label="pass"), None),
        (evaluation(value=0) | {"error.type": "timeout"}, None),
    ],
)
def test_an_evaluation_of_the_task_is_its_outcome(details, success):
    judged = tool(0, "pay")
    ways = [
        span(1, events=[(EVALUATION, details)]),
        record(1, EVALUATION, attributes=details, inside=judged),
        record(1, EVALUATION, attributes=details | {"gen_ai.conversation.id": "c"}),
    ]

    for way in ways:
        run = run_of(judged, way)
        assert (run.success, run.final) == (success, success is not None)


def saved(text, received, **fields):
    run = Run(id="c", origin="imported", events=[Event(kind="user", text=text)], **fields)
    return observe(to_otlp([run]), received=RECEIVED + received)


def test_of_two_imports_under_one_id_the_later_wins():
    for first, second in itertools.permutations(["one", "two"]):
        assert story(assemble("c", saved(second, 2) + saved(first, 1))) == [f"user: {second}"]


def test_an_import_is_open_and_has_a_gap_until_all_of_it_arrives():
    head = [seen for seen in saved("Hi", 0) if seen.facts.header]

    run = assemble("c", head)
    assert (run.final, [gap.kind for gap in run.gaps]) == (False, ["incomplete_import"])


def test_an_imported_run_takes_a_later_outcome_and_later_activity():
    later = observe(span(0, {SUCCESS: False}, trace=2), tool(1, "pay", {}, "ok", trace=2), received=RECEIVED + 1)

    run = assemble("c", group(saved("Hi", 0, success=True) + later)["c"])
    assert (story(run), run.events[2].call) == (["user: Hi", "pay({})", "pay gave ok"], 1)
    assert (run.success, run.final) == (False, False)
