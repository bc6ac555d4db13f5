"""Which run, and which tool call, the current code is working for.

This is kept apart from OpenTelemetry's own context. A span of ours there would become the parent of the host's spans,
and its sampled flag would override the host's sampler.
"""

import functools
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from opentelemetry.trace import INVALID_SPAN, Span
from opentelemetry.util.types import AttributeValue


class Scope(NamedTuple):
    attributes: Mapping[str, AttributeValue]
    """What the run puts on every span. Empty outside a run."""
    span: Span
    """The parent of spans that start here."""
    outer: "Scope | None" = None


OUTSIDE = Scope({}, INVALID_SPAN)

_scope: ContextVar[Scope | None] = ContextVar("dueprocess.scope", default=None)
_started_in: WeakKeyDictionary[threading.Thread, Scope] = WeakKeyDictionary()


def current() -> Scope:
    if scope := _scope.get():
        return scope
    # A thread may outlive the run that started it and go on to other work.
    scope = _started_in.get(threading.current_thread(), OUTSIDE)
    return scope if scope.span.is_recording() else OUTSIDE


def enter(attributes: Mapping[str, AttributeValue], span: Span) -> Scope:
    scope = Scope(attributes, span, _scope.get())
    _scope.set(scope)
    return scope


def leave(scope: Scope) -> None:
    """Unlike resetting a token, this is safe in another context, where generators and web frameworks may call it."""
    if _scope.get() is scope:
        _scope.set(scope.outer)


@functools.cache
def follow_threads() -> None:
    """Carry the scope into threads and thread pools, as asyncio does for tasks. No other context is carried."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(self: threading.Thread) -> None:
        if (scope := current()) is not OUTSIDE:
            _started_in[self] = scope
        start(self)

    @functools.wraps(submit)
    def submit_in_scope(self: ThreadPoolExecutor, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return submit(self, functools.partial(_call_in, current(), fn), *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign,assignment]


def _call_in(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _scope.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        _scope.reset(token)
