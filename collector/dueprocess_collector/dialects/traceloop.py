"""OpenLLMetry's (Traceloop) decorators. Its model spans follow the GenAI conventions, old or new."""

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_execution, read_turn
from dueprocess_collector.dialects.values import first, mapping, unquoted


def read(span: Span, bodies: Bodies) -> Reading | None:
    attributes = span.attributes
    kind = attributes.get("traceloop.span.kind")
    if kind == "agent":
        reading = read_turn(attributes.get("traceloop.entity.input"), attributes.get("traceloop.entity.output"), bodies)
        reading.facts.agent = bodies.name(attributes.get("traceloop.entity.name"))
        return reading
    if kind != "tool":
        return None
    arguments = first(attributes, "traceloop.entity.input", "gen_ai.tool.call.arguments")
    result = first(attributes, "traceloop.entity.output", "gen_ai.tool.call.result")
    # Its LangChain callbacks record their own parameters around the tool's.
    if "input_str" in (given := mapping(arguments)):
        arguments = first(given, "inputs", "input_str")
    if (returned := mapping(result)).keys() == {"output", "kwargs"}:
        result = returned["output"]
    name = first(attributes, "gen_ai.tool.name", "traceloop.entity.name")
    return read_execution(span, bodies, name, arguments, unquoted(result))
