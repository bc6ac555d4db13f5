"""The Vercel AI SDK's `ai.*` attributes."""

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_execution
from dueprocess_collector.dialects.values import first, tokens, unquoted, word
from dueprocess_schemas.observation import Facts


def read(span: Span, bodies: Bodies) -> Reading | None:
    attributes = span.attributes
    if not ("ai.operationId" in attributes or "ai.toolCall.name" in attributes or "ai.prompt.messages" in attributes):
        return None
    operation = word(attributes.get("ai.operationId"))
    if operation == "ai.toolCall" or "ai.toolCall.name" in attributes:
        name, call_id = attributes.get("ai.toolCall.name"), attributes.get("ai.toolCall.id")
        arguments = first(attributes, "ai.toolCall.args", "ai.toolCall.input")
        result = unquoted(first(attributes, "ai.toolCall.result", "ai.toolCall.output"))
        return read_execution(span, bodies, name, arguments, result, call_id)
    if not operation.endswith((".doGenerate", ".doStream")) and "ai.prompt.messages" not in attributes:
        return Reading(Facts()) if operation else None  # the outer span repeats its steps and sums their tokens
    facts = Facts(
        role="model",
        model=bodies.name(first(attributes, "ai.model.id", "ai.response.model")),
        response_id=word(attributes.get("ai.response.id")),
        input_tokens=tokens(first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens")),
        output_tokens=tokens(first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens")),
    )
    inputs = bodies.messages(attributes.get("ai.prompt.messages"))
    answer = {
        "reasoning": attributes.get("ai.response.reasoning"),
        "content": first(attributes, "ai.response.text", "ai.response.object"),
        "tool_calls": attributes.get("ai.response.toolCalls"),
    }
    outputs = bodies.messages([answer], "assistant") if first(answer, *answer) is not None else None
    return Reading(facts, inputs and bodies.tools(attributes.get("ai.prompt.tools")) + inputs, outputs)
