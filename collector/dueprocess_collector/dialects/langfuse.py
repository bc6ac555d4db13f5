"""Langfuse's `langfuse.observation.*` attributes."""

from typing import Any

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_exchange, read_execution, read_turn, usage
from dueprocess_collector.dialects.values import mapping, tokens, word


def read(span: Span, bodies: Bodies) -> Reading | None:
    kind = span.attributes.get("langfuse.observation.type")
    if kind not in ("tool", "generation", "agent"):
        return None

    def field(name: str) -> Any:
        return span.attributes.get(f"langfuse.observation.{name}")

    if field("level") == "ERROR":
        span.failed, span.status = True, span.status or word(field("status_message"))
    if kind == "tool":
        return read_execution(span, bodies, span.name, field("input"), field("output"))
    if kind == "agent":
        return read_turn(field("input"), field("output"), bodies) if field("input") or field("output") else None
    reading = read_exchange(field("input"), field("output"), bodies)
    facts = reading.facts
    facts.model = bodies.name(field("model.name")) or facts.model
    if counts := mapping(field("usage_details")):
        facts.input_tokens, facts.output_tokens = _usage(counts)
    return reading


def _usage(counts: dict[str, Any]) -> tuple[int | None, int | None]:
    if "input" not in counts:
        return usage(counts)
    # In Langfuse's own form the kinds do not overlap: `input` leaves out `input_cached_tokens`.
    sums = [sum(tokens(n) or 0 for kind, n in counts.items() if side in kind) for side in ("input", "output")]
    return tokens(sums[0]), tokens(sums[1])
