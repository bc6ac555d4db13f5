"""CEL's operators and functions, over the values on which Python is sure to agree. Any others raise `Uncommon`."""

import operator
from collections.abc import Callable
from typing import Any

from dueprocess_judges.rulebook.grammar import Uncommon
from dueprocess_judges.rulebook.patterns import regex

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LARGEST = 2**63 - 1
_EXACT = 2**53
"""Below this, an int is the same number as a double."""
_TEXT, _INT = {str}, {int}


def _equal(left: Any, right: Any) -> bool:
    """Python takes 1 for true, and CEL takes a large int for the nearest double."""
    if type(left) is str or (_is_number(left) and _is_number(right)) or _are_texts(left):
        return bool(left == right)
    raise Uncommon


def _unequal(left: Any, right: Any) -> bool:
    return not _equal(left, right)


def _is_number(value: Any) -> bool:
    return (type(value) is int or type(value) is float) and -_EXACT < value < _EXACT


def _are_texts(items: Any) -> bool:
    return type(items) is list and _TEXT.issuperset(map(type, items))


def _within(item: Any, items: Any) -> bool:
    if type(item) is str and type(items) in (list, dict):
        return item in items
    raise Uncommon


def _add(left: Any, right: Any) -> Any:
    if type(left) is type(right) and type(left) in (str, list):
        return left + right
    return _add_ints(left, right)


def _of_ints(apply: Callable[[int, int], Any]) -> Callable[[Any, Any], Any]:
    def operation(left: Any, right: Any) -> Any:
        if type(left) is int and type(right) is int and abs(result := apply(left, right)) <= _LARGEST:
            return result
        raise Uncommon

    return operation


def _of_numbers(compare: Callable[[float, float], bool]) -> Callable[[Any, Any], bool]:
    def operation(left: Any, right: Any) -> bool:
        if _is_number(left) and _is_number(right):
            return compare(left, right)
        raise Uncommon

    return operation


def _of_texts(apply: Callable[[str, str], bool]) -> Callable[[Any, Any], bool]:
    def operation(left: Any, right: Any) -> bool:
        if type(left) is str and type(right) is str:
            return apply(left, right)
        raise Uncommon

    return operation


def _entry(entries: Any, key: Any) -> Any:
    if type(entries) is dict and type(key) is str and key in entries:
        return entries[key]
    raise Uncommon


def entry_or(entries: Any, key: Any, default: Any) -> Any:
    """`entries[?key].orValue(default)`."""
    if type(entries) is dict and type(key) is str:
        return entries.get(key, default)
    raise Uncommon


def replaced(text: Any, old: Any, new: Any) -> str:
    if type(text) is str and type(old) is str and type(new) is str and old:
        return text.replace(old, new)
    raise Uncommon


def _sum(numbers: Any) -> int:
    if type(numbers) is list and _INT.issuperset(map(type, numbers)) and abs(total := sum(numbers)) <= _LARGEST:
        return int(total)
    raise Uncommon


def _not(value: Any) -> bool:
    if type(value) is bool:
        return not value
    raise Uncommon


def _size(value: Any) -> int:
    if type(value) in (list, dict, str):
        return len(value)
    raise Uncommon


def _sorted(items: Any) -> list[str]:
    if _are_texts(items):
        return sorted(items)
    raise Uncommon


def _distinct(items: Any) -> list[str]:
    if _are_texts(items):
        return list(dict.fromkeys(items))
    raise Uncommon


def _lower_ascii(text: Any) -> str:
    if type(text) is str:
        return text.encode().lower().decode()
    raise Uncommon


def matcher(pattern: str) -> Callable[[Any], bool]:
    """`matches` with a constant pattern, which CEL would compile each time."""
    search = regex(pattern, groups=False).search

    def matches(text: Any) -> bool:
        if type(text) is str:
            return search(text.encode()) is not None
        raise Uncommon

    return matches


_add_ints = _of_ints(operator.add)

MATH = {".greatest()": _of_ints(max), ".least()": _of_ints(min)}
UNARY: dict[str, Callable[[Any], Any]] = {
    "!": _not,
    "sum()": _sum,
    "size()": _size,
    ".size()": _size,
    ".sort()": _sorted,
    ".distinct()": _distinct,
    ".lowerAscii()": _lower_ascii,
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "==": _equal,
    "!=": _unequal,
    "in": _within,
    "[]": _entry,
    "+": _add,
    "-": _of_ints(operator.sub),
    "*": _of_ints(operator.mul),
    **{sign: _of_numbers(compare) for sign, compare in ORDERINGS.items()},
    ".contains()": _of_texts(operator.contains),
    ".startsWith()": _of_texts(str.startswith),
    ".endsWith()": _of_texts(str.endswith),
}
