"""MLflow Tracing's `mlflow.*` attributes, where every value is JSON."""

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_exchange, read_execution, read_turn, usage
from dueprocess_collector.dialects.values import unquoted


def read(span: Span, bodies: Bodies) -> Reading | None:
    attributes = span.attributes
    if "mlflow.spanType" not in attributes:
        return None
    kind = unquoted(attributes["mlflow.spanType"])
    given, returned = (unquoted(attributes.get(f"mlflow.span{side}")) for side in ("Inputs", "Outputs"))
    if kind == "TOOL":
        return read_execution(span, bodies, span.name, given, returned)
    if kind not in ("CHAT_MODEL", "LLM"):
        return read_turn(given, returned, bodies) if kind == "AGENT" else None
    reading = read_exchange(given, returned, bodies)
    facts = reading.facts
    facts.model = facts.model or bodies.name(unquoted(attributes.get("mlflow.llm.model")))
    if counts := attributes.get("mlflow.chat.tokenUsage"):
        facts.input_tokens, facts.output_tokens = usage(counts)
    return reading
