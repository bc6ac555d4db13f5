"""The same agent in LangGraph, the OpenAI Agents SDK and Pydantic AI."""

import asyncio
import functools

import agents
import openai
import pydantic_ai
from agents.tracing.processors import default_exporter
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool as langchain_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

from tests.sdk.programs import MODEL, QUESTIONS, SYSTEM, drained, get_order, settled

# The Agents SDK's default processor uploads traces to OpenAI.
default_exporter().export = lambda items: None

_loop = asyncio.new_event_loop()  # LangChain shares one async connection pool, which is tied to a loop


def langgraph(way="sync", tool=get_order, api="chat", thread=None):
    if api == "anthropic":
        model = ChatAnthropic(model=MODEL)
    else:
        model = ChatOpenAI(model=MODEL, stream_usage=True, use_responses_api=api == "responses")
    saver = InMemorySaver() if thread else None
    agent = create_agent(model, [langchain_tool(tool)], system_prompt=SYSTEM, checkpointer=saver)
    config = {"configurable": {"thread_id": thread}} if thread else {}

    async def stream(state):
        events = await drained(agent.astream(state, config, stream_mode=["messages", "values"]))
        return events[-1][1]

    turn = {
        "sync": lambda state: agent.invoke(state, config),
        "async": lambda state: _loop.run_until_complete(agent.ainvoke(state, config)),
        "sync-stream": lambda state: list(agent.stream(state, config, stream_mode=["messages", "values"]))[-1][1],
        "async-stream": lambda state: _loop.run_until_complete(stream(state)),
    }[way]
    history = []
    for question in QUESTIONS:
        messages = turn({"messages": [*history, ("user", question)]})["messages"]
        history = [] if thread else messages


def langchain(way="sync"):
    """A bare model and a loop, with no graph around them."""
    model, tool = ChatOpenAI(model=MODEL, stream_usage=True), langchain_tool(get_order)
    messages = [("system", SYSTEM)]

    async def ask():
        call = {"sync": model.invoke, "async": model.ainvoke, "sync-stream": model.stream}.get(way, model.astream)
        if not way.endswith("stream"):
            return await settled(call(messages))
        first, *rest = await drained(call(messages))
        return first + rest

    for question in QUESTIONS:
        messages.append(("user", question))
        while (message := _loop.run_until_complete(ask())).tool_calls:
            messages += [message, tool.invoke(message.tool_calls[0])]
        messages.append(message)


def openai_agents(way="sync", tool=get_order, api="responses", questions=QUESTIONS, **config):
    kind = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
    client = openai.AsyncOpenAI()
    agent = agents.Agent("Helper", instructions=SYSTEM, model=kind(MODEL, client), tools=[agents.function_tool(tool)])
    options = {"run_config": agents.RunConfig(**config)}

    async def stream(items):
        result = agents.Runner.run_streamed(agent, items, **options)
        await drained(result.stream_events())
        return result

    asyncio.set_event_loop(_loop)
    turn = {
        "sync": lambda items: agents.Runner.run_sync(agent, items, **options),
        "async": lambda items: _loop.run_until_complete(agents.Runner.run(agent, items, **options)),
        "async-stream": lambda items: _loop.run_until_complete(stream(items)),
    }[way]
    history = []
    for question in questions:
        history = turn([*history, {"role": "user", "content": question}]).to_input_list()


def pydantic(way="sync", tool=get_order, api="openai-chat", rebuilt=False, **options):
    agent = pydantic_ai.Agent(f"{api}:{MODEL}", instructions=SYSTEM, tools=[tool])

    async def stream(question, **options):
        async with agent.run_stream(question, **options) as result:
            await drained(result.stream_text())
        return result

    def stream_sync(question, **options):
        with agent.run_stream_sync(question, **options) as result:
            list(result.stream_text())
        return result

    asyncio.set_event_loop(_loop)
    turn = {
        "sync": agent.run_sync,
        "async": lambda *args, **options: _loop.run_until_complete(agent.run(*args, **options)),
        "sync-stream": stream_sync,
        "async-stream": lambda *args, **options: _loop.run_until_complete(stream(*args, **options)),
    }[way]
    history = []
    for question in QUESTIONS:
        history = turn(question, message_history=history, **options).all_messages()
        for message in history if rebuilt else []:
            message.conversation_id = None


def client_in_a_node():
    def node(state):
        openai.OpenAI().chat.completions.create(model=MODEL, messages=[{"role": "user", "content": "Hi"}])

    graph = StateGraph(dict).add_node(node).set_entry_point("node").compile()
    graph.invoke({}, {"configurable": {"thread_id": "thread-9"}})


def other_provider():
    """A model with no instrumented client, and a client call of the application's own while it streams."""
    for _ in FakeListChatModel(responses=["A"]).stream("Say A"):
        openai.OpenAI().chat.completions.create(model=MODEL, messages=[{"role": "user", "content": "Hi"}])


def batch():
    prompts = [[HumanMessage("One")], [HumanMessage("Two")]]
    ChatOpenAI(model=MODEL).generate(prompts)
    _loop.run_until_complete(ChatOpenAI(model=MODEL).abatch(["Three", "Four"]))


def delegating():
    async def get_order(order_id: str) -> str:
        return (await pydantic_ai.Agent(f"openai-chat:{MODEL}").run("Look it up")).output

    pydantic(tool=get_order, conversation_id="chat-9")


@functools.wraps(get_order)
def missing_order(order_id):
    raise LookupError("no such order")
