"""`let`: a name for an expression, or for what a look-up finds among the earlier calls."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter

from dueprocess_judges.case import Call
from dueprocess_judges.rulebook.entities import Entity
from dueprocess_judges.rulebook.expression import CannotTell, Expression, Overlay, Values, Vocabulary
from dueprocess_judges.rulebook.patterns import globs
from dueprocess_judges.rulebook.scope import Bound, CallValues, Ground, Log, NotFound, Scope, hashable
from dueprocess_judges.rulebook.source import Place, unknown
from dueprocess_judges.rulebook.syntax import LetSpec, Missing

_CANDIDATE = {"result", "call"}
_EQUALITY = re.compile(r"([A-Za-z_][\w.]*)\s*==\s*([A-Za-z_][\w.]*)")


class Let:
    """One named value."""

    def __init__(
        self, spec: LetSpec, vocabulary: Vocabulary, entities: Mapping[str, Entity], place: Place, missing: Missing
    ) -> None:
        self._missing = spec.missing or missing
        self._each = spec.each and Expression(spec.each, vocabulary, place / "each")
        vocabulary = vocabulary.plus("item") if spec.each else vocabulary
        self._default = spec.default and Expression(spec.default, vocabulary, place / "default")
        self._finder: _Value | _EntityLookup | _CallLookup
        if spec.value is not None:
            self._finder = _Value(Expression(spec.value, vocabulary, place / "value"), spec.missing or self._default)
        elif spec.entity is not None:
            if spec.entity not in entities:
                raise (place / "entity").error(unknown("entity", spec.entity, entities))
            key = Expression(spec.key or "", vocabulary, place / "key")
            self._finder = _EntityLookup(spec.entity, entities[spec.entity], key)
        else:
            self._finder = _CallLookup(spec, vocabulary, place, self._missing)

    def bind(self, scope: Scope) -> Bound:
        if not self._each:
            return self._finder.find(scope, scope) or self._otherwise(scope, scope)
        items = self._each.value(scope)
        if not isinstance(items, list):
            raise CannotTell(f"`{self._each.source}` is not a list")
        overlays = [Overlay(scope, item=item) for item in items]
        found = [self._finder.find(scope, values) or self._otherwise(scope, values) for values in overlays]
        events = [event for one in found for event in one.events]
        return Bound([one.value for one in found], events, max((one.ground for one in found), default=Ground.SHOWN))

    def _otherwise(self, scope: Scope, values: Values) -> Bound:
        if self._default:
            return Bound(self._default.value(values), ground=Ground.ASSUMED)
        raise NotFound(f"the log shows no {self._finder.sought}", self._missing, list(scope.events))


class _Value:
    def __init__(self, expression: Expression, may_be_missing: object) -> None:
        self._expression, self._may_be_missing = expression, bool(may_be_missing)
        self.sought = f"`{expression.source}`"

    def find(self, scope: Scope, values: Values) -> Bound | None:
        try:
            return Bound(self._expression.value(values))
        except CannotTell:
            if self._may_be_missing:
                return None
            raise


class _EntityLookup:
    def __init__(self, name: str, entity: Entity, key: Expression) -> None:
        self._entity, self._key = entity, key
        self.sought = f"earlier reading of that {name}"

    def find(self, scope: Scope, values: Values) -> Bound | None:
        return self._entity.state(scope.log, self._key.value(values), scope.index)


class _CallLookup:
    """Results count from when they came back, and calls from when they were made."""

    def __init__(self, spec: LetSpec, vocabulary: Vocabulary, place: Place, missing: Missing) -> None:
        tools = getattr(spec, spec.source)
        self._covers, self._first, self._last = globs(tools), spec.first, spec.last
        self._gives = "result" if spec.source.startswith("result") else "call"
        self._time = attrgetter("call.index" if self._gives == "call" else "call.result_index")
        self._all = spec.source in ("results_of", "calls_of")
        self._may_be_empty = missing == "unknown" and spec.missing is None
        self.sought = f"earlier {self._gives} of {' or '.join(tools)}" + (" that fits" if spec.where else "")
        vocabulary = vocabulary.plus(*_CANDIDATE)
        self._where = spec.where and Expression(spec.where, vocabulary, place / "where", condition=True)
        self._outer = [name for name in self._where.names if name not in _CANDIDATE] if self._where else []
        # The usual `result.id == args.id` becomes an index, which keeps a long run's cost linear.
        self._join: list[Expression] = []
        if equality := _EQUALITY.fullmatch((spec.where or "").strip()):
            sides = [Expression(side, vocabulary, place) for side in equality.groups()]
            sides.sort(key=lambda side: _CANDIDATE.isdisjoint(side.names))
            if [_CANDIDATE.isdisjoint(side.names) for side in sides] == [False, True]:
                self._join = sides

    def find(self, scope: Scope, values: Values) -> Bound | None:
        # Read first: that a name cannot be told is no reason to say that nothing matched.
        outer = {name: values[name] for name in self._outer} if self._outer else {}
        candidates = self._candidates(scope.log, outer)
        positions = range(bisect_left(candidates, scope.index, key=self._time))
        found = []
        for position in positions if self._first else reversed(positions):
            call = candidates[position]
            if self._where and not self._join:
                scope.log.case.tick()
                if not self._where.matches(Overlay(call, **outer)):
                    continue
            if not self._all:
                return Bound(call[self._gives], [self._time(call)])
            found.append(call)
            if len(found) == self._last:
                break
        if not found:
            return Bound([], ground=Ground.ASSUMED) if self._all and self._may_be_empty else None
        found.reverse()
        return Bound([call[self._gives] for call in found], list(map(self._time, found)))

    def _candidates(self, log: Log, outer: Values) -> Sequence[CallValues]:
        index = log.table(self._index)
        try:
            return index.get(hashable(self._join[1].value(outer)) if self._join else None, [])
        except CannotTell:
            return []

    def _index(self, log: Log) -> dict[Hashable, list[CallValues]]:
        covered = [each for each in log.calls.values() if self._covers(each.call.tool) and self._binds(each.call)]
        covered.sort(key=self._time)
        if not self._join:
            return {None: covered}
        index = defaultdict(list)
        for call in covered:
            try:
                index[hashable(self._join[0].value(call))].append(call)
            except CannotTell:
                continue
        return index

    def _binds(self, call: Call) -> bool:
        return call.ok is not False and (self._gives == "call" or call.result_text is not None)
