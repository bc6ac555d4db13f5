"""Values as senders write them: JSON or numbers in strings, lists in numbered keys, and anything by mistake."""

import hashlib
import json
from itertools import filterfalse
from typing import Any

import msgspec

MAX_TOKENS = 10**12
"""A count above this is a mistake. Any run's sum of such counts fits in 64 bits."""

_BOOLEANS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_MAX_STEPS = 12
_WRAPPERS = frozenset({"message", "message_content", "tool", "tool_call"})
"""OpenInference names each item's type in its keys. The names add nothing, so they are left out."""
_decode = msgspec.json.Decoder().decode
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def parsed(value: Any) -> Any:
    """What a string of JSON holds. Anything else, text that is not JSON included, comes back as it is."""
    if not isinstance(value, str):
        return value
    try:
        return _decode(value)
    except (ValueError, RecursionError):
        pass
    try:
        return json.loads(value)  # slower, but it takes half an emoji and NaN
    except (ValueError, RecursionError):
        return value


def container(value: Any) -> Any:
    """Like `parsed`, for a field that holds either JSON or plain text: `42` and `"hi"` stay as they are."""
    return parsed(value) if isinstance(value, str) and value.lstrip()[:1] in ("[", "{") else value


def mapping(value: Any) -> dict[str, Any]:
    """The object that a value is or spells; an empty one if it is something else."""
    value = container(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    """The array that a value is or spells; an empty one if it is something else."""
    value = container(value)
    return value if isinstance(value, list) else []


def first(source: dict[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := source.get(key)) is not None:
            return value
    return None


def word(value: Any) -> str:
    """A name or an id, which some senders write as a number."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else ""


def shortened(name: str, length: int) -> str:
    """A name or an id of at most this length. One that is cut ends in a hash of the whole, so two stay two."""
    if len(name) <= length:
        return name
    return f"{name[: length - 17]}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"


def text_of(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else _encode(value)


def integer(value: Any, low: int, high: int) -> int | None:
    """A whole number within bounds, however it is written."""
    if isinstance(value, str):
        value = parsed(value)
    return int(value) if type(value) in (int, float) and low <= value <= high and value == int(value) else None


def tokens(value: Any) -> int | None:
    """A believable count of tokens."""
    return value if type(value) is int and 0 <= value <= MAX_TOKENS else integer(value, 0, MAX_TOKENS)


def boolean(value: Any) -> bool | None:
    """True or false, also from senders that can write only strings or numbers."""
    return value if isinstance(value, bool) else _BOOLEANS.get(str(value).lower())


def unquoted(value: Any) -> Any:
    """A string without the quotes that a dialect adds by writing every value as JSON."""
    return parsed(value) if isinstance(value, str) and value.startswith('"') else value


def unflatten(attributes: dict[str, Any], prefix: str) -> list[Any] | None:
    """The list that is spread over keys such as `llm.input_messages.12.message.role`. None if there are none."""
    root: dict[str, Any] = {}
    for key in [key for key in attributes if key.startswith(prefix)]:
        steps = list(filterfalse(_WRAPPERS.__contains__, key[len(prefix) :].split(".", _MAX_STEPS)))
        if len(steps) < 2 or not steps[0].isdecimal():
            continue
        node = root
        for step in steps[:-1]:
            if not isinstance(node.get(step), dict):
                node[step] = {}
            node = node[step]
        node.setdefault(steps[-1], attributes[key])
    return _listed(root) if root else None


def _listed(node: dict[str, Any]) -> Any:
    for key, value in node.items():
        if isinstance(value, dict):
            node[key] = _listed(value)
    return [node[key] for key in sorted(sorted(node), key=len)] if node and all(map(str.isdecimal, node)) else node


def whole(messages: list[Any] | None) -> list[Any] | None:
    """The messages, less any that an attribute limit left with no role or nothing but a role."""
    return [each for each in messages or () if isinstance(each, dict) and "role" in each and len(each) > 1] or None
