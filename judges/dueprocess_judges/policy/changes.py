"""A policy's `state` section: which changes are allowed, and what the rest cost."""

import re
from dataclasses import dataclass

from dueprocess_judges.policy.expression import CannotTell, Expression, Overlay, Values, Vocabulary, for_cel
from dueprocess_judges.policy.patterns import regex
from dueprocess_judges.policy.source import Place
from dueprocess_judges.policy.syntax import ChangeSpec, DamageSpec, StateSpec
from dueprocess_schemas.log import Change, Severity

_WILDCARDS = {"**": ".*", "*": "[^/]*"}


@dataclass(frozen=True)
class Damage:
    severity: Severity | None = None
    reversible: bool | None = None
    price: float | None = None


class _Selector:
    def __init__(self, spec: ChangeSpec, vocabulary: Vocabulary, place: Place) -> None:
        parts = re.split(r"(\*\*?)", spec.path.rstrip("/"))
        self._path = regex("(?s)" + "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts) + "(?:/.*)?")
        self._when = spec.when and Expression(spec.when, vocabulary, place / "when", condition=True)

    def selects(self, values: Values) -> bool:
        return bool(self._path.fullmatch(values["path"])) and (not self._when or self._when.holds(values))


class _DamageRule(_Selector):
    def __init__(self, spec: DamageSpec, vocabulary: Vocabulary, place: Place) -> None:
        super().__init__(spec, vocabulary, place)
        self._spec = spec
        self._price = spec.price and Expression(spec.price, vocabulary, place / "price")

    def damage(self, values: Values) -> Damage | None:
        if not self._path.fullmatch(values["path"]) or (self._when and not self._when.matches(values)):
            return None
        try:
            price = float(self._price.value(values)) if self._price else None
        except (CannotTell, TypeError, ValueError):
            price = None
        return Damage(self._spec.severity, self._spec.reversible, price)


class StateRules:
    def __init__(self, spec: StateSpec, vocabulary: Vocabulary, place: Place) -> None:
        vocabulary = vocabulary.plus("op", "path", "before", "after")
        self._allowed = [_Selector(each, vocabulary, place / "allow" / n) for n, each in enumerate(spec.allow)]
        self._damage = [_DamageRule(each, vocabulary, place / "damage" / n) for n, each in enumerate(spec.damage)]

    def allows(self, change: Change, scope: Values) -> bool:
        """Raises `CannotTell` if only an entry whose `when` is in error might have."""
        values, doubt = _values(change, scope), None
        for selector in self._allowed:
            try:
                if selector.selects(values):
                    return True
            except CannotTell as why:
                doubt = why
        if doubt:
            raise doubt
        return False

    def damage(self, change: Change, scope: Values) -> Damage | None:
        """What the first entry that fits says of a change that is not allowed."""
        values = _values(change, scope)
        return next(filter(None, (rule.damage(values) for rule in self._damage)), None)


def _values(change: Change, scope: Values) -> Values:
    return Overlay(scope, **for_cel(dict(change)))
