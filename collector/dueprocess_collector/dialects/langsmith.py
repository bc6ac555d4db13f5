"""LangSmith's export: `langsmith.span.kind`, with serialised objects in `gen_ai.prompt` and `gen_ai.completion`."""

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_execution
from dueprocess_collector.dialects.values import first, mapping, word
from dueprocess_schemas.observation import Facts


def read(span: Span, bodies: Bodies) -> Reading | None:
    attributes = span.attributes
    kind = word(attributes["langsmith.span.kind"]).lower() if "langsmith.span.kind" in attributes else ""
    if kind in ("", "llm"):  # its model spans are the GenAI conventions' oldest form
        return None
    if kind != "tool":
        return Reading(Facts())
    result = attributes.get("gen_ai.completion")
    if (returned := mapping(result)).keys() == {"output"}:
        result = returned["output"]
    name = first(attributes, "gen_ai.tool.name", "langsmith.trace.name")
    call_id = first(attributes, "gen_ai.tool.call.id", "langsmith.metadata.lc_tool_call_id")
    result = None if span.failed and not returned else result
    return read_execution(span, bodies, name, attributes.get("gen_ai.prompt"), result, call_id)
