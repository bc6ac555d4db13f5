"""LiveKit Agents' `lk.*` attributes. Newer versions put `pii.` before those that hold content."""

from typing import Any

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_exchange, read_execution, read_turn
from dueprocess_collector.dialects.values import boolean, first
from dueprocess_schemas.observation import Facts

_SPANS = {"function_tool", "llm_node", "user_turn", "agent_turn", "assistant_turn", "realtime_assistant_turn"}


def read(span: Span, bodies: Bodies) -> Reading | None:
    if span.name not in _SPANS or not any(key.startswith("lk.") for key in span.attributes):
        return None

    def field(name: str) -> Any:
        return first(span.attributes, f"lk.pii.{name}", f"lk.{name}")

    if span.name == "function_tool":
        span.failed |= bool(boolean(field("function_tool.is_error")))
        call = (field(f"function_tool.{name}") for name in ("name", "arguments", "output", "id"))
        return read_execution(span, bodies, *call)
    if span.name == "user_turn":
        heard = field("user_transcript")
        return Reading(Facts(role="message"), bodies.messages([heard], "user")) if heard else None
    text, calls = field("response.text"), field("response.function_calls")
    reply = None if text is None and calls is None else [{"role": "assistant", "content": text, "tool_calls": calls}]
    if span.name == "llm_node":
        return read_exchange(field("chat_ctx"), reply, bodies) if field("chat_ctx") else None
    return read_turn(field("user_input"), reply, bodies)
