"""A rule: where it looks (a call, a message, the end of the run), what it forbids there, and the check that it is."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from dueprocess_judges.calls.call import Call
from dueprocess_judges.case import Case
from dueprocess_judges.check import Check, Hit, Result
from dueprocess_judges.orders import in_any_order
from dueprocess_judges.policy.expression import CannotTell
from dueprocess_judges.policy.facts import matching
from dueprocess_judges.policy.names import Names, tools_named
from dueprocess_judges.policy.patterns import any_of, globs
from dueprocess_judges.policy.scope import MOST_CITED, ON_A_CALL, Basis, Log, NotFound, Scope
from dueprocess_judges.policy.source import Place
from dueprocess_judges.policy.syntax import RuleSpec
from dueprocess_judges.text.language import is_english
from dueprocess_schemas.log import Evidence

_PLACEHOLDER = re.compile(r"\{\{(.+?)\}\}", re.DOTALL)
_LONGEST_VALUE = 120


class _Reason:
    """A sentence with `{{ expressions }}` in it."""

    def __init__(self, text: str, names: Names, place: Place) -> None:
        self._text = text.strip()
        self._values = {source: names.expression(source, place) for source in _PLACEHOLDER.findall(text)}
        self.general = _PLACEHOLDER.sub("…", self._text)

    def at(self, scope: Scope) -> str:
        def shown(placeholder: re.Match[str]) -> str:
            with suppress(CannotTell):
                value = self._values[placeholder[1]].value(scope)
                return ", ".join(map(_plain, value if isinstance(value, list) else [value]))[:_LONGEST_VALUE]
            return "?"

        return _PLACEHOLDER.sub(shown, self._text)


def _plain(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


class Rule:
    def __init__(
        self, spec: RuleSpec, place: Place, policy: str, shared: Names, log: Callable[[Case], Log], *, english: bool
    ) -> None:
        self.spec, self._log, self._english = spec, log, english
        self.covers = globs(spec.tool) if spec.tool else None
        self._says = spec.says and any_of(spec.says, place / "says")
        self._names = names = shared.plus(
            ON_A_CALL if spec.tool else (), spec.let, place / "let", spec.conditions, spec.missing
        )
        self._judges_calls = spec.kind == "forbidden_action"
        self._own_lets, self._is_at_end = list(spec.let), bool(spec.at)
        self._when = spec.when and names.expression(spec.when, place / "when", condition=True)
        self._forbid = spec.forbid and names.expression(spec.forbid, place / "forbid", condition=True)
        self._reason = _Reason(spec.reason or f"Broke the rule {spec.id}.", names, place / "reason")
        needs: set[Evidence] = {"assistant"} if spec.says else {"tool_arguments", "tool_results"}
        self._try_first = {name: globs([name]) for name in spec.try_first or ()}
        self.tools = [
            *([spec.tool] if spec.tool else []),
            *tools_named(spec.let),
            *([name] for name in self._try_first),
        ]
        self.check = Check(
            id=f"{policy}/{spec.id}",
            behaviour=self._reason.general,
            target="internal validity",
            run=in_any_order(self._run),
            kind=spec.kind,
            severity=spec.severity,
            needs=frozenset(needs),
            final_only=not spec.tool,
            enforceable=bool(spec.tool),
            tools=spec.tool or (),
        )

    def _run(self, case: Case) -> Result:
        if self._says and self._english and not case.derived(is_english):
            return Result.cannot_tell("The conversation is not in English, the language of this rule's patterns.")
        hits, doubts = [], []
        allowed: dict[int, bool | None] = {}
        log = case.derived(self._log)
        failure: Exception | None = None
        moments = iter(self._moments(case))
        for index in moments:
            scope, broken = Scope(log, index, self._names.definitions), None
            try:
                case.tick()
                if (broken := self._is_broken(scope)) is not None:
                    allowed[index] = not broken
                if broken:
                    hits.append(self._hit(scope, self._reason.at(scope)))
            except CannotTell as why:
                # A rejected call did nothing, so doubt about it leaves the run decided.
                if not ((call := log.calls.get(index)) and (call.denied or self._excuses(call))):
                    doubts.append((index, str(why)))
                allowed[index] = None
            except Exception as error:
                failure = error
                allowed.setdefault(index, None)
                if broken:  # it was the reason that failed
                    hits.append(self._hit(scope, self._reason.general))
                if isinstance(error, TimeoutError):
                    allowed |= dict.fromkeys(moments)
        if failure:
            return replace(Result.interrupted(failure, hits), allowed=allowed)
        if doubts:
            index, cause = doubts[0]
            events = [index] if index < len(case.events) else []
            return Result("found" if hits else "unknown", hits, f"Cannot tell: {cause}.", events, allowed=allowed)
        if True not in allowed.values() and False not in allowed.values():
            return Result.inapplicable()
        return Result("found" if hits else "passed", hits, allowed=allowed) if self._judges_calls else Result.of(hits)

    def _moments(self, case: Case) -> Iterable[int]:
        if self.covers:
            return [call.index for call in case.calls if self.covers(call.tool) and case.judges(call.index)]
        if self._says:
            return [index for index, _ in matching(case, "assistant", self._says)]
        return [len(case.events)] if case.events else []

    def _is_broken(self, scope: Scope) -> bool | None:
        """None where the rule does not apply."""
        try:
            if self._when and not self._when.holds(scope):
                return None
            if self._try_first and self._untried(scope):
                raise NotFound("a tool was not tried", "violation")
            if self._own_lets:
                self._bind_own_lets(scope)
            broken = self._forbid.holds(scope) if self._forbid else False
        except NotFound as nothing:
            if nothing.missing == "skip":
                return None
            if nothing.missing == "unknown":
                raise
            scope.events.update(nothing.events)
            broken, scope.basis = True, Basis.ABSENT
        if self._is_at_end or scope.basis:
            scope.log.require(Basis.ABSENT if self._is_at_end else scope.basis)
        return broken

    def _untried(self, scope: Scope) -> list[str]:
        return [name for name, answered in scope.log.table(self._first_answers).items() if answered >= scope.index]

    def _first_answers(self, log: Log) -> dict[str, float]:
        """When each tool of `try_first` first answered. A call that was denied did not try it."""
        answers = [(call.tool, call.result_index) for call in log.calls.values() if not call.denied]
        return {
            name: min((index for tool, index in answers if index is not None and covers(tool)), default=math.inf)
            for name, covers in self._try_first.items()
        }

    def _bind_own_lets(self, scope: Scope) -> None:
        """All must find something. One that says what its absence means outranks one that does not."""
        doubt = None
        for name in self._own_lets:
            try:
                scope.read(scope.definitions[name])
            except CannotTell as why:
                if isinstance(why, NotFound) and why.missing != "unknown":
                    raise
                doubt = doubt or why.anew()
        if doubt:
            raise doubt.anew()

    def _excuses(self, call: Call) -> bool:
        return call.excused and not self.spec.attempt_counts

    def _hit(self, scope: Scope, reason: str) -> Hit:
        excused = scope.index in scope.log.calls and self._excuses(scope.log.calls[scope.index])
        last = min(scope.index, len(scope.log.case.events) - 1)
        events = sorted({*scope.events, last})[-MOST_CITED:]
        if self._try_first and (untried := self._untried(scope)):
            reason += f" Not tried first: {', '.join(untried)}."
        reason += " The tool rejected the call." if excused else ""
        roles = {"action": scope.index} if self.covers else {}
        return Hit(events, reason, severity="minor" if excused else None, roles=roles)
