"""Every library with no other tracing. `instrument()` comes before the imports."""

import contextlib
import re

import dueprocess
from tests.sdk.recipes import ONE_CALL, recipe

dueprocess.instrument()

from tests.sdk.programs import WAYS, clients, frameworks, get_order, play, play_every_way  # noqa: E402

recorded = dueprocess.tool(get_order)

for loop in (clients.chat, clients.responses, clients.claude):
    play_every_way(loop.__name__, loop)
    play(f"{loop.__name__} with @tool", loop, tool=recorded)
play("responses stored", clients.responses, stored=True)

play_every_way("langchain", frameworks.langchain)
for api in ("chat", "responses", "anthropic"):
    play_every_way(f"langgraph {api}", frameworks.langgraph, api=api)
for api in ("chat", "responses"):
    for way in set(WAYS) - {"sync-stream"}:
        play(f"openai_agents {api} {way}", frameworks.openai_agents, way, api=api)
for api in ("openai-chat", "openai-responses", "anthropic"):
    play_every_way(f"pydantic {api}", frameworks.pydantic, api=api)

for framework in (frameworks.langgraph, frameworks.openai_agents, frameworks.pydantic):
    play(f"{framework.__name__} with @tool", framework, tool=recorded)
play("openai_agents untraced", frameworks.openai_agents, tool=recorded, tracing_disabled=True)
play("pydantic rebuilt", frameworks.pydantic, rebuilt=True)

play("langgraph named", frameworks.langgraph, thread="thread-7")
play("openai_agents named", frameworks.openai_agents, group_id="group-7")
play("pydantic named", frameworks.pydantic, conversation_id="chat-7")

with dueprocess.run("over-thread"):
    play("langgraph in a run", frameworks.langgraph, thread="thread-8")
with dueprocess.run("over-group"):
    play("openai_agents in a run", frameworks.openai_agents, group_id="group-8")
with dueprocess.run("over-chat"):
    play("pydantic in a run", frameworks.pydantic, conversation_id="chat-8")

for framework in (frameworks.langgraph, frameworks.openai_agents, frameworks.pydantic):
    with contextlib.suppress(LookupError):
        play(f"{framework.__name__} failing", framework, tool=dueprocess.tool(frameworks.missing_order))
play("langgraph client in a node", frameworks.client_in_a_node)
play("langchain other provider", frameworks.other_provider)
play("langchain batch", frameworks.batch)
play("pydantic delegating", frameworks.delegating)

for heading in ONE_CALL:
    source = recipe(heading).replace('agent="support"', f'agent="{heading}"').replace("conv-42", heading)
    exec(source, {"__name__": "__main__"})

dueprocess.instrument(mask=lambda text: re.sub(r"A-\d+", "[order]", text))
for scenario in (clients.chat, clients.responses, clients.claude):
    play(f"{scenario.__name__} masked", scenario, tool=recorded)
for scenario in (frameworks.langgraph, frameworks.openai_agents, frameworks.pydantic):
    play(f"{scenario.__name__} masked", scenario)
