"""Spans and log records written by hand, and the runs that they make."""

import itertools
import json

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from dueprocess_collector import otlp
from dueprocess_collector.assembly import assemble, group
from dueprocess_collector.observe import Observer
from tests.support.needs import shared

NOON = 1_767_268_800 * 10**9
RECEIVED = 1_900_000_000_000
_ids = itertools.count(1)


def any_value(value):
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": pairs(value)})
    if isinstance(value, list):
        return AnyValue(array_value={"values": [any_value(item) for item in value]})
    field = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}.get(type(value))
    return AnyValue(**{f"{field}_value": value}) if field else AnyValue()


def pairs(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def time(seconds):
    return NOON + round(seconds * 10**9)


def span(at, attributes=(), *, lasts=0.5, name="span", trace=1, parent=None, conversation="c", error=None, events=()):
    named = {"gen_ai.conversation.id": conversation} if conversation else {}
    return Span(
        trace_id=trace.to_bytes(16),
        span_id=(next(_ids) * 0x9E3779B97F4A7C15 % 2**64).to_bytes(8),
        parent_span_id=parent.span_id if parent else b"",
        name=name,
        start_time_unix_nano=time(at),
        end_time_unix_nano=time(at + lasts),
        attributes=pairs(named | dict(attributes)),
        status={} if error is None else {"code": 2, "message": error},
        events=[{"name": name, "attributes": pairs(details)} for name, details in events],
    )


def record(at, name, body=None, attributes=(), *, inside=None):
    return LogRecord(
        event_name=name,
        observed_time_unix_nano=time(at),
        body=any_value(body),
        attributes=pairs(dict(attributes)),
        trace_id=inside.trace_id if inside else b"",
        span_id=inside.span_id if inside else b"",
    )


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def system(content):
    return text("system", content)


def user(content):
    return text("user", content)


def said(content):
    return text("assistant", content)


def calls(*made, saying=None):
    """An assistant message. Each call is (name, arguments, id)."""
    parts = [{"type": "tool_call", "name": name, "arguments": arguments, "id": id} for name, arguments, id in made]
    return {"role": "assistant", "parts": (said(saying)["parts"] if saying else []) + parts}


def result(id, response):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": response}]}


def chat(at, history, answer, attributes=(), *, tokens=None, **options):
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    if history is not None:
        own["gen_ai.input.messages"] = json.dumps(history)
    if answer is not None:
        own["gen_ai.output.messages"] = json.dumps([answer])
    if tokens:
        own["gen_ai.usage.input_tokens"], own["gen_ai.usage.output_tokens"] = tokens
    return span(at, own | dict(attributes), **options)


def tool(at, name, arguments=None, returned=None, id=None, **options):
    own = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": id,
        "gen_ai.tool.call.arguments": None if arguments is None else json.dumps(arguments),
        "gen_ai.tool.call.result": returned,
    }
    return span(at, {key: value for key, value in own.items() if value is not None}, **options)


def message(at, content, **options):
    side = "output" if content["role"] == "assistant" else "input"
    return span(at, {"dueprocess.message": True, f"gen_ai.{side}.messages": json.dumps([content])}, lasts=0, **options)


def dialogue(messages, shown=lambda history: history):
    """A model span for each assistant message, with what `shown` makes of the messages before it."""
    return [
        chat(at, shown(messages[:at]), answer, trace=at)
        for at, answer in enumerate(messages)
        if answer["role"] == "assistant"
    ]


def request(*items, resource=(), scope="test"):
    sender = {"resource": {"attributes": pairs(dict(resource))}}
    if isinstance(items[0], LogRecord):
        return ExportLogsServiceRequest(
            resource_logs=[{**sender, "scope_logs": [{"scope": {"name": scope}, "log_records": items}]}]
        )
    return ExportTraceServiceRequest(
        resource_spans=[{**sender, "scope_spans": [{"scope": {"name": scope}, "spans": items}]}]
    )


def observe(*sent, received=RECEIVED, redact=None):
    """The observations of requests, or of spans and records sent one by one."""
    observer, observations = Observer(redact), []
    for item in sent:
        observed = observer.observe(request(item) if isinstance(item, Span | LogRecord) else item, received)
        assert not observed.failures, observed.failures[0][1]
        observations += observed.observations
    return observations


def runs_of(observations):
    assembled = {name: assemble(name, members) for name, members in group(observations).items()}
    return {name: run for name, run in assembled.items() if run}


def run_of(*sent, **options):
    (run,) = runs_of(observe(*sent, **options)).values()
    return run


def story(run):
    """A run's events, one short line each."""
    lines = []
    for event in run.events:
        if event.kind == "tool_call":
            lines.append(f"{event.tool}({json.dumps(event.arguments)})")
        elif event.kind == "tool_result":
            lines.append(f"{event.tool} {'failed' if event.is_error else 'gave'} {event.text}")
        else:
            lines.append(f"{event.kind}: {event.text}")
    return lines


def capture(name):
    """The requests of a capture in the shared corpus."""
    requests = []
    for path in sorted(shared("otlp", name).glob("[0-9]*")):
        _, signal, ending = path.name.split(".")
        requests.append(otlp.decode(signal, path.read_bytes(), "json" if ending == "json" else "protobuf").request)
    return requests
