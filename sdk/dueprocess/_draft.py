"""A finished span on its way out, while it can still be edited."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

from dueprocess import _attributes

Edit = Callable[[str, Any], Any]
"""Takes an attribute's name and value, and returns the value to send."""


class Draft:
    def __init__(self, span: ReadableSpan) -> None:
        self.span = span
        self.name = span.name
        self.status = span.status.description
        self.attributes: dict[str, Any] = dict(span.attributes or {})
        self.events: list[dict[str, Any]] = [dict(event.attributes or {}) for event in span.events]

    def edit(self, edit: Edit) -> None:
        """Pass all of the span's content through `edit`."""
        self.name = edit("span.name", self.name)
        self.status = self.status and edit("span.status", self.status)
        self.attributes, *self.events = (
            {key: edit(key, value) for key, value in attributes.items()}
            for attributes in (self.attributes, *self.events)
        )

    def mark_lost(self) -> None:
        """Say that content was left out, so that the run shows a gap."""
        self.attributes[_attributes.CLIPPED] = size(self.span)

    def finish(self, resource: Resource) -> ReadableSpan:
        span = self.span
        return ReadableSpan(
            name=_encodable(self.name),
            context=span.context,
            parent=span.parent,
            resource=resource,
            attributes=_encodable(self.attributes),
            events=[
                Event(_encodable(event.name), _encodable(attributes), event.timestamp)
                for event, attributes in zip(span.events, self.events, strict=True)
            ],
            kind=span.kind,
            status=Status(span.status.status_code, _encodable(self.status)),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )


def _encodable(value: Any) -> Any:
    """Protobuf refuses a whole batch for one lone surrogate or one integer beyond 64 bits."""
    match value:
        case str():
            return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case int():
            return value if value.bit_length() < 64 else str(value)
        case dict():
            return {_encodable(key): _encodable(item) for key, item in value.items()}
        case list() | tuple():
            return [_encodable(item) for item in value]
    return value


def size(span: ReadableSpan) -> int:
    """About how many characters a span holds."""
    return 200 + len(span.status.description or "") + _size([span.attributes, *(e.attributes for e in span.events)])


def _size(values: Iterable[Any]) -> int:
    total = 0
    for value in values:
        if isinstance(value, str | bytes):
            total += len(value)
        elif isinstance(value, Mapping):
            total += sum(map(len, value)) + _size(value.values())
        elif isinstance(value, Sequence):
            total += _size(value)
    return total


def structure(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that a text spells, if it is JSON."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        parsed: dict[str, Any] | list[Any] = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return parsed


def clip(value: Any, longest: int) -> Any:
    """Shorten long texts. In JSON each string is shortened by itself, so that messages keep their structure."""
    match value:
        case str() if len(value) > longest:
            if (parsed := structure(value)) is not None:
                return json.dumps(clip(parsed, longest), ensure_ascii=False)
            return f"{value[:longest]}… [clipped from {len(value)} characters]"
        case dict():
            return {key: clip(item, longest) for key, item in value.items()}
        case list() | tuple():
            return [clip(item, longest) for item in value[:longest]]
    return value
