"""OpenTelemetry's GenAI conventions: messages in attributes, in a details event, or in one event for each message."""

import re
from typing import Any

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.chat import is_block, read_messages
from dueprocess_collector.dialects.span import Reading, Span, read_exchange, read_execution
from dueprocess_collector.dialects.values import first, mapping, sequence, tokens, unflatten, whole, word
from dueprocess_schemas.observation import Facts, Part, Role

DETAILS = "gen_ai.client.inference.operation.details"
CHOICE = "gen_ai.choice"
CONTENT = ("gen_ai.content.prompt", "gen_ai.content.completion")
MESSAGES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}

_OPERATIONS: dict[str, Role] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion", "responses", "response"), "model"),
    **dict.fromkeys(("acompletion", "atext_completion", "aresponses", "anthropic_messages"), "model"),  # LiteLLM's
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    **dict.fromkeys(("embeddings", "embedding", "rerank", "retrieval", "create_agent"), "other"),
    "execute_tool": "tool",
}
_MODEL_KEYS = frozenset(
    {"gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.request.model", "gen_ai.response.model"}
    | {"gen_ai.usage.input_tokens", "gen_ai.prompt.0.role", "gen_ai.completion.0.content", "gen_ai.prompt"}
)
_TOOL_KEYS = ("gen_ai.tool.definitions", "gen_ai.request.available_tools")
_SETTING_KEYS = frozenset({*_TOOL_KEYS, "gen_ai.system_instructions", "llm.request.functions.0.name"})
_REPLY_KEYS = frozenset({"gen_ai.response.finish_reasons", "mastra.span.type", "request_data"})
_NOT_A_CHAT = re.compile("embed|rerank|moderation|image|speech|transcription")
_NOT_A_TOOL = "(merged tools)"  # Google's ADK sums up parallel calls in one more tool span


def read(span: Span, bodies: Bodies) -> Reading | None:
    role = _role(span)
    if role == "tool":
        return _execution(span, bodies)
    if role == "other":
        return None
    attributes = span.attributes
    for name, details in span.events:
        if name == DETAILS:
            attributes = details | attributes
    reading = _messages(attributes, span, bodies)
    if role == "agent" and reading.inputs is None and reading.outputs is None:
        reading.inputs = bodies.messages(attributes.get("pydantic_ai.all_messages"))
    _add_facts(reading.facts, attributes, bodies)
    reading.facts.role = role
    if role == "model" and _is_one_sided(reading, span):
        if len(reading.inputs or reading.outputs or ()) == 1:
            reading.facts.role = "message"
        reading.outputs = reading.outputs or []
    if reading.inputs is not None and not _SETTING_KEYS.isdisjoint(attributes):
        offered = first(attributes, *_TOOL_KEYS)
        if offered is None and "llm.request.functions.0.name" in attributes:
            offered = unflatten(attributes, "llm.request.functions.")
        system = bodies.instructions(attributes.get("gen_ai.system_instructions"))
        reading.inputs = [*bodies.tools(offered), *system, *reading.inputs]
    return reading


def read_fragment(name: str, body: Any, bodies: Bodies) -> Reading:
    """A log record that holds one message of a model call."""
    if name == CHOICE:
        return Reading(Facts(role="fragment"), [], _choice(mapping(body), bodies))
    message = _message(name, mapping(body) or {"content": body})
    return Reading(Facts(role="fragment"), bodies.messages([message]), [])


def _role(span: Span) -> Role:
    attributes = span.attributes
    operation = word(attributes.get("gen_ai.operation.name") or attributes.get("llm.request.type"))
    if role := _OPERATIONS.get(operation):
        return "other" if attributes.get("gen_ai.tool.name") == _NOT_A_TOOL else role
    if operation:
        if "gen_ai.input.messages" not in attributes or _NOT_A_CHAT.search(operation):
            return "other"
        return "model" if "gen_ai.request.model" in attributes or "gen_ai.output.messages" in attributes else "other"
    if "gen_ai.tool.name" in attributes or span.name.startswith("execute_tool "):
        return "tool"
    if "embed" in span.name.lower():
        return "other"
    if span.name.startswith("invoke_agent"):
        return "agent"
    described = span.name == DETAILS or any(name in (DETAILS, CHOICE) for name, _ in span.events)
    described |= span.dropped and any(key.startswith("gen_ai.prompt.") for key in attributes)
    return "model" if described or not _MODEL_KEYS.isdisjoint(attributes) else "other"


def _is_one_sided(reading: Reading, span: Span) -> bool:
    """Whether a span has messages on one side and no sign of a model's reply: one written by hand to record them."""
    if (reading.inputs is None) == (reading.outputs is None) or span.failed or span.dropped:
        return False
    replied = reading.facts.response_id or not _REPLY_KEYS.isdisjoint(span.attributes)
    return not replied and reading.facts.input_tokens is None and reading.facts.output_tokens is None


def _execution(span: Span, bodies: Bodies) -> Reading:
    attributes = span.attributes
    arguments = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "gcp.vertex.agent.tool_call_args")
    result = first(attributes, "gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response")
    if span.events:
        sent, returned = _in_events(span)
        arguments, result = sent if arguments is None else arguments, returned if result is None else result
    return read_execution(span, bodies, None, arguments, result)


def _in_events(span: Span) -> tuple[Any, Any]:
    """A tool's arguments and result where Strands keeps them: as the input and output of a model call."""
    fields = {key: value for name, event in span.events if name != "exception" for key, value in event.items()}
    sides = (sequence(fields.get(f"gen_ai.{side}.messages")) for side in ("input", "output"))
    match [read_messages(messages) for messages in sides]:
        case [call], [result]:
            return call.arguments, result.text
        case [call], _:
            return call.arguments, None
    return fields.get("content"), fields.get("message")


def _messages(attributes: dict[str, Any], span: Span, bodies: Bodies) -> Reading:
    """The messages, from whichever generation of the conventions the span follows."""
    inputs = bodies.messages(attributes.get("gen_ai.input.messages"))
    outputs = bodies.messages(attributes.get("gen_ai.output.messages"), "assistant")
    if not outputs and "gen_ai.completion.0.function_call.name" in attributes:  # LiteLLM may have a call only there
        outputs = None
    if inputs is not None and outputs is not None:
        return Reading(Facts(), inputs, outputs)
    if span.dropped:
        bodies.mark("dropped")
    for name, event in span.events:
        if name in CONTENT:
            attributes = event | attributes
    request = first(attributes, "gen_ai.prompt", "gcp.vertex.agent.llm_request")
    response = first(attributes, "gen_ai.completion", "gcp.vertex.agent.llm_response")
    reading = Reading(Facts()) if request is None and response is None else read_exchange(request, response, bodies)
    if inputs is None:
        sent = [_message(name, event) for name, event in span.events if name in MESSAGES]
        inputs = bodies.messages(sent or _numbered(attributes, "gen_ai.prompt."))
    if outputs is None:
        choices = [event for name, event in span.events if name == CHOICE]
        numbered = _numbered(attributes, "gen_ai.completion.")
        outputs = _choice(choices[0], bodies) if choices else bodies.messages(numbered, "assistant")
    reading.inputs = reading.inputs if inputs is None else inputs
    reading.outputs = reading.outputs if outputs is None else outputs
    return reading


def _numbered(attributes: dict[str, Any], prefix: str) -> list[Any] | None:
    messages = unflatten(attributes, prefix)
    if messages and prefix == "gen_ai.completion.":
        messages = [{"role": "assistant"} | mapping(message) for message in messages]
    kept = whole(messages)
    return kept and [message | {"content": _blocks(message.get("content"))} for message in kept]


def _message(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    fields = mapping(fields.get("gen_ai.event.content")) or fields
    message = {"role": MESSAGES[name]} | {key: value for key, value in fields.items() if value is not None}
    return message | {"content": _blocks(message["content"])} if "content" in message else message


def _choice(choice: dict[str, Any], bodies: Bodies) -> list[Part] | None:
    choice = mapping(choice.get("gen_ai.event.content")) or choice
    if choice.get("index"):  # of several candidates, an application goes on with the first
        return []
    message = first(choice, "message", "content")
    if not isinstance(message, dict) and mapping(message).get("role") != "assistant":
        message = {"content": _blocks(message)}
    return bodies.messages([{"tool_calls": choice.get("tool_calls")} | mapping(message)], "assistant")


def _blocks(content: Any) -> Any:
    """Content that is a list of blocks in a string, as that list."""
    blocks = sequence(content)
    return blocks if blocks and all(map(is_block, blocks)) else content


def _add_facts(facts: Facts, attributes: dict[str, Any], bodies: Bodies) -> None:
    get = attributes.get
    model = word(get("gen_ai.request.model") or get("gen_ai.response.model"))
    facts.model = bodies.name(model.removeprefix(f"{get('gen_ai.provider.name')}/")) or facts.model
    facts.response_id = word(get("gen_ai.response.id")) or facts.response_id
    if get("gen_ai.request.previous_response.id") or get("openai.request.previous_response_id"):
        facts.continues = True
    tokens_in = tokens(first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"))
    tokens_out = tokens(first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"))
    if tokens_in is not None or tokens_out is not None:
        facts.input_tokens, facts.output_tokens = tokens_in, tokens_out
