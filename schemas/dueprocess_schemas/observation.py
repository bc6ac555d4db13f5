"""What one span or log record says, in no dialect. This is the per-span path, so these are light structs."""

import hashlib
from typing import Any, Literal

import msgspec

from dueprocess_schemas.log import Event, EventKind

PartKind = EventKind | Literal["tools"]


class Part(msgspec.Struct, frozen=True, gc=False):
    """One message body, call or result. The store keeps each once per run, under its digest."""

    digest: int
    kind: PartKind
    text: str | None
    """The message or result; JSON for arguments, changes and tool definitions. None if not captured."""
    tool: str
    call_id: str


def part(kind: PartKind, text: str | None, tool: str = "", call_id: str = "") -> Part:
    """Make a Part. The hash is cryptographic so that no message can be written to pass for another."""
    content = msgspec.msgpack.encode((kind, text, tool, call_id))
    return Part(int.from_bytes(hashlib.sha256(content).digest()[:8]), kind, text, tool, call_id)


def dump_json(value: Any) -> str:
    """The one spelling of a JSON value in a Part's text."""
    return msgspec.json.encode(value).decode()


def part_of(event: Event) -> Part:
    """The body of an event. Where it equals a Part that a span brought, the store needs no second copy."""
    text = event.text
    if event.kind == "tool_call" and event.arguments is not None:
        text = dump_json(event.arguments)
    elif event.changes is not None:
        text = dump_json([change.model_dump() for change in event.changes])
    return part(event.kind, text, event.tool or "", event.call_id or "")


class Facts(msgspec.Struct, omit_defaults=True):
    """All that a span says besides its bodies. Stored as JSON, so a field keeps its name and meaning."""

    role: str = "other"


class Observation(msgspec.Struct):
    """One span or log record. `(trace_id, span_id, record)` identifies it; the first copy received wins."""

    trace_id: str
    """Lower-case hex, like `span_id` and `parent_id`."""
    span_id: str
    record: int = 0
    """0 for a span; for a log record, a 64-bit hash that tells it from the span's other records."""
    parent_id: str = ""
    conversation: str = ""
    """The conversation that it names itself, if any."""
    start: int = 0
    """Unix nanoseconds by the sender's clock, like `end`; 0 if unknown."""
    end: int = 0
    received: int = 0
    """Unix milliseconds by the stream's clock."""
    inputs: list[Part] = []
    outputs: list[Part] = []
    facts: Facts = msgspec.field(default_factory=Facts)
