"""OpenInference (Arize Phoenix): `openinference.span.kind`, numbered `llm.*` attributes, and whole bodies."""

from typing import Any

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_exchange, read_execution, read_turn
from dueprocess_collector.dialects.values import first, mapping, tokens, unflatten, whole, word
from dueprocess_schemas.observation import Facts, Part

_KIND = "openinference.span.kind"
_HIDDEN = "__REDACTED__"


def read(span: Span, bodies: Bodies) -> Reading | None:
    if not (_KIND in span.attributes or "llm.input_messages.0.message.role" in span.attributes or span.dropped):
        return None
    attributes, get = span.attributes, span.attributes.get
    kind = word(get(_KIND)).upper()
    if kind == "LLM" or (not kind and any(key.startswith("llm.input_messages.") for key in attributes)):
        if _HIDDEN in attributes.values():
            attributes = {key: value for key, value in attributes.items() if value != _HIDDEN}
            if any(key.startswith("llm.input_messages.") for key in span.attributes.keys() - attributes.keys()):
                bodies.mark("no_input")
        return _model_call(attributes, span.dropped, bodies)
    if kind == "TOOL" and not (span.name.startswith("handoff") and "tool.name" not in attributes):
        if attributes.get("tool.name") == "(merged tools)":
            return Reading(Facts())
        call_id = first(attributes, "tool.id", "tool_call.id") or mapping(get("metadata")).get("lc_tool_call_id")
        arguments = first(attributes, "input.value", "tool_call.function.arguments")
        return read_execution(span, bodies, get("tool.name"), arguments, get("output.value"), call_id)
    # A LangGraph node's input is the graph's whole state, and its model calls have spans.
    is_turn = kind == "AGENT" and "langgraph_node" not in word(attributes.get("metadata"))
    reading = _turn(attributes, span.dropped, bodies) if is_turn else Reading(Facts())
    reading.facts.agent = bodies.name(attributes.get("agent.name"))
    return reading if kind else None


def _turn(attributes: dict[str, Any], dropped: bool, bodies: Bodies) -> Reading:
    reading = read_turn(attributes.get("input.value"), attributes.get("output.value"), bodies)
    if listed := _listed_outputs(attributes, bodies):
        reading.outputs = listed if listed[-1].kind == "assistant" else listed + (reading.outputs or [])
        _add_counts(reading.facts, attributes, bodies)
        if dropped:
            bodies.mark("dropped")
    return reading


def _model_call(attributes: dict[str, Any], dropped: bool, bodies: Bodies) -> Reading:
    """The whole bodies come first: they outlast the attribute limit, and only they say which results are errors."""
    request, response = attributes.get("input.value"), attributes.get("output.value")
    reading = read_exchange(request, response, bodies)
    if not _is_chat(request, reading.inputs):
        listed = whole(unflatten(attributes, "llm.input_messages."))
        reading.inputs = bodies.messages(listed) if listed else reading.inputs
        if dropped:
            bodies.mark("dropped")
    # Either may leave out reasoning or calls, and only the list is sure to be messages.
    outputs = _listed_outputs(attributes, bodies)
    if outputs is not None and len(outputs) >= len(reading.outputs or ()) and not (dropped and reading.outputs):
        reading.outputs = outputs
    if reading.inputs and reading.inputs[0].kind != "tools":
        offered = [mapping(tool).get("json_schema") for tool in unflatten(attributes, "llm.tools.") or []]
        reading.inputs = bodies.tools(offered) + reading.inputs
    _add_counts(reading.facts, attributes, bodies)
    return reading


def _listed_outputs(attributes: dict[str, Any], bodies: Bodies) -> list[Part] | None:
    listed = whole(unflatten(attributes, "llm.output_messages."))
    return bodies.messages(listed and [_once(message) for message in listed], "assistant")


def _add_counts(facts: Facts, attributes: dict[str, Any], bodies: Bodies) -> None:
    settings = mapping(attributes.get("llm.invocation_parameters"))
    asked = attributes.get("llm.request.model_name") or first(settings, "model", "model_name")
    facts.model = bodies.name(asked) or facts.model or bodies.name(attributes.get("llm.model_name"))
    facts.continues |= bool(settings.get("previous_response_id"))
    tokens_in, tokens_out = (tokens(attributes.get(f"llm.token_count.{side}")) for side in ("prompt", "completion"))
    facts.input_tokens = facts.input_tokens if tokens_in is None else tokens_in
    facts.output_tokens = facts.output_tokens if tokens_out is None else tokens_out


def _is_chat(request: Any, inputs: list[Part] | None) -> bool:
    """Whether `input.value` held messages, and not a framework's summary of them or JSON that was cut short."""
    shaped = ('"role"', '"lc"', '"call_id"', '"input"')
    text = word(request).rstrip()
    return bool(inputs) and text.endswith(("}", "]")) and any(mark in text for mark in shaped)


def _once(message: dict[str, Any]) -> dict[str, Any]:
    """Text may be listed under both `content` and `contents`; the second has reasoning too."""
    blocks = message.get("contents")
    if isinstance(blocks, list) and any(mapping(block).get("type") == "text" for block in blocks):
        return message | {"content": blocks}
    return message
