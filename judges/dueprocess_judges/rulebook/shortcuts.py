"""Everyday CEL over everyday values, worked out in Python at a fraction of the cost of handing them to CEL.

A shortcut gives what CEL would, or raises `Uncommon`. It never reports an error: CEL does, in its own words.
"""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Any

from dueprocess_judges.rulebook.environment import in_zone
from dueprocess_judges.rulebook.grammar import Node, Uncommon, tree
from dueprocess_judges.rulebook.operations import BINARY, MATH, ORDERINGS, UNARY, entry_or, matcher, replaced

Shortcut = Callable[[dict[str, Any]], Any]
"""Takes the variables, to which it may add."""

_STEPS = "#steps"
_MOST_STEPS = 2000
"""Of all the loops of one evaluation. CEL has a limit of its own, well above this."""
_DURATION = re.compile(r"([0-9]{1,5})([hms])")
_UNITS = {"h": "hours", "m": "minutes", "s": "seconds"}
_TYPES = {"list": list, "map": dict, "string": str}
_YEARS = range(1970, 2200)


def shortcut(source: str, names: frozenset[str], zone: tzinfo) -> Shortcut | None:
    """For an expression that reads these variables, if it has only everyday parts."""
    try:
        return _Builder({name: name for name in names}, zone).value(tree(source))
    except (Uncommon, RecursionError, ValueError):
        return None


class _Builder:
    def __init__(self, keys: dict[str, str], zone: tzinfo) -> None:
        self._keys, self._zone = keys, zone
        """Where each name in reach is kept among the variables."""
        self._types = _TYPES.keys() - keys.keys()

    def value(self, node: Node) -> Shortcut:
        """Of a node that gives JSON. Times are known only within a comparison."""
        if node.kind in ORDERINGS:
            with suppress(Uncommon):
                return _applied(ORDERINGS[node.kind], *self._like_times(node))
        match node:
            case ("constant", _, constant):
                return lambda _: constant
            case ("name", _, name) if name in self._keys and name != "now":
                return _variable(self._keys[name])
            case ("field", [("name", _, name)], field) if name in self._keys:
                return _field_of_variable(self._keys[name], field)
            case ("field", [holder], field):
                return _applied(BINARY["[]"], self.value(holder), lambda _: field)
            case ("has()", [("field", [holder], field)], _):
                return _has(self.value(holder), field)
            case ("list", items, _):
                return self._all(items)
            case ("map", items, keys):
                return _applied_to_one(lambda values: dict(zip(keys, values, strict=True)), self._all(items))
            case ("==" | "!=", [("type()", [operand], _), ("name", _, name)], _) if name in self._types:
                wanted, is_wanted = _TYPES[name], node.kind == "=="
                return _applied_to_one(lambda value: (type(value) is wanted) is is_wanted, self.value(operand))
            case (kind, [("name", _, "math"), left, right], _) if kind in MATH and "math" not in self._keys:
                return _applied(MATH[kind], self.value(left), self.value(right))
            case (".orValue()", [("[?]", [entries, key], _), default], _):
                return _applied_to_one(lambda values: entry_or(*values), self._all([entries, key, default]))
            case (".replace()", [_, _, _] as operands, _):
                return _applied_to_one(lambda values: replaced(*values), self._all(operands))
            case ("&&" | "||", [left, right], _):
                return _either(self.value(left), self.value(right), decisive=node.kind == "||")
            case ("?", [condition, chosen, other], _):
                return _choice(self.value(condition), self.value(chosen), self.value(other))
            case (".map()" | ".filter()" | ".exists()" | ".all()", [items, ("name", _, name), body], _):
                slot = f"{self._keys.get(name, name)}'"
                inner = _Builder(self._keys | {name: slot}, self._zone)
                return _loop(node.kind, self.value(items), slot, inner.value(body))
            case (".matches()", [text, ("constant", _, str(pattern))], _):
                return _applied_to_one(matcher(pattern), self.value(text))
            case (kind, [operand], _) if kind in UNARY:
                return _applied_to_one(UNARY[kind], self.value(operand))
            case (kind, [left, right], _) if kind in BINARY:
                return _applied(BINARY[kind], self.value(left), self.value(right))
        raise Uncommon

    def _all(self, nodes: Sequence[Node]) -> Shortcut:
        items = [self.value(node) for node in nodes]
        return lambda variables: [item(variables) for item in items]

    def _like_times(self, node: Node) -> tuple[Shortcut, Shortcut]:
        """The two sides of a comparison of instants, or of durations."""
        left, right = node.parts
        with suppress(Uncommon):
            return self._instant(left), self._instant(right)
        return self._duration(left), self._duration(right)

    def _instant(self, node: Node) -> Shortcut:
        match node:
            case ("name", _, "now") if self._keys.get("now") == "now":
                return _applied_to_one(_ordinary, _variable("now"))
            case ("time()", [text], _):
                return _applied_to_one(self._time, self.value(text))
            case ("+", [instant, ("duration()", _, _) as duration], _):
                return _applied(operator.add, self._instant(instant), self._duration(duration))
        raise Uncommon

    def _duration(self, node: Node) -> Shortcut:
        match node:
            case ("duration()", [("constant", _, str(text))], _) if found := _DURATION.fullmatch(text):
                duration = timedelta(**{_UNITS[found[2]]: int(found[1])})
                return lambda _: duration
            case ("-", [later, earlier], _):
                return _applied(operator.sub, self._instant(later), self._instant(earlier))
        raise Uncommon

    def _time(self, text: Any) -> datetime:
        try:
            return _ordinary(in_zone(datetime.fromisoformat(text), self._zone))
        except (TypeError, ValueError, OverflowError):
            raise Uncommon from None


def _ordinary(time: datetime) -> datetime:
    if time.year in _YEARS:
        return time
    raise Uncommon


def _variable(key: str) -> Shortcut:
    def value(variables: dict[str, Any]) -> Any:
        if key in variables:
            return variables[key]
        raise Uncommon

    return value


def _field_of_variable(key: str, field: str) -> Shortcut:
    def value(variables: dict[str, Any]) -> Any:
        holder = variables.get(key)
        if type(holder) is dict and field in holder:
            return holder[field]
        raise Uncommon

    return value


def _has(holder: Shortcut, field: str) -> Shortcut:
    def value(variables: dict[str, Any]) -> bool:
        if type(fields := holder(variables)) is dict:
            return field in fields
        raise Uncommon

    return value


def _applied_to_one(operation: Callable[[Any], Any], operand: Shortcut) -> Shortcut:
    return lambda variables: operation(operand(variables))


def _applied(operation: Callable[[Any, Any], Any], left: Shortcut, right: Shortcut) -> Shortcut:
    return lambda variables: operation(left(variables), right(variables))


def _either(left: Shortcut, right: Shortcut, *, decisive: bool) -> Shortcut:
    def value(variables: dict[str, Any]) -> Any:
        first = left(variables)
        if first is decisive:
            return decisive
        if type(first) is bool and type(second := right(variables)) is bool:
            return second
        raise Uncommon

    return value


def _choice(condition: Shortcut, chosen: Shortcut, other: Shortcut) -> Shortcut:
    def value(variables: dict[str, Any]) -> Any:
        if type(holds := condition(variables)) is bool:
            return chosen(variables) if holds else other(variables)
        raise Uncommon

    return value


def _loop(macro: str, source: Shortcut, key: str, body: Shortcut) -> Shortcut:
    """Over a list's items, or a map's keys, which CEL takes in no set order."""
    maps, filters, decisive = macro == ".map()", macro == ".filter()", macro == ".exists()"

    def value(variables: dict[str, Any]) -> Any:
        if type(items := source(variables)) not in (list, dict):
            raise Uncommon
        variables[_STEPS] = steps = variables.get(_STEPS, 0) + len(items) + 1
        if steps > _MOST_STEPS:
            raise Uncommon
        kept = []
        for item in items:
            variables[key] = item
            result = body(variables)
            if maps:
                kept.append(result)
            elif type(result) is not bool:
                raise Uncommon
            elif filters:
                if result:
                    kept.append(item)
            elif result is decisive:
                return decisive
        return kept if maps or filters else not decisive

    return value
