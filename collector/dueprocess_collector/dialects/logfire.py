"""Logfire's older attributes: whole bodies in `request_data` and `response_data`, or messages in `events`."""

from typing import Any

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.dialects.span import Reading, Span, read_exchange
from dueprocess_collector.dialects.values import mapping, sequence, word
from dueprocess_schemas.observation import Facts


def read(span: Span, bodies: Bodies) -> Reading | None:
    attributes = span.attributes
    if "request_data" not in attributes and "events" not in attributes:
        return None
    if attributes.get("logfire.span_type") == "pending_span" or span.name.startswith(("Embedding", "Image")):
        return Reading(Facts())
    request, response = mapping(attributes.get("request_data")), mapping(attributes.get("response_data"))
    events = [event for event in map(mapping, sequence(attributes.get("events"))) if "event.name" in event]
    if "gen_ai.input.messages" in attributes or not ("model" in request or "messages" in request or events):
        return None
    reply: Any = response.get("combined_chunk_content", response)
    if events:  # the request's messages, and then the reply's
        reply = []
        while events and events[-1]["event.name"] in ("gen_ai.choice", "gen_ai.assistant.message"):
            reply.insert(0, events[-1].get("message", events[-1]))
            events.pop()
        request, reply = request | {"messages": events}, reply or None
    for call in map(mapping, sequence(mapping(response.get("message")).get("tool_calls"))):
        function = mapping(call.get("function"))
        if "type" not in call and (wrapped := mapping(function.get("arguments"))).keys() == {"input"}:  # Anthropic's
            function["arguments"] = wrapped["input"]
    reading = read_exchange(request, reply, bodies)
    reading.facts.model = reading.facts.model or bodies.name(attributes.get("gen_ai.request.model"))
    reading.facts.response_id = word(attributes.get("gen_ai.response.id"))
    if attributes.get("logfire.span_type") == "log":
        bodies.mark("end_of_stream")
    return reading
