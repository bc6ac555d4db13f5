"""What applications do to a history, with no `run(...)` to say what belongs together."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import openai

import dueprocess
from tests.sdk.programs import MODEL, clients, get_order, play

client = openai.OpenAI(max_retries=0)
recorded = dueprocess.tool(get_order)


class User:
    def __init__(self, window=100):
        self.messages, self.window = [], window

    def ask(self):
        system = {"role": "system", "content": f"There are {len(self.messages)} messages."}
        return client.chat.completions.create(model=MODEL, messages=[system, *self.messages[-self.window :]])

    def say(self, text=None):
        self.messages += [{"role": "user", "content": text}] if text else []
        self.messages.append(self.ask().choices[0].message)

    def use_tool(self, tool=recorded):
        (call,) = self.messages[-1].tool_calls
        result = tool(**json.loads(call.function.arguments))
        self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def twins():
    ann, bob = User(), User()
    for user, text in [(ann, "Hi"), (bob, "Hi"), (ann, "Yes"), (bob, "Yes"), (bob, "I am Bob"), (ann, "I am Ann")]:
        user.say(text)


def interleaved_tools():
    ann, bob = User(), User()
    ann.say("Where is A-1?")
    bob.say("Where is A-2?")
    ann.use_tool()
    with ThreadPoolExecutor() as pool:
        pool.submit(bob.use_tool).result()


async def crowd():
    await asyncio.gather(*(clients.chat("async", recorded, ["Hi", f"Where is A-{n}?"]) for n in range(8)))


def windowed():
    user = User(window=3)
    for number in range(5):
        user.say(f"Turn {number}")


def calls_forgotten():
    user = User()
    user.say("Where is A-1?")
    user.use_tool()
    user.say()
    del user.messages[1:3]
    user.say("Thanks")


def retried():
    ann, bob = User(), User()
    ann.say("Hi")
    bob.say("Hi")
    try:
        ann.say("Overloaded")
    except openai.InternalServerError:
        ann.say()
    bob.say("Bye")


def regenerated():
    user = User()
    user.say("Hi")
    user.say("Again")
    user.messages.pop()
    user.say()


def tool_that_asks_a_model():
    @dueprocess.tool(name="get_order")
    def summarise(order_id):
        User().say("Summarise the order")
        return "shipped"

    user = User()
    user.say("Where is A-1?")
    user.use_tool(summarise)
    user.say()


def unrelated_tool():
    User().say("Hi")
    recorded("A-9")


def long_history():
    user = User(window=1000)
    for number in range(100):
        user.messages += [{"role": "user", "content": f"Q{number}"}, {"role": "assistant", "content": f"R{number}"}]
    user.say("Last")


def embeddings():
    client.embeddings.create(model=MODEL, input="Hi")


def messages_too():
    with dueprocess.run("both") as run:
        run.message("user", "Hi")
        User().say("Hi")
        run.message("assistant", "You said: Hi")


for scenario in (
    twins,
    interleaved_tools,
    crowd,
    windowed,
    calls_forgotten,
    retried,
    regenerated,
    tool_that_asks_a_model,
    unrelated_tool,
    long_history,
    embeddings,
    messages_too,
):
    play(scenario.__name__, scenario)
