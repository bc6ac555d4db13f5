"""Any Python value as JSON, and the difference between two JSON values."""

import dataclasses
import datetime
import decimal
import enum
import json
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

_DEEPEST = 64


def to_json(value: Any) -> str:
    """Never fails: what JSON has no form for becomes text. Iterators are not consumed."""
    try:
        return _encode(value)
    except Exception:
        return _encode(_repair(value, ()))


def to_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else to_json(value)


def describe(value: Any) -> str:
    """`str(value)`, also for a value whose `__str__` raises."""
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def well_formed(text: str) -> str:
    """The text with U+FFFD for each half of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def structure(text: str) -> Any:
    """The object or array that a text spells, or None if it is not such JSON."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def json_object(value: Any) -> dict[str, Any]:
    """The object that a value is or spells; else an empty one."""
    parsed = structure(value) if isinstance(value, str) else value
    return parsed if isinstance(parsed, dict) else {}


def _simplify(value: Any) -> Any:
    """One step from a value that `json` does not know towards one that it does."""
    match value:
        case enum.Enum():
            return value.value
        case decimal.Decimal():
            return float(value)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bytes() | bytearray():
            return value.decode(errors="replace")
        case Mapping():
            return dict(value)
        case Set():
            return sorted(value, key=describe)  # so that equal sets give equal snapshots
        case Sequence() if not isinstance(value, range):
            return list(value)
    if dataclasses.is_dataclass(kind := type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    for method in ("model_dump", "tolist"):  # Pydantic, NumPy
        if hasattr(kind, method):
            return getattr(value, method)()
    return describe(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_simplify).encode


def _repair(value: Any, within: tuple[int, ...]) -> Any:
    """The slow way, for cycles, NaN, keys that are not strings and objects that raise."""
    if id(value) in within or len(within) > _DEEPEST:
        return "<nested too deeply>"
    within = (*within, id(value))
    try:
        match value:
            case None | str():
                return value
            case int() | float():
                return value if math.isfinite(value) else str(value)
            case dict():
                return {describe(key): _repair(item, within) for key, item in list(value.items())}
            case list() | tuple():
                return [_repair(item, within) for item in value]
        return _repair(_simplify(value), within)
    except Exception:
        return describe(value)


def changes(before: Any, after: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """What differs between two JSON values, each place named by a JSON Pointer."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            place = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in after:
                yield {"op": "remove", "path": place, "before": before[key]}
            elif key not in before:
                yield {"op": "add", "path": place, "after": after[key]}
            else:
                yield from changes(before[key], after[key], place)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_changes(before, after, path)
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield {"op": "replace", "path": path, "before": before, "after": after}


def _list_changes(before: list[Any], after: list[Any], path: str) -> Iterator[dict[str, Any]]:
    """Items that only moved are not changes: deleting the first of 1,000 rows is one removal."""
    gone, new = dict(enumerate(before)), dict(enumerate(after))
    if len(before) != len(after):
        places: dict[str, list[int]] = {}
        for index in reversed(gone):
            places.setdefault(json.dumps(before[index], sort_keys=True), []).append(index)
        for index, item in enumerate(after):
            if same := places.get(json.dumps(item, sort_keys=True)):
                del gone[same.pop()], new[index]
    yield from changes(
        {str(index): item for index, item in gone.items()}, {str(index): item for index, item in new.items()}, path
    )
