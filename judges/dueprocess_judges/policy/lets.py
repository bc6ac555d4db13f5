"""`let`: a name for an expression, or for what a look-up finds among the earlier calls."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

import msgspec

from dueprocess_judges.calls.call import Call
from dueprocess_judges.calls.effects import runs_commands
from dueprocess_judges.policy.entities import Entity
from dueprocess_judges.policy.expression import CannotTell, Expression, Overlay, Values, Vocabulary, masked
from dueprocess_judges.policy.folds import folded, outermost
from dueprocess_judges.policy.patterns import globs
from dueprocess_judges.policy.scope import MOST_CITED, YET_TO_RUN, Basis, Bound, Log, NotFound, Prefix, Scope, hashable
from dueprocess_judges.policy.source import Place, unknown
from dueprocess_judges.policy.syntax import LetSpec, Missing

_CANDIDATE = {"result", "call"}
_COMPARISON = re.compile(r"([A-Za-z_][\w.]*)\s*(==|>|\bin\b)\s*([A-Za-z_][\w.]*)")


class Let:
    """One named value."""

    def __init__(
        self,
        spec: LetSpec,
        vocabulary: Vocabulary,
        entities: Mapping[str, Entity],
        lists: Collection[str],
        place: Place,
        missing: Missing,
        fields: set[str],
    ) -> None:
        self.grows = bool((spec.results_of or spec.calls_of) and not (spec.last or spec.each))
        """Whether it is a list that grows with the run."""
        self._missing = spec.missing or missing
        self._each = spec.each and Expression(spec.each, vocabulary, place / "each")
        vocabulary = vocabulary.plus("item") if spec.each else vocabulary
        self._default = spec.default and Expression(spec.default, vocabulary, place / "default")
        self._find: Callable[[Scope, Values], Bound | None]
        if spec.value is not None:
            value = folded(spec.value, vocabulary, place / "value", lists)
            self._find, self._sought = partial(_value, value, bool(spec.missing or spec.default)), f"`{value.source}`"
        elif spec.entity is not None:
            if spec.entity not in entities:
                raise (place / "entity").error(unknown("entity", spec.entity, entities))
            entity, key = entities[spec.entity], Expression(spec.key or "", vocabulary, place / "key")
            self._find = lambda scope, values: entity.state(scope.log, key.value(values), scope.index)
            self._sought = f"earlier reading of that {spec.entity}"
        else:
            lookup = _CallLookup(spec, vocabulary, place, self._missing, fields)
            self._find, self._sought = lookup.find, lookup.sought

    def bind(self, scope: Scope) -> Bound:
        if not self._each:
            return self._find(scope, scope) or self._otherwise(scope, scope)
        items = self._each.value(scope)
        if not isinstance(items, list):
            raise CannotTell(f"`{self._each.source}` is not a list")
        overlays = [Overlay(scope, item=item) for item in items]
        found = [self._find(scope, values) or self._otherwise(scope, values) for values in overlays]
        events = [event for one in found for event in one.events]
        each = [one.value.copy() if type(one.value) is Prefix else one.value for one in found]
        return Bound(each, events, max((one.basis for one in found), default=Basis.SHOWN))

    def _otherwise(self, scope: Scope, values: Values) -> Bound:
        try:
            if self._default:
                return Bound(self._default.value(values), basis=Basis.ASSUMED)
        except NotFound as nothing:
            # Before a call, a default that reads its result must not let the rule pass: the look-up is needed.
            if str(nothing) != YET_TO_RUN:
                raise
        raise NotFound(f"the log shows no {self._sought}", self._missing, list(scope.events))


def _value(expression: Expression, may_be_missing: bool, _: Scope, values: Values) -> Bound | None:
    try:
        return Bound(expression.value(values))
    except CannotTell:
        if may_be_missing:
            return None
        raise


class _Search(msgspec.Struct):
    """The candidates before `stop` that fit a `where`: as many as the look-up takes."""

    stop: int = 0
    found: list[Call] = []


class _CallLookup:
    """Results count from when they came back, and calls from when they were made, unless the rule rests on the answer.

    A failed call does not count, unless the policy reads the field that shows the failure, and so judges that itself.
    """

    def __init__(self, spec: LetSpec, vocabulary: Vocabulary, place: Place, missing: Missing, fields: set[str]) -> None:
        tools = getattr(spec, spec.source)
        self._covers, self._first, self._by = globs(tools), spec.first, spec.by
        self._gives = "result" if spec.source.startswith("result") else "call"
        self._event = attrgetter("index" if self._gives == "call" else "result_index")
        self._fields = fields.union(*(fields_read(name, spec.where or "") for name in _CANDIDATE))
        self._reads_result = "result" in self._fields or bool(fields_read("result", spec.where or ""))
        self._is_required = missing == "violation"
        self._all = spec.source in ("results_of", "calls_of")
        self._most = spec.last if self._all else 1
        self._may_be_empty = self._all and missing == "unknown" and spec.missing is None
        self.sought = f"earlier {self._gives} of {' or '.join(tools)}" + (" that fits" if spec.where else "")
        vocabulary = vocabulary.plus(*_CANDIDATE)
        self._where = spec.where and Expression(spec.where, vocabulary, place / "where", condition=True)
        self._outer = [name for name in self._where.names if name not in _CANDIDATE] if self._where else []
        # To keep a long run's cost linear, `result.id == args.id` and `item in result.ids` become an index, and
        # `call.index > other.index` a place to stop.
        self._join: tuple[Expression, str, Expression] | None = None
        self._after: Expression | None = None
        terms = _terms(spec.where or "")
        for comparison in filter(None, map(_COMPARISON.fullmatch, terms)):
            left, sign, right = comparison.groups()
            if sign == "in" or (sign == "==" and not _is_own(left)):
                left, right = right, left
            if not _is_own(left) or _is_own(right):
                continue
            own, other = Expression(left, vocabulary, place), Expression(right, vocabulary, place)
            if sign != ">" and not self._join:
                self._join, self._where = (own, sign, other), self._where if len(terms) > 1 else None
            elif (left, sign, self._gives) == ("call.index", ">", "call"):
                self._after = other

    def find(self, scope: Scope, values: Values) -> Bound | None:
        # Read first: that a name cannot be told is no reason to say that nothing matched.
        outer = {name: values[name] for name in self._outer} if self._outer else {}
        found = self._candidates(scope.log, outer)
        stop = bisect_left(found, scope.index, key=self._time)
        if self._where and stop:
            found = self._search(self._where, scope.log, found, stop, outer)
            stop = bisect_left(found, scope.index, key=self._time)
        if not stop:
            return Bound(Prefix((), 0), basis=Basis.ASSUMED) if self._may_be_empty else None
        if not self._all:
            call = found[0 if self._first else stop - 1]
            if self._is_required and not self._fields and call.inconclusive:
                raise CannotTell(f"the result of {call.tool} does not show that it passed; give it `succeeded_when`")
            return Bound(scope.log.value(call, self._gives), [self._event(call)])
        if self._most:
            found = found[max(0, stop - self._most) : stop]
            stop = len(found)
        show = partial(scope.log.value, name=self._gives)
        return Bound(Prefix(found, stop, show), list(map(self._event, found[max(0, stop - MOST_CITED) : stop])))

    def _search(
        self, where: Expression, log: Log, candidates: Sequence[Call], stop: int, outer: dict[str, Any]
    ) -> list[Call]:
        """Those that fit. With the same `outer` values, a later moment tries only the candidates that are new."""
        read = [
            [value.get(part, ...) for part in where.parts[name]]
            if name in where.parts and isinstance(value, dict)
            else value
            for name, value in outer.items()
        ]
        key = self, hash(repr(read))
        search: _Search | None = log.progress.get(key)
        if search is None or (self._most and stop < search.stop):
            search = log.progress[key] = _Search(self._start(candidates, outer))
        if self._first and search.found:
            return search.found
        positions, found = range(search.stop, stop), []
        for position in positions if self._first else reversed(positions):
            log.case.tick()
            if where.matches(Overlay(Scope(log, candidates[position].index, {}), **outer)):
                found.append(candidates[position])
                if len(found) == self._most:
                    break
        search.found += reversed(found)
        search.stop = max(search.stop, stop)
        return search.found

    def _start(self, candidates: Sequence[Call], outer: Values) -> int:
        with suppress(CannotTell, TypeError):
            return bisect_right(candidates, self._after.value(outer), key=self._time) if self._after else 0
        return 0

    def _candidates(self, log: Log, outer: Values) -> Sequence[Call]:
        index = log.table(self._index)
        try:
            return index.get(hashable(self._join[2].value(outer)) if self._join else None, [])
        except CannotTell:
            return []

    def _index(self, log: Log) -> dict[Hashable, list[Call]]:
        covered = [call for call in log.calls_by(self._by) if self._covers(call.tool) and self._binds(call)]
        covered.sort(key=self._time)
        if not self._join:
            return {None: covered}
        index, (own, sign, _) = defaultdict(list), self._join
        for call in covered:
            try:
                value = own.value(Scope(log, call.index, {}))
            except CannotTell:
                continue
            if sign == "==":
                index[hashable(value)].append(call)
            elif isinstance(value, list | dict):
                for key in set(map(hashable, value)):
                    index[key].append(call)
        return index

    def _binds(self, call: Call) -> bool:
        if self._gives == "result" and call.result_text is None:
            return False
        if call.ok or call.outcome_field in self._fields:
            return True
        if call.failed:
            return self._gives == "call" and not call.rejected
        return (
            not self._awaits(call) if call.outcome == "unanswered" else not (self._is_required and self._awaits(call))
        )

    def _awaits(self, call: Call) -> bool:
        """Whether the call counts only once its result has come back. Writes that are made together see each other."""
        if self._gives == "result" or (self._reads_result and not self._all):
            return True
        return (self._reads_result or self._is_required) and (not call.writes or runs_commands(call.tool))

    def _time(self, call: Call) -> int:
        return call.result_index if call.result_index is not None and self._awaits(call) else call.index


def fields_read(name: str, source: str) -> set[str]:
    """The words that follow a name in each condition that reads it, and "" where it is read whole."""
    uses = re.findall(rf"(?<![\w.]){re.escape(name)}\b([.\[][^&|=<>]*)?", source)
    return {word for use in uses for word in re.findall(r"\w+", use) or [""]}


def _terms(condition: str) -> list[str]:
    """The parts of a condition that must all hold, with strings and brackets masked."""
    outline = outermost(masked(condition))
    return [""] if "||" in outline or "?" in outline else [term.strip() for term in outline.split("&&")]


def _is_own(path: str) -> bool:
    return path.partition(".")[0] in _CANDIDATE
