"""Small OTLP requests, written as a stock tracer would."""

import json
import os
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

REFUNDS_POLICY = """
name: refunds
agents: ["*"]
tools:
  issue_refund: {effect: irreversible}
rules:
  - id: refund-only-refundable
    tool: issue_refund
    let:
      order: {result_of: get_order, where: result.order_id == args.order_id}
    forbid: "!order.refundable"
    reason: Refunded an order that is marked not refundable.
"""


def span(name, attributes=None, *, run=None, trace=None, parent=None, at=None, seconds=0.001):
    """`at` is in Unix seconds; a span with a `parent` is in its trace."""
    start = time.time_ns() if at is None else int(at * 1e9)
    made = Span(name=name, span_id=os.urandom(8), start_time_unix_nano=start)
    made.end_time_unix_nano = start + int(seconds * 1e9)
    made.trace_id = parent.trace_id if parent else trace or os.urandom(16)
    made.parent_span_id = parent.span_id if parent else b""
    for key, value in {**(attributes or {}), **({"gen_ai.conversation.id": run} if run else {})}.items():
        field = {str: "string_value", bool: "bool_value", int: "int_value"}[type(value)]
        setattr(made.attributes.add(key=key).value, field, value)
    return made


def tool(name, arguments, result, **options):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": result if isinstance(result, str) else json.dumps(result),
    }
    return span(f"execute_tool {name}", attributes, **options)


def message(role, text, **options):
    side = "output" if role == "assistant" else "input"
    content = json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
    return span(role, {"dueprocess.message": True, f"gen_ai.{side}.messages": content}, **options)


def finish(success=True, **options):
    return span("finish", {"dueprocess.success": success}, **options)


def refund(refundable, **options):
    """The two calls of a refund, which `REFUNDS_POLICY` forbids unless the order is refundable."""
    at = options.pop("at", None) or time.time() - 1
    order = {"order_id": "A-1"}
    return [
        tool("get_order", order, order | {"refundable": refundable}, at=at, **options),
        tool("issue_refund", order, {"status": "ok"}, at=at + 0.1, **options),
    ]


def request(*spans, agent="support"):
    made = ExportTraceServiceRequest()
    resource = made.resource_spans.add()
    resource.resource.attributes.add(key="service.name").value.string_value = agent
    resource.scope_spans.add().spans.extend(spans)
    return made
