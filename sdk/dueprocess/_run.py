"""A run: one conversation or task attempt."""

import inspect
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self

from opentelemetry.trace import get_current_span

from dueprocess import _attributes, _enforcement, _scope
from dueprocess._log import Guard, warn_once
from dueprocess._span import CONVERSATION, Span
from dueprocess._values import changes, describe, to_json, to_text

_ROLES = ("system", "user", "assistant", "reasoning")

_open: dict[Span, None] = {}
"""The spans of the `run` blocks that this process is in, in order."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)  # only the parent knows when its blocks are over


class Run:
    """What `dueprocess.run` returns. Its methods work from any thread, inside the `with` block or after it."""

    def __init__(self, id: str, attributes: Mapping[str, Any], history: Sequence[Any] | None = None) -> None:
        self.id = id
        self._history = history
        self._attributes = {**attributes, CONVERSATION: id}
        self._entered: list[tuple[_scope.Scope, Span]] = []
        self._span: Span | None = None

    def __enter__(self) -> Self:
        with Guard("start a run"):
            if "user.id" not in self._attributes and (user := _enclosing_user()):
                self._attributes = {**self._attributes, "user.id": user}
            # Sharing the host's trace id lets a reader go from a run to the host's own trace.
            trace_id = get_current_span().get_span_context().trace_id
            span = self._span = Span("run", {}, None, self._attributes, trace_id=trace_id)
            self._entered.append((_scope.Scope(span).__enter__(), span))
            _open[span] = None
            if Span.on_end:
                _announce(span)
            if _enforcement.decisions:
                history, self._history = self._history, None
                _enforcement.supply(span, history)
        return self

    def __exit__(self, *error: object) -> None:
        with Guard("leave a run"):
            entry = next((entry for entry in self._entered[:] if entry[0].is_innermost()), self._entered[-1])
            self._entered.remove(entry)
            scope, span = entry
            scope.__exit__()
            if span in _open:
                del _open[span]
                span.end()
            else:  # a fork inherited it
                span.end_time = time.time_ns()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *error: object) -> None:
        self.__exit__(*error)

    def message(self, role: Literal["system", "user", "assistant", "reasoning"], text: str) -> None:
        """Record one message: `run.message("user", "Refund A-1001, please.")`.

        Only agents with no instrumented model client need it.
        """
        with Guard("record a message"):
            if role not in _ROLES:
                warn_once(f"{role!r} is not a role, so checks may miss its messages. Use one of: {', '.join(_ROLES)}.")
            part = {"type": "reasoning" if role == "reasoning" else "text", "content": to_text(text)}
            by_agent = role in ("assistant", "reasoning")
            message = {"role": "assistant" if by_agent else role, "parts": [part]}
            key = "gen_ai.output.messages" if by_agent else "gen_ai.input.messages"
            Span(
                f"message {role}", {_attributes.MESSAGE: True, key: to_json([message])}, self._span, self._attributes
            ).end()

    @contextmanager
    def watch(self, snapshot: Callable[[], Any]) -> Iterator[None]:
        """Record how the block changes the state that `snapshot()` returns, also if the block raises.

            with run.watch(lambda: database.orders):
                agent.act()

        The state is copied, so `snapshot` may return the live object. If it raises, the run shows a gap.
        """
        span, before, found = Span("watch", {}, self._span, self._attributes), None, None
        with Guard("take a snapshot"):
            before = _take(snapshot)
        try:
            yield
        finally:
            with Guard("take a snapshot"):
                if before is not None:
                    after = _take(snapshot)
                    found = [] if after == before else list(changes(json.loads(before), json.loads(after)))
            span.set_attribute(_attributes.STATE_CHANGES, to_json(found))
            span.end()

    def finish(self, success: bool | None = None) -> None:
        """Say that the run is over, and whether its task succeeded if that is known.

        Without this, a run is final once it has been idle for the service's timeout.
        """
        with Guard("finish a run"):
            known = success in (True, False)  # also 0, 1.0 and NumPy's booleans, but not "false" or 0.5
            if not known and success is not None:
                warn_once("finish() takes True, False or None. The run was finished with no outcome.")
            outcome = {_attributes.SUCCESS: bool(success)} if known else {_attributes.FINISHED: True}
            # One under each open block: all that this process has recorded goes before, so none need be waited for.
            blocks: list[Span | None] = [block for block in _open.copy() if block.run[CONVERSATION] == self.id]
            for block in blocks or [None]:
                Span("finish", dict(outcome), block, self._attributes).end()


def announce_open_blocks() -> None:
    for block in _open.copy():
        _announce(block)


def _announce(block: Span) -> None:
    """A span is sent when it ends, so a block whose process dies would leave no sign of itself but for this child."""
    Span("entered", {_attributes.ENTERED: True}, block, block.run, start_time=block.start_time).end(block.start_time)


def _enclosing_user() -> Any:
    """A nested run has a trace of its own, so nothing else would tell an erasure whose it is."""
    span = _scope.current()
    while span and span.is_recording():  # a task that outlives a run may go on to serve other users
        if user := span.run.get("user.id") or span.attributes.get("user.id"):
            return user
        span = span.parent
    return None


def _take(snapshot: Callable[[], Any]) -> str:
    state = snapshot()
    if inspect.iscoroutine(state):
        state.close()
        warn_once("watch() needs a plain function, not an async one.")
        raise TypeError
    return to_json(state)


def run(
    id: str | None = None,
    *,
    task: str | None = None,
    user: str | None = None,
    tags: Mapping[str, object] | None = None,
    trial: int | None = None,
    history: Sequence[Any] | None = None,
) -> Run:
    """Gather all that happens in a `with` block into one run.

        with dueprocess.run("conv-42", task="refund") as run:
            ...

    Leaving the block does not finish the run: a later request, in any process, may enter the same id again.
    Without an id, the run gets a new one, in `run.id`. `history` is the earlier turns as chat messages, which
    `enforce` needs where no model call of this process carries them. It is not recorded.
    """
    attributes: dict[str, Any] = {}
    with Guard("read a run's details"):
        if task is not None:
            attributes[_attributes.TASK] = describe(task)
        if user is not None:
            attributes["user.id"] = describe(user)
        if trial is not None:
            attributes[_attributes.TRIAL] = trial if isinstance(trial, int) else describe(trial)
        for name, value in (tags or {}).items():
            text = to_json(value) if isinstance(value, bool) else describe(value)
            attributes[f"{_attributes.TAG_PREFIX}{name}"] = text
    return Run(uuid.uuid4().hex if id is None or id == "" else describe(id), attributes, history)
