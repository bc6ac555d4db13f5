"""A request's items, counted before it is parsed. An empty span is two bytes on the wire and hundreds in memory."""

from contextlib import suppress

from dueprocess_schemas.errors import InputError

MAX_ITEMS = 500_000
"""Spans or log records in a request. In protobuf, the resources and scopes around them count too."""

_PATH = (0x0A, 0x12)
"""The tags that lead from a request to its resources, and from those to their scopes, in traces and logs alike."""
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def check_count(items: int) -> None:
    if items > MAX_ITEMS:
        raise InputError(f"The request holds over {MAX_ITEMS:,} spans or log records. Send smaller batches.")


def check_protobuf(body: bytes) -> None:
    """Raise InputError if a request has too many items. What else is wrong with it is for the parser to say."""
    if len(body) > 2 * MAX_ITEMS:
        with suppress(IndexError):
            _count(body, 0, len(body), _PATH, 0)


def _count(body: bytes, at: int, end: int, path: tuple[int, ...], items: int) -> int:
    while at < end:
        items += 1
        check_count(items)
        tag, at = _varint(body, at)
        if tag & 7 == _DELIMITED:
            size, at = _varint(body, at)
            if path and tag == path[0]:
                items = _count(body, at, at + size, path[1:], items)
            at += size
        elif tag & 7 == _VARINT:
            _, at = _varint(body, at)
        else:
            at += _FIXED_SIZES.get(tag & 7, 0)
    return items


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (body[at] & 0x7F) << shift
        at += 1
        if body[at - 1] < 0x80:
            break
    return value, at
