"""OTLP traces and logs: a request in protobuf or JSON, or what the OpenTelemetry Collector's file exporter writes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dueprocess_collector.importers.files import File
from dueprocess_collector.importers.records import Importer, Record
from dueprocess_collector.otlp import Batch, Signal, decode
from dueprocess_schemas.errors import InputError

_SIGNALS: dict[str, Signal] = {
    "resourceSpans": "traces",
    "resourceLogs": "logs",
    "resourceMetrics": "traces",  # the exporter may write all signals to one file; this one has no spans
}
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_PROTOBUF = "protobuf"


def is_protobuf(file: File) -> bool:
    """A request starts with the byte of a line feed, which no control character follows in a text."""
    head = file.stream.peek(512)[:512]
    return (head.startswith(b"\n") and _BINARY.search(head) is not None) or (head[:1] < b"\x08" and head[4:5] == b"\n")


def protobuf_records(file: File) -> Iterator[Record]:
    """The one request of a file, or each of those that the file exporter wrote behind its length."""
    if file.stream.peek(1).startswith(b"\n"):
        yield Record(file, None, {_PROTOBUF: file.stream.read()})
        return
    for number, length in enumerate(iter(lambda: file.stream.read(4), b""), 1):
        body = file.stream.read(int.from_bytes(length))
        if len(body) < int.from_bytes(length):
            yield Record(file, None, None, f"request {number}", "is cut short")
        else:
            yield Record(file, None, {_PROTOBUF: body}, f"request {number}")


def _recognises(value: dict[str, Any]) -> bool:
    return isinstance(value.get(_PROTOBUF), bytes) or not value.keys().isdisjoint(_SIGNALS)


def _read(record: Record) -> Batch:
    try:
        if key := next((key for key in _SIGNALS if key in record.value), None):
            return decode(_SIGNALS[key], json.dumps(record.value).encode(), "json")
        # Protobuf does not name its type. Read as the wrong signal, nothing in it has a sound id.
        traces = decode("traces", record.value[_PROTOBUF])
        if traces.accepted:
            return traces
        logs = decode("logs", record.value[_PROTOBUF])
        return logs if logs.accepted else traces
    except InputError as error:
        raise ValueError(str(error).replace("The body is", "it is").rstrip(".")) from error


IMPORTER = Importer("OTLP traces and logs", _recognises, _read)
