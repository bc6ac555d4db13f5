"""What a dialect is given, and how it reads a tool call, a model call or a turn, wherever their pieces are kept."""

from typing import Any

import msgspec

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.chat import Entry, read_arguments, read_output
from dueprocess_collector.dialects.values import container, first, mapping, sequence, tokens, unquoted, word
from dueprocess_schemas.log import EventKind
from dueprocess_schemas.observation import Facts, Part

_WITHHELD: tuple[Any, ...] = (None, {}, "__REDACTED__")
_WORDS = {
    "user": ("messages", "input", "message", "prompt", "query", "question", "task"),
    "assistant": ("output", "text", "content", "response", "answer", "result", "final_output"),
}


class Span(msgspec.Struct):
    """A span or a log record in plain Python values. A log record is named for its event."""

    name: str
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]] = []
    failed: bool = False
    status: str = ""
    """The status message."""
    dropped: bool = False
    """The sender dropped attributes or events to keep within a limit."""


class Reading(msgspec.Struct):
    """What a dialect reads in a span. None says that a side was not captured; an empty list, that it was empty."""

    facts: Facts
    inputs: list[Part] | None = None
    outputs: list[Part] | None = None


def read_execution(span: Span, bodies: Bodies, name: Any, arguments: Any, result: Any, call_id: Any = None) -> Reading:
    """A call and its result. The GenAI conventions give whichever of these the dialect's own attributes do not."""
    standard = span.attributes.get
    arguments = standard("gen_ai.tool.call.arguments") if arguments is None else arguments
    result = standard("gen_ai.tool.call.result") if result is None else result
    outcome = Entry("tool_result") if result is None else read_output(result)
    raised = result is None and any(name == "exception" for name, _ in span.events)  # whatever its status says
    failed = span.failed or raised or bool(outcome.is_error) or standard("gen_ai.tool.status") == "error"
    tool = word(name or standard("gen_ai.tool.name")) or span.name.removeprefix("execute_tool ")
    call_id = word(call_id) or word(standard("gen_ai.tool.call.id")) or outcome.call_id
    text = outcome.text if outcome.text or not failed else _error_text(span)
    return Reading(
        Facts(role="tool", failed=failed),
        [bodies.part(Entry("tool_call", tool=tool, call_id=call_id, arguments=_keywords(arguments)))],
        [bodies.part(Entry("tool_result", text, tool, call_id))],
    )


def _keywords(arguments: Any) -> Any:
    """The arguments, out of the `{"args", "kwargs"}` that a decorator records."""
    value = read_arguments(arguments)
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"} and isinstance(value["kwargs"], dict):
        return ({"args": value["args"]} if value["args"] else {}) | value["kwargs"]
    return value


def _error_text(span: Span) -> str:
    raised = [word(attributes.get("exception.message")) for name, attributes in span.events if name == "exception"]
    text = next(filter(None, [*reversed(raised), span.status]), word(span.attributes.get("error.type")))
    return text.strip().rpartition("\n")[2] if "Traceback (most recent call last)" in text else text


def read_exchange(request: Any, response: Any, bodies: Bodies) -> Reading:
    """A model call. Either side may be JSON text, a provider's whole body, a list of messages, or None."""
    request, response = container(request), container(response)
    asked, answered = mapping(request), mapping(response)
    details = mapping(answered.get("llm_output")) or answered
    facts = Facts(
        role="model",
        model=bodies.name(first(asked, "model", "modelId") or first(details, "model", "model_name")),
        response_id=word(details.get("id")),
        continues=bool(asked.get("previous_response_id") or answered.get("previous_response_id")),
    )
    facts.input_tokens, facts.output_tokens = usage(first(details, "usage", "token_usage", "usage_metadata"))
    inputs = _inputs(request, bodies)
    if inputs is not None:
        # A Responses API reply repeats the instructions and the tools, and some libraries record them only there.
        settings = answered | mapping(asked.get("config")) | mapping(asked.get("toolConfig")) | asked
        system = first(settings, "system", "instructions", "system_instruction", "systemInstruction")
        inputs = [*bodies.tools(settings.get("tools")), *bodies.instructions(system), *inputs]
    return Reading(facts, inputs, _outputs(response, bodies))


def read_turn(given: Any, returned: Any, bodies: Bodies) -> Reading:
    """An agent's or a step's span, from what the function was given and what it returned."""
    inputs, outputs = _words(given, "user", bodies), _words(returned, "assistant", bodies)
    if given is not None and inputs is None:
        bodies.mark("no_user")
    return Reading(Facts(role="agent"), inputs, outputs)


def _words(value: Any, role: EventKind, bodies: Bodies) -> list[Part] | None:
    """A text, a list of messages, or an object that has one of those. Any other state is not a message."""
    value = container(unquoted(value))
    if isinstance(value, dict):
        named = mapping(value.get("kwargs")) | value
        value = first(named, *_WORDS[role]) or (role == "user" and next(iter(sequence(value.get("args"))), None))
    if isinstance(value, str):
        return bodies.messages([{"role": role, "content": value}], role)
    is_chat = isinstance(value, list) and value and all("role" in mapping(message) for message in value)
    return bodies.messages(value, role) if is_chat else None


def usage(value: Any) -> tuple[int | None, int | None]:
    """The input and output tokens of a usage object. Input includes what was read from or written to a cache."""
    counts = mapping(value)
    tokens_in = tokens(first(counts, "input_tokens", "prompt_tokens", "inputTokens", "prompt_token_count"))
    if tokens_in is not None and "total_tokens" not in counts:  # Anthropic counts cached input apart
        tokens_in += sum(tokens(counts.get(f"cache_{use}_input_tokens")) or 0 for use in ("read", "creation"))
    tokens_out = first(counts, "output_tokens", "completion_tokens", "outputTokens", "candidates_token_count")
    return tokens_in, tokens(tokens_out)


def _inputs(request: Any, bodies: Bodies) -> list[Part] | None:
    if isinstance(request, dict) and "role" not in request:
        request = first(request, "messages", "input", "contents", "prompt", "prompts", "items")
    if isinstance(request, list) and len(request) == 1 and isinstance(request[0], list):  # LangChain's batch of one
        request = request[0]
    if isinstance(request, list):  # Langfuse lists a LangChain model's tools as messages
        request = [message for message in request if not _is_tool_definition(message)]
    return None if request in _WITHHELD else bodies.messages(request)


def _outputs(response: Any, bodies: Bodies) -> list[Part] | None:
    if isinstance(response, dict) and "role" not in response:
        if options := sequence(first(response, "choices", "candidates", "generations")):
            # Of several candidates, an application goes on with the first.
            chosen = mapping(options[0][0] if isinstance(options[0], list) and options[0] else options[0])
            response = first(chosen, "message", "delta", "content", "text")
        elif not response.keys().isdisjoint(("output", "message")):
            response = first(response, "output", "message")
            response = mapping(response).get("message", response)
        elif "parts" in mapping(response.get("content")):  # Google's ADK
            response = response["content"]
        elif response and response.keys().isdisjoint(("content", "tool_calls", "lc", "type", "usage")):
            response = [{"content": response}]  # structured output
    if response in _WITHHELD:
        return None
    return bodies.messages([response] if isinstance(response, str) else response, "assistant")


def _is_tool_definition(message: Any) -> bool:
    content = message.get("content") if isinstance(message, dict) and message.keys() == {"role", "content"} else None
    return isinstance(content, dict) and content.get("type") == "function"
