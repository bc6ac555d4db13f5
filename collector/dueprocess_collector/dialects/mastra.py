"""Mastra's `mastra.*` attributes. A reply is on the step around the model's span, whose history only names calls."""

import re

from dueprocess_collector.dialects import genai
from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.chat import Entry
from dueprocess_collector.dialects.span import Reading, Span, read_turn
from dueprocess_collector.dialects.values import mapping

_NAMED = re.compile(r"\[tool(?:-result)?: [^\[\]]+\]|\[reasoning\]")


def read(span: Span, bodies: Bodies) -> Reading | None:
    if (kind := span.attributes.get("mastra.span.type")) is None:
        return None
    given, returned = (span.attributes.get(f"mastra.{kind}.{side}") for side in ("input", "output"))
    if reply := mapping(returned):
        # A run lists the calls of all its steps beside its last words, so only a step's are in order.
        calls = reply.get("toolCalls") if kind == "model_step" else None
        returned = [{"role": "assistant", "content": reply.get("text") or reply.get("object"), "tool_calls": calls}]
    is_turn = kind in ("agent_run", "model_step") and (given or returned)
    reading = read_turn(given, returned, bodies) if is_turn else genai.read(span, bodies)
    if reading and reading.inputs:
        inputs, reading.inputs = reading.inputs, []
        for part in inputs:
            if part.kind not in ("assistant", "tool_result") or not _NAMED.search(part.text or ""):
                reading.inputs.append(part)
            elif rest := _NAMED.sub("", part.text or "").strip():
                reading.inputs.append(bodies.part(Entry(part.kind, rest)))
    return reading
