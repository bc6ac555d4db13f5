"""A transcript as checks read it: calls paired with their results, and what the policy says of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

import msgspec

from dueprocess_schemas.log import CheckResult, Event, Finding, Transcript

Effect = Literal["read", "write", "irreversible"]
T = TypeVar("T")


@dataclass
class Call:
    """A tool call by the agent, with its result if there is one."""

    index: int
    tool: str
    arguments: Any
    result_index: int | None = None
    result_text: str | None = None
    ok: bool | None = None
    """Whether it went through. None while it has no result."""
    effect: Effect | None = None
    """None where no policy says."""
    confirm: bool = False

    @cached_property
    def result(self) -> Any:
        """The result as parsed JSON where it parses, else as text."""
        try:
            return msgspec.json.decode(self.result_text or "")
        except (msgspec.DecodeError, RecursionError):
            return self.result_text


@dataclass
class Case:
    """One run before the checks."""

    transcript: Transcript
    findings: list[Finding] = field(default_factory=list)
    """What the checks before this one found. The policy's rules go first."""
    results: dict[str, CheckResult] = field(default_factory=dict)
    """How the checks before this one came out, by id."""
    _derived: dict[object, object] = field(default_factory=dict, repr=False)

    @property
    def events(self) -> list[Event]:
        return self.transcript.events

    @cached_property
    def calls(self) -> list[Call]:
        """The agent's calls, in order."""
        calls: dict[int, Call] = {}
        for index, event in enumerate(self.events):
            if event.kind == "tool_call" and not event.by_user:
                calls[index] = Call(index, event.tool or "", event.arguments)
            elif event.kind == "tool_result" and event.call in calls:
                call = calls[event.call]
                call.result_index, call.result_text, call.ok = index, event.text, not event.is_error
        return list(calls.values())

    def derived(self, make: Callable[["Case"], T]) -> T:
        """`make(self)`, computed once for this run however many checks ask for it."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(T, self._derived[make])
