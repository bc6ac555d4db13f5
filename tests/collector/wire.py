"""Small OTLP requests, as protobuf and as JSON."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

TRACE = "5b8efff798038103d269b633813fc60c"


def span(number=1, result="ok", **fields):
    attributes = [{"key": "gen_ai.tool.call.result", "value": {"string_value": result}}]
    defaults = {"trace_id": bytes.fromhex(TRACE), "span_id": number.to_bytes(8), "attributes": attributes}
    return Span(**{"name": "execute_tool look_up", **defaults, **fields})


def protobuf(*spans, service="shop"):
    resource = {"attributes": [{"key": "service.name", "value": {"string_value": service}}]}
    scopes = [{"scope": {"name": "tests"}, "spans": spans}]
    return ExportTraceServiceRequest(resource_spans=[{"resource": resource, "scope_spans": scopes}]).SerializeToString()


def json_span(number=1, **fields):
    return {"traceId": TRACE, "spanId": f"{number:016x}", "name": "execute_tool look_up", **fields}


def as_json(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def spans_in(*requests):
    """The spans of requests, serialised or not."""
    parsed = [ExportTraceServiceRequest.FromString(each) if isinstance(each, bytes) else each for each in requests]
    return [s for each in parsed for r in each.resource_spans for scope in r.scope_spans for s in scope.spans]


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}
