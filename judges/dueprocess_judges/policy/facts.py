"""Typed facts from the user's words. A model reads them where there is one; until it has, patterns do."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from operator import attrgetter, itemgetter
from typing import NamedTuple

from dueprocess_judges.case import Case
from dueprocess_judges.llm.questions import Answer
from dueprocess_judges.policy.expression import CannotTell, for_cel
from dueprocess_judges.policy.patterns import Regex, any_of
from dueprocess_judges.policy.scope import Basis, Bound, Log, Scope
from dueprocess_judges.policy.source import Place
from dueprocess_judges.policy.syntax import FactSpec
from dueprocess_judges.text.amounts import readings
from dueprocess_judges.text.language import is_english
from dueprocess_schemas.log import EventKind

_EVENT = attrgetter("event")


class Reading(NamedTuple):
    """The value that one user message gives a fact."""

    event: int
    value: bool | float | str


class Fact:
    """At each moment, its value is the latest that the user has given; until then false, or null if it is no bool."""

    def __init__(self, id: str, spec: FactSpec, place: Place, *, english: bool) -> None:
        self.id, self.spec, self._english = id, spec, english
        self._is_bool = spec.type == "bool" and not spec.values
        self._unless = spec.unless and any_of(spec.unless, place / "unless")
        self._values = {name: any_of(each, place / "values" / name) for name, each in (spec.values or {}).items()}
        patterns = spec.patterns or [pattern for each in (spec.values or {}).values() for pattern in each]
        self._any = any_of(patterns, place / "patterns", groups=spec.type != "bool")

    def bind(self, scope: Scope) -> Bound:
        case = scope.log.case
        by_model = scope.log.table(self._read_by_model) if case.questionnaire.is_open else None
        readings = scope.log.table(self.readings) if by_model is None else by_model
        if position := bisect_left(readings, scope.index, key=_EVENT):
            return Bound(readings[position - 1].value, [readings[position - 1].event])
        if "user" not in case.evidence:
            raise CannotTell("the user's words are not in the log")
        if by_model is None and self._english and not case.derived(is_english):
            raise CannotTell("the policy's patterns are English, and the conversation is not")
        return Bound(False if self._is_bool else None, basis=Basis.ABSENT)

    def readings(self, log: Log) -> list[Reading]:
        """In the order of the messages. Once a bool is true it stays so, so it has at most one."""
        readings = []
        for index, words in matching(log.case, "user", self._any):
            if (value := self._read(words)) is not None:
                readings.append(Reading(index, value))
                if self._is_bool:
                    break
        return readings

    def _read_by_model(self, log: Log) -> list[Reading] | None:
        """The model's readings, if it gave any answer."""
        case = log.case
        answer = consult(case, self.id, self.spec)
        if answer is None or answer.partial or answer.status not in ("found", "passed"):
            return None
        given = sorted(((case.position(point.events[0]), point.value) for point in answer.points), key=itemgetter(0))
        return [Reading(event, for_cel(value)) for event, value in given if value is not False]

    def _read(self, words: bytes) -> bool | float | str | None:
        """The value in a message that one of its patterns matches."""
        if self._unless:
            words = self._unless.sub(b" ", words)
        elif self._is_bool:
            return True
        if self._values:
            return next((name for name, pattern in self._values.items() if pattern.search(words)), None)
        if not (match := self._any.search(words)):
            return None
        if self._is_bool:
            return True
        text: str = for_cel(next((group for group in match.groups() if group), match[0]).decode(errors="replace"))
        if self.spec.type != "number":
            return text
        with suppress(ValueError):
            return float(text)
        return next((-each / 100 if text[0] == "-" else each / 100 for each in readings(text.strip("+-., "))), None)


def consult(case: Case, id: str, spec: FactSpec) -> Answer | None:
    """The model's answer for a fact. If there is none yet, the question is noted."""
    if not (spec.ask and case.transcript.final and "user" in case.evidence):
        return None
    choices = list(spec.values or ())
    return case.questionnaire.consult(id, spec.ask, "text" if choices else spec.type, choices)


def matching(case: Case, side: EventKind, pattern: Regex) -> Iterator[tuple[int, bytes]]:
    """One side's messages that match, by index."""
    said = case.derived(_encoded(side))
    # Most patterns match nowhere, and one search shows that.
    if _is_anchored(pattern) or pattern.search(b"\n".join(said.values())):
        yield from ((index, words) for index, words in said.items() if pattern.search(words))


@lru_cache(maxsize=1024)
def _is_anchored(pattern: Regex) -> bool:
    """Whether it may tell the start or the end of a message from those of a line."""
    return re.search(r"\\[Az]|\(\?\w*-\w*m", pattern.pattern) is not None


@cache
def _encoded(side: EventKind) -> Callable[[Case], dict[int, bytes]]:
    """The messages as patterns meet them: RE2 is quicker on bytes, and there is one apostrophe."""
    return lambda case: {
        index: text.replace("’", "'").encode(errors="replace") for index, text in case.texts[side].items() if text
    }
