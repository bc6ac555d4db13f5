"""What the names in an expression stand for at one moment of a run. Each is worked out when first read, once."""

from bisect import bisect, bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import UTC, datetime
from enum import IntEnum
from operator import itemgetter
from typing import Any, Protocol, TypeVar, cast

import msgspec

from dueprocess_judges.calls.call import Call
from dueprocess_judges.case import Case
from dueprocess_judges.policy.environment import in_zone
from dueprocess_judges.policy.expression import CannotTell, for_cel
from dueprocess_judges.policy.syntax import Caller, Missing

T = TypeVar("T")

ANYWHERE = ("run", "system", "now", "calls", "previous", "text")
ON_A_CALL = ("tool", "args", "result")
MOST_CITED = 12
YET_TO_RUN = "the call has yet to run"
FIELDS = {
    "run": ("agent", "version", "model", "environment", "task", "user", "tags"),
    "previous": ("kind", "text"),
    "call": ("tool", "args", "result", "index"),
}


class Basis(IntEnum):
    """How firmly the log supports a value, firmest first."""

    SHOWN = 0
    ASSUMED = 1
    """A default or an empty list, in place of what a look-up did not find. It holds unless calls were lost."""
    ABSENT = 2
    """Something is not in the log, which only a whole history can show: a final run's, or that of a decision."""


class Bound(msgspec.Struct, frozen=True):
    """A name's value, and what it rests on."""

    value: Any
    events: Sequence[int] = ()
    basis: Basis = Basis.SHOWN


class Prefix(msgspec.Struct, frozen=True):
    """The first `size` of a list that the moments of a run share, and that only grows."""

    items: Sequence[Any]
    size: int
    show: Callable[[Any], Any] = lambda item: item
    """What CEL sees of an item."""
    before: "Prefix | None" = None
    """Items that come before these."""

    def copy(self) -> list[Any]:
        return [*(self.before.copy() if self.before else ()), *map(self.show, self.items[: self.size])]


class NotFound(CannotTell):
    """A look-up found nothing."""

    def __init__(self, message: str, missing: Missing, events: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.missing, self.events = missing, events

    def anew(self) -> "NotFound":
        return NotFound(str(self), self.missing, self.events)


class Definition(Protocol):
    """What a policy defines a name as: a `let` or a fact."""

    def bind(self, scope: "Scope") -> Bound: ...


def hashable(key: Any) -> Hashable:
    """A JSON value as a dictionary key. As in CEL, 1 is 1.0 and is not true."""
    return msgspec.json.encode(key, order="sorted") if isinstance(key, (list, dict, bool)) else key


class Log:
    """A run as one policy reads it, with all that has been worked out so far."""

    def __init__(self, case: Case, now: Callable[[], datetime] | None) -> None:
        self.case, self.now = case, now
        """`now` gives the policy's own time, in UTC, if it sets one."""
        self.calls = {call.index: call for call in (*case.calls, *case.users_calls)}
        self._values: dict[tuple[int, str], Any] = {}
        self.bound: dict[tuple[Definition, int], Bound | CannotTell] = {}
        self.progress: dict[Hashable, Any] = {}
        """How far each search and each fold has got, so that a later moment goes on from there."""
        self._tables: dict[object, Any] = {}

    def table(self, make: Callable[["Log"], T]) -> T:
        """`make(self)`, computed once for this run."""
        if make not in self._tables:
            self._tables[make] = make(self)
        made: T = self._tables[make]
        return made

    def value(self, call: Call, name: str) -> Any:
        """A call's `tool`, `args` or `result`, or the whole `call`, fit for CEL."""
        if (key := (call.index, name)) in self._values:
            return self._values[key]
        if name == "call":
            shown = {"result": self.value(call, "result")} if call.result_text is not None else {}
            value = {"tool": for_cel(call.tool), "args": for_cel(call.arguments), "index": call.index, **shown}
        elif name == "args" and call.arguments is None:
            raise CannotTell(f"the arguments of {call.tool} are not in the log")
        elif name == "result" and call.result_text is None:
            raise CannotTell(f"the result of {call.tool} is not in the log")
        else:
            value = for_cel(call.arguments if name == "args" else getattr(call, name))
        self._values[key] = value
        return value

    def calls_by(self, caller: Caller) -> list[Call]:
        """In order."""
        if caller == "anyone" and self.case.users_calls:
            return [self.calls[index] for index in sorted(self.calls)]
        return self.case.users_calls if caller == "user" else self.case.calls

    def require(self, basis: Basis) -> None:
        """Raise `CannotTell` unless a finding may rest on a basis that is short of `SHOWN`."""
        lacks = self.case.lacks
        if (basis == Basis.ABSENT and lacks) or not lacks.isdisjoint({"tool_arguments", "tool_results"}):
            raise CannotTell("it rests on something being absent, and the log has a gap")
        if basis == Basis.ABSENT and not self.case.transcript.final and self.case.deciding is None:
            raise CannotTell("it rests on something being absent, and the run is still open")


class Scope(msgspec.Struct):
    """The values at event `index`, or at the end of the run. It notes the events behind each value that is read."""

    log: Log
    index: int
    definitions: Mapping[str, Definition]
    events: set[int] = msgspec.field(default_factory=set)
    basis: Basis = Basis.SHOWN
    of_any_outcome: bool = False
    """Whether `result` can be read though the call failed with no more than a message."""

    def __getitem__(self, name: str) -> Any:
        definition = self.definitions.get(name)
        if definition is None:
            call = self.log.calls.get(self.index) if name in ON_A_CALL or name == "call" else None
            if call is None:
                return self._built_in(name)
            if name == "result" and not self.of_any_outcome and call.rejected and call.outcome_field is None:
                raise NotFound("the call failed", "skip")
            if name == "result" and self.index == self.log.case.deciding:
                raise NotFound(YET_TO_RUN, "skip")
            return self.log.value(call, name)
        value = self.read(definition)
        return value.copy() if type(value) is Prefix else value

    def prefix(self, name: str) -> Prefix:
        """A list that grows with the run, not copied."""
        if name != "calls":
            return cast(Prefix, self.read(self.definitions[name]))
        self.basis = Basis.ABSENT
        calls, results = self.log.table(_all_calls), self.log.table(_result_indexes)
        # The calls since the latest result have none yet, so they are not `ok` here, whatever comes later.
        latest = bisect_left(results, self.index)
        moments = results[latest - 1], self.index, results[latest]
        start, stop, end = (bisect_left(calls, index, key=itemgetter("index")) for index in moments)
        if (key := ("unanswered", start, end)) not in self.log.progress:
            self.log.progress[key] = [call | {"ok": False} for call in calls[start:end]]
        return Prefix(self.log.progress[key], stop - start, before=Prefix(calls, start))

    def read(self, definition: Definition) -> Any:
        """Its value here, which for a list of calls is a `Prefix`."""
        key = definition, self.index
        bound = self.log.bound.get(key)
        if bound is None:
            bound = self.log.bound[key] = self._bind(definition)
        if isinstance(bound, CannotTell):
            raise bound.anew()
        if bound.events:
            self.events.update(bound.events)
        if bound.basis > self.basis:
            self.basis = bound.basis
        return bound.value

    def _bind(self, definition: Definition) -> Bound | CannotTell:
        inner = Scope(self.log, self.index, self.definitions)
        try:
            found = definition.bind(inner)
        except CannotTell as why:
            return why.anew()
        if not (inner.events or inner.basis):
            return found
        return Bound(found.value, [*found.events, *inner.events], max(found.basis, inner.basis))

    def _built_in(self, name: str) -> Any:
        match name:
            case "previous":
                return self._previous()
            case "now":
                return self._now()
            case "run":
                return for_cel({field: getattr(self.log.case.transcript, field) for field in FIELDS["run"]})
            case "system":
                return for_cel(self.log.case.transcript.system_prompt or "")
            case "calls":
                return self.prefix(name).copy()
            case "text":
                replies = self.log.table(_replies)
                position = bisect(replies, self.index)
                return for_cel(self.log.case.texts["assistant"][replies[position - 1]]) if position else ""
        raise CannotTell(f"there is no `{name}` here")

    def _previous(self) -> dict[str, str]:
        events = self.log.case.events
        for position in range(self.index - 1, -1, -1):
            if (event := events[position]).kind in ("user", "assistant", "tool_call", "tool_result"):
                return {"kind": event.kind, "text": for_cel(event.text or "")}
        return {"kind": "", "text": ""}

    def _now(self) -> datetime:
        if self.log.now:
            return self.log.now()
        transcript = self.log.case.transcript
        at_end = self.index >= len(transcript.events)
        time = transcript.ended_at if at_end else transcript.events[self.index].time
        if time is None:
            raise CannotTell("the log has no times; set `clock.now` in the policy")
        return in_zone(time, UTC)


def _replies(log: Log) -> list[int]:
    return list(log.case.texts["assistant"])


def _result_indexes(log: Log) -> list[int]:
    """In order, between a start and an end that are outside the run."""
    indexes = (call.result_index for call in log.case.calls if call.result_index is not None)
    return [-1, *sorted(indexes), len(log.case.events)]


def _all_calls(log: Log) -> list[dict[str, Any]]:
    return [
        {"tool": for_cel(call.tool), "args": for_cel(call.arguments), "ok": bool(call.ok), "index": call.index}
        for call in log.case.calls
    ]
