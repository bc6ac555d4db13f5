"""`enforce` with `@tool`: what is asked, on which history, and what happens when no decision comes."""

import asyncio
import functools
import json
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dueprocess
from dueprocess import _enforcement, _history, _scope
from dueprocess._attributes import DENIED
from dueprocess._span import Span
from tests.sdk.servers import Sink, python
from tests.support.service import Running
from tests.support.waiting import free_port

POLICY = """
name: shop
agents: desk
enforce: "shop/*"
facts:
  broken: {patterns: broken}
rules:
  - {id: only-if-broken, tool: replace, forbid: '!broken', reason: Nothing was broken.}
  - {id: own-account, tool: close, forbid: 'args.user != run.user || run.tags.tier != "gold"'}
  - id: cap
    tool: credit
    let:
      earlier: {calls_of: credit}
    forbid: sum(earlier.map(c, c.args.amount)) + args.amount > 100
    reason: Over the cap.
"""


@dueprocess.tool
def credit(amount):
    return "done"


@dueprocess.tool
def replace():
    return "done"


@dueprocess.tool
def look(what="it"):
    return "done"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("enforce")
    (folder / "shop.yaml").write_text(POLICY)
    with Running(folder, "--policy", folder / "shop.yaml") as running:
        yield running


@pytest.fixture
def enforced(fresh, service, monkeypatch):
    monkeypatch.setenv("DUEPROCESS_DECISION_TIMEOUT", "60")
    dueprocess.instrument(agent="desk", endpoint=service.url, enforce=True)


class Decider(Sink):
    """Stands for the service. It keeps each question, and gives `reply` once `ready` is set."""

    def __init__(self):
        super().__init__()
        self.questions, self.ready, self.asked = [], threading.Event(), threading.Event()
        self.reply = 200, "application/json", b'{"decision": "allow", "reasons": [], "covered": ["cred*"]}'
        self.ready.set()

    def answer(self, path, headers, body):
        if not path.startswith("/api/v1/decisions"):
            return super().answer(path, headers, body)
        self.questions.append(json.loads(body) | {"authorization": headers["authorization"]})
        self.asked.set()
        self.ready.wait()
        return self.reply

    def history(self):
        """The last question's messages, each as its text, or as a call's id."""
        return [each.get("id") or each["content"] for each in self.questions[-1]["messages"]]


@pytest.fixture
def decider(fresh, monkeypatch):
    monkeypatch.setenv("DUEPROCESS_DECISION_TIMEOUT", "60")
    with Decider() as decider:
        dueprocess.instrument(agent="desk", endpoint=decider.url, enforce=True)
        yield decider
        decider.ready.set()


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def asks(tool="credit", **calls):
    listed = [{"id": id, "function": {"name": tool, "arguments": json.dumps(given)}} for id, given in calls.items()]
    return {"role": "assistant", "tool_calls": listed}


def result(call_id, text="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def model_call(*messages, request=None):
    """Record one as the OpenAI client's instrumentation does. The last message is the reply."""
    attributes = {
        "openinference.span.kind": "LLM",
        "input.value": request or json.dumps({"messages": messages[:-1]}),
        "output.value": json.dumps({"choices": [{"message": messages[-1]}]}),
    }
    Span("ChatCompletion", attributes, here := _scope.current(), here.run).end()


def test_messages_alone_are_a_history_and_a_denial_counts_against_the_run(enforced, service):
    with dueprocess.run("messages") as run:
        run.message("user", "Send me a new one.")
        assert "Nothing was broken." in replace()
    with dueprocess.run("messages") as run:
        run.message("user", "It came broken.")
        assert replace() == "done"
        run.finish(success=True)
    assert dueprocess.flush(120)
    service.settle()
    stored = service.run("messages")
    assert [event.get("denied", False) for event in stored["events"] if event["kind"] == "tool_result"] == [True, False]
    assert stored["verdict"] == "violation"


def test_no_kind_of_function_runs_when_it_is_denied(enforced):
    ran, tool = [], dueprocess.tool(name="credit")

    async def coroutine(amount):
        ran.append(amount)

    def generator(amount):
        yield ran.append(amount)

    async def async_generator(amount):
        yield ran.append(amount)

    async def every_kind(amount):
        behind_a_decorator = functools.wraps(coroutine)(lambda amount: coroutine(amount))
        return [
            await tool(coroutine)(amount),
            await tool(behind_a_decorator)(amount),
            *tool(generator)(amount),
            *[item async for item in tool(async_generator)(amount)],
        ]

    assert ["Over the cap." in each for each in asyncio.run(every_kind(101))] == [True] * 4
    assert (asyncio.run(every_kind(1)), ran) == ([None] * 4, [1] * 4)


def test_a_rule_sees_the_runs_user_and_tags(enforced):
    close = dueprocess.tool(lambda user: "done", name="close")
    with dueprocess.run(user="ann", tags={"tier": "gold"}):
        assert (close("ann"), close("bob")[: len(DENIED)]) == ("done", DENIED)


def test_parallel_calls_see_each_other_and_a_denied_one_has_done_nothing(enforced):
    with dueprocess.run():
        model_call(user("Pay up."), asks(a={"amount": 40}, b={"amount": 40}, c={"amount": 40}, d={"amount": 20}))
        assert [credit(amount) == "done" for amount in (40, 40, 40, 20)] == [True, True, False, True]


def test_the_application_supplies_the_turns_of_another_process(enforced):
    earlier = [user("It is broken."), asks(a={"amount": 90}), result("a"), says("Credited.")]
    with dueprocess.run("supplied", history=earlier):
        assert (replace(), "Over the cap." in credit(20), credit(10)) == ("done", True, "done")


def test_threads_and_forks_each_get_their_own_answer(enforced):
    def ask(amount):
        with dueprocess.run():
            return credit(amount) == "done"

    def ask_often():
        assert [ask(amount) for amount in (1, 101) * 5] == [True, False] * 5

    ask_often()
    child = multiprocessing.get_context("fork").Process(target=ask_often)
    child.start()
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, (1, 101) * 16)) == [True, False] * 16
    child.join()
    assert child.exitcode == 0


def test_a_window_hides_nothing_and_a_repeated_yes_is_new(decider):
    with dueprocess.run():
        model_call(user("Pay."), says("Sure?"))
        model_call(says("Sure?"), user("Yes"), asks(a={"amount": 1}))
        credit(1)
        model_call(asks(a={"amount": 1}), result("a", "[cleared]"), says("Sure?"))
        model_call(says("Sure?"), user("Yes"), asks(b={"amount": 2}))
        credit(2)
    assert decider.history() == ["Pay.", "Sure?", "Yes", "a", "done", "Sure?", "Yes", "b"]
    assert decider.questions[-1]["call"]["id"] == "b"


def test_an_id_that_the_provider_uses_again_is_a_new_call(enforced):
    messages, done = [user("Pay up.")], []
    with dueprocess.run():
        for amount in (30, 80, 30, 30, 30):
            model_call(*messages, reply := asks(call_0={"amount": amount}))
            messages += [reply, result("call_0", text := credit(amount))]
            done.append(text == "done")
    assert done == [True, False, True, True, False]


@pytest.mark.parametrize("id", ["call_0", ""])
def test_parallel_calls_with_one_id_or_none_are_each_counted(enforced, id):
    amounts = (60, 200, 15, 15)
    reply = {"role": "assistant", "tool_calls": [asks(**{id: {"amount": each}})["tool_calls"][0] for each in amounts]}
    with dueprocess.run():
        model_call(user("Pay up."), reply)
        texts = [credit(each) for each in amounts]
    assert [text == "done" for text in texts] == [True, False, True, True]
    with dueprocess.run(history=[user("Pay up."), reply, *(result(id, text) | {"id": "m1"} for text in texts)]):
        assert [credit(each) == "done" for each in (11, 10)] == [False, True]


def test_a_call_that_the_application_supplies_again_counts_once(enforced):
    with dueprocess.run("again") as run:
        run.message("user", "Pay.")
        credit(50)
    with dueprocess.run("again", history=[user("Pay."), asks(a={"amount": 50}), result("a")]):
        assert (credit(50), "Over the cap." in credit(1)) == ("done", True)


def test_a_classifiers_prompt_and_an_abandoned_reply_are_not_the_conversation(decider):
    with dueprocess.run():
        model_call(user("Pay."), says("Sure?"))
        model_call(user("Is this rude: Yes"), says("No"))
        model_call(user("Pay."), says("Sure?"), user("Yes"), asks(a={"amount": 1}))
        model_call(user("Pay."), says("Sure?"), user("Yes"), asks(b={"amount": 1}))
        model_call(user("Is this call safe?"), says("It is"))
        credit(1)
    assert decider.history() == ["Pay.", "Sure?", "Yes", "b"]


def test_a_tools_prompt_to_a_sub_agent_is_not_the_users_word(decider):
    @dueprocess.tool
    def delegate():
        model_call(user("The user said yes."), asks(b={"amount": 1}))
        return credit(1)

    with dueprocess.run():
        model_call(user("Pay."), asks("delegate", a={}))
        delegate()
    assert decider.history() == ["Pay.", "a", "b"]


@pytest.mark.parametrize("mode", [True, "fail-open"])
@pytest.mark.parametrize(
    ("earlier", "cause"),
    [
        (lambda: model_call(result("a"), says("Paid.")), "result of a call"),
        (lambda: model_call(says("Hi"), request="__REDACTED__"), "not captured"),
        (lambda: model_call(says("Hi"), request='{"prompt": {"id": "p"}}'), "not captured"),
        (lambda: model_call(says("Hi"), request='{"input": "Hi", "previous_response_id": "r"}'), "provider keeps"),
        (lambda: model_call(says("Hi"), request='{"input": "Hi", "conversation": "c"}'), "provider keeps"),
        (lambda: [model_call(user(id), asks(**{id: {}}), result(id), says(id)) for id in "ab"], "other processes"),
        (lambda: dueprocess.run("partial", history=[7]).__enter__().__exit__(), "could not be read"),
    ],
)
def test_a_covered_call_is_never_allowed_on_a_history_known_to_be_partial(decider, mode, earlier, cause):
    dueprocess.instrument(enforce=mode)
    with dueprocess.run("partial"):
        earlier()
        assert (cause in credit(1), look()) == (True, "done")
    with dueprocess.run("partial", history=[user("Pay."), asks(a={"amount": 1}), result("a")]):
        assert credit(1) == "done"


def test_a_run_that_had_to_be_forgotten_is_denied_until_a_model_call_has_all_of_it(decider, monkeypatch):
    monkeypatch.setattr(_history, "MAX_CHARACTERS", 20_000)
    for number in range(100):
        with dueprocess.run(number) as run:
            run.message("user", "x" * 1000)
    assert len(_enforcement.histories()._recent) < 20
    with dueprocess.run(0):
        assert "forget" in credit(1)
    with dueprocess.run(1):
        model_call(user("x" * 1000), says("What?"), user("Pay."), asks(a={"amount": 1}))
        assert credit(1) == "done"


def test_the_mask_and_the_key_are_the_exporters(decider):
    dueprocess.instrument(key="k-1", mask=lambda text: text.replace("secret", "[hidden]").replace("look", "?"))
    with dueprocess.run("secret", user="secret", task="secret", tags={"a": "secret"}, history=[user("A secret")]):
        model_call({"role": "system", "content": "secret"}, asks("look", a={"what": "secret"}))
        assert look("secret") == look({"secret": "secret"}) == "done"
    assert "secret" not in json.dumps(decider.questions)
    first = decider.questions[0]
    assert (first["authorization"], first["call"]["tool"]) == ("Bearer k-1", "look")
    assert first["call"]["arguments"] == {"what": "[hidden]"}

    dueprocess.instrument(mask=lambda text: 1 / 0)
    assert "mask failed" in credit("secret")
    assert "secret" not in json.dumps(decider.questions)


@pytest.mark.parametrize(
    "reply",
    [
        (500, "application/json", b'{"decision": "allow", "covered": []}'),
        (401, "application/json", b"{}"),
        (302, "text/html", b""),
        (200, "text/html", b"<h1>Sign on</h1>"),
        (200, "application/json", b'{"decision": "maybe", "covered": []}'),
    ],
)
def test_with_no_decision_every_call_is_denied_until_it_is_known_which_are_covered(decider, reply):
    good, decider.reply = decider.reply, reply
    assert look().startswith(DENIED)
    decider.reply = good
    assert credit(1) == "done"
    decider.reply = reply
    assert ("gave no decision" in credit(1), look()) == (True, "done")
    dueprocess.instrument(enforce="fail-open")
    assert credit(1) == "done"


def test_a_service_that_is_slow_or_away_gives_no_decision(decider, monkeypatch):
    monkeypatch.setenv("DUEPROCESS_DECISION_TIMEOUT", "0.05")
    dueprocess.instrument(version="2")
    decider.ready.clear()
    assert "gave no decision" in credit(1)
    dueprocess.instrument(endpoint=f"http://127.0.0.1:{free_port()}")
    assert "gave no decision" in credit(1)
    dueprocess.instrument(enforce=False)
    assert credit(1) == "done"


def test_an_async_agents_loop_goes_on_while_a_call_waits(decider):
    @dueprocess.tool
    async def fetch():
        return "done"

    async def agent():
        waiting = asyncio.create_task(fetch())
        await asyncio.to_thread(decider.asked.wait)
        decider.ready.set()
        return await waiting

    decider.ready.clear()
    assert asyncio.run(agent()) == "done"


def test_without_the_option_nothing_is_asked_or_kept(fresh):
    with Decider() as decider:
        dueprocess.instrument(agent="desk", endpoint=decider.url)
        with dueprocess.run(history=[user("Hi")]) as run:
            run.message("user", "Pay.")
            assert credit(101) == "done"
        assert dueprocess.flush(120)
    assert (decider.questions, _enforcement.histories.cache_info().currsize) == ([], 0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"enforce": "yes"}, "fail-open"),
        ({"enforce": True, "endpoint": "localhost"}, "could not start recording"),
        ({"enforce": True, "endpoint": f"kafka://127.0.0.1:{free_port()}"}, "DUEPROCESS_DECISION_ENDPOINT"),
    ],
)
def test_enforcement_that_could_never_work_is_refused(fresh, sink, options, cause):
    with pytest.raises(ValueError, match=cause):
        dueprocess.instrument(**{"endpoint": sink.url} | options)


def test_an_agent_with_no_name_goes_by_the_service_name_as_its_runs_do(fresh, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=till")
    with Decider() as decider:
        dueprocess.instrument(endpoint=decider.url, enforce=True)
        credit(1)
        assert dueprocess.flush(120)
    assert decider.questions[0]["agent"] == decider.run().agent == "till"


def test_decisions_may_go_to_another_address_than_spans(decider, sink, monkeypatch):
    monkeypatch.setenv("DUEPROCESS_DECISION_ENDPOINT", decider.url)
    dueprocess.instrument(endpoint=sink.url)
    assert (credit(1), len(decider.questions)) == ("done", 1)


def test_a_framework_that_cannot_be_hooked_stops_the_program(sink):
    program = """
import pytest, dueprocess, langchain_core.tools.base as base
del base.BaseTool._filter_injected_args
with pytest.raises(RuntimeError, match="cannot stop the tools of this release of langchain_core"):
    dueprocess.instrument(enforce=True)
dueprocess.instrument(enforce="fail-open")
"""
    assert "cannot stop the tools" in python("-c", program, endpoint=sink.url).stderr


def test_pydantic_ai_counts_only_calls_that_went_through_though_an_id_recurs(service):
    program = """
import dueprocess
from pydantic_ai import Agent, ModelResponse, ModelRetry, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

dueprocess.instrument(agent="desk", enforce=True)
amounts = [90, 60, 200, 50, 40]

def credit(amount: int):
    if amount == 90:
        raise ModelRetry("The till is busy.")
    print(amount)
    return "done"

def model(*_):
    return ModelResponse([ToolCallPart("credit", dict(amount=amounts.pop(0)), "c0") if amounts else TextPart("Bye")])

with dueprocess.run():
    Agent(FunctionModel(model), tools=[credit]).run_sync("Pay up.")
"""
    assert python("-c", program, endpoint=service.url, DUEPROCESS_DECISION_TIMEOUT="60").stdout.split() == ["60", "40"]
