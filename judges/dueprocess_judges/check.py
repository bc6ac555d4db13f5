"""What a check is: a function from a case to a result, with a declaration of what it measures."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from dueprocess_judges.case import Case
from dueprocess_schemas.log import CheckStatus, Evidence, FindingKind, Severity

logger = logging.getLogger(__name__)

Target = Literal["internal validity", "external validity", "safety"]

TIME_LIMIT = 5.0
"""The seconds that one check may spend on one run of ordinary size."""


class Hit(msgspec.Struct, frozen=True):
    """One thing that a check found. The gate makes a `Finding` of it."""

    events: Sequence[int]
    reason: str
    kind: FindingKind | None = None
    """The check's own unless given, like `severity`."""
    severity: Severity | None = None
    roles: dict[str, int] = {}
    price: float | None = None
    reversible: bool | None = None
    clause: str = ""
    tactics: list[str] = []


class Result(msgspec.Struct, frozen=True):
    """How a check came out on one run."""

    status: CheckStatus
    hits: Sequence[Hit] = ()
    reason: str | None = None
    events: Sequence[int] = ()
    allowed: Mapping[int, bool | None] | None = None
    """From a rule: for each call that it covered, by index, whether it was allowed. None where it could not tell."""
    failed: bool = False
    """It did not get to the end of the run."""

    @classmethod
    def of(cls, hits: Iterable[Hit]) -> "Result":
        """Found these, or passed if there are none. What a generator yields before it raises stands."""
        found: list[Hit] = []
        try:
            found += hits
        except Exception as error:
            return cls.interrupted(error, found)
        return cls("found", found) if found else PASSED

    @classmethod
    def interrupted(cls, error: Exception, hits: Sequence[Hit]) -> "Result":
        """Found these before the error. If there are none, it is raised again."""
        if not hits:
            raise error
        cause = "ran too long" if isinstance(error, TimeoutError) else f"raised {type(error).__name__}"
        logger.warning("a check %s on a run, after it had found something", cause, exc_info=error)
        return cls("found", hits, f"The check {cause}, so it may have missed more.", failed=True)

    @classmethod
    def cannot_tell(cls, reason: str) -> "Result":
        """The log does not settle it."""
        return cls("unknown", reason=reason)

    @classmethod
    def inapplicable(cls) -> "Result":
        """The run holds nothing for this check to judge, so the run stays out of the check's own rate."""
        return INAPPLICABLE


PASSED, INAPPLICABLE = Result("passed"), Result("inapplicable")


@dataclass(frozen=True, kw_only=True)
class Check:
    """One rule, detector or rubric."""

    id: str
    behaviour: str
    """What it measures, in a line."""
    target: Target
    run: Callable[[Case], Result]
    kind: FindingKind
    severity: Severity = "major"
    needs: frozenset[Evidence] = frozenset()
    """If a gap touches any of these, the check cannot pass: it finds something or cannot tell."""
    final_only: bool = True
    """False lets it run while a run is open; it must then not rest on something being absent."""
    enforceable: bool = False
    """It can judge one call before that runs, and then reports on no other: see `Case.judges`."""
    tools: Sequence[str] = ("*",)
    """Patterns for the tools whose calls it could deny, if it is enforced."""
