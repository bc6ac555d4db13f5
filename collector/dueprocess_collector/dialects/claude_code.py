"""Claude Code's own telemetry: a log record for each prompt, reply and tool call, and spans that add tools' output."""

import re
from typing import Any

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_execution, usage
from dueprocess_collector.dialects.values import boolean, first, integer, mapping, text_of, word
from dueprocess_schemas.observation import Facts

PREFIX = "claude_code."
_CUT = re.compile(r'…\[\d+ chars\]|"<nested>"|\[TRUNCATED - |\[truncated\]')


def read(span: Span, bodies: Bodies) -> Reading | None:
    if not span.name.startswith(PREFIX):
        return None
    attributes = span.attributes
    rejected = first(attributes, "decision", "decision_type") == "reject"
    span.failed |= rejected or boolean(attributes.get("success")) is False
    match span.name.removeprefix(PREFIX):
        case "user_prompt" | "interaction":
            reading = _message("user", first(attributes, "prompt", "user_prompt"), bodies)
        case "assistant_response":
            reading = _message("assistant", attributes.get("response"), bodies)
        case "api_request" | "llm_request":
            cached = {f"cache_{to}_input_tokens": attributes.get(f"cache_{to}_tokens") for to in ("read", "creation")}
            reading = Reading(Facts(role="usage", model=bodies.name(attributes.get("model"))))
            reading.facts.input_tokens, reading.facts.output_tokens = usage(attributes | cached)
        case "tool" | "tool_result" if not rejected:  # its decision tells of that
            reading = _tool(span, bodies)
        case "tool_decision" | "tool.blocked_on_user" | "tool.execution" if span.failed and "tool_name" in attributes:
            span.status = "Permission denied: the call was rejected." if rejected else span.status
            reading = _tool(span, bodies)
        case _:
            return Reading(Facts())
    # A title, a summary and a suggested prompt come from calls of their own, which the user's agent did not make.
    source = word(attributes.get("query_source"))
    agent = attributes.get("agent_id") or ("" if source.startswith(("sdk", "repl_main_thread")) else source)
    reading.facts.agent, reading.facts.delegated = bodies.name(agent), bool(agent)
    return reading


def times(attributes: dict[str, Any], written: int) -> tuple[int, int]:
    """A record is written when its work ends. Its number orders those of one millisecond."""
    end = written and written + (integer(attributes.get("event.sequence"), 0, 10**6) or 0)
    return max(0, end - 10**6 * (integer(attributes.get("duration_ms"), 0, 10**9) or 0)), end


def _message(role: str, text: Any, bodies: Bodies) -> Reading:
    if text is None or _CUT.search(word(text)[-100:]):
        bodies.mark(f"no_{role}")
    parts = bodies.messages([{"role": role, "content": text}], "assistant")
    return Reading(Facts(role="message"), *((parts, []) if role == "user" else ([], parts)))


def _tool(span: Span, bodies: Bodies) -> Reading:
    attributes = span.attributes
    details = attributes | mapping(attributes.get("tool_parameters"))
    name, arguments = details.get("tool_name"), details.get("tool_input")
    if name == "mcp_tool" and "mcp_tool_name" in details:
        name = f"mcp__{details.get('mcp_server_name')}__{details['mcp_tool_name']}"
    if "full_command" in details:  # which is whole where the input is cut
        arguments = mapping(arguments) | {"command": details["full_command"]}
    output = next((event for kind, event in span.events if kind == "tool.output"), {})
    result = first(output, "output", "diff", "content")
    if _CUT.search(text_of([arguments, result]).replace('\\"', '"')):
        bodies.mark("shortened")
    span.status = word(first(attributes, "error", "error_type")) or span.status
    return read_execution(span, bodies, name, arguments, result, attributes.get("tool_use_id"))
