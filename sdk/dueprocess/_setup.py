"""Switching recording on, and waiting for what was recorded."""

import atexit
import functools
import math
import multiprocessing.util
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from dueprocess import _enforcement, _hooks, _libraries, _scope
from dueprocess._log import Guard, warn_once
from dueprocess._run import announce_open_blocks
from dueprocess._span import Span

if TYPE_CHECKING:
    from dueprocess._pipeline import Pipeline

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"

_pipelines: "list[Pipeline]" = []
"""The last is in use; earlier ones may still hold spans."""


def instrument(
    agent: str | None = None,
    *,
    version: str | None = None,
    environment: str | None = None,
    endpoint: str | None = None,
    key: str | None = None,
    mask: Callable[[str], str] | None = None,
    enforce: bool | Literal["fail-open"] | None = None,
) -> None:
    """Start recording this process's model calls, tool calls and runs.

        dueprocess.instrument(agent="support", version="1.4")

    `endpoint` (or DUEPROCESS_ENDPOINT) is the service's URL, or `kafka://host:9092`. `key` (or DUEPROCESS_KEY) is
    sent as a bearer token. `mask` rewrites each text before it leaves the process, on a background thread.

    With `enforce=True`, each tool call waits for the service's decision, and is denied if none comes; with
    `"fail-open"` it then runs. Enforcement that cannot work raises here.

    Otherwise nothing waits for the service or raises. Calling it again changes only the options that are given.
    """
    if enforce is None and _enforcement.decisions:
        enforce = "fail-open" if _enforcement.decisions.fails_open else True
    is_recording = False
    with Guard("start recording"):
        # Protobuf takes longer to import than all the rest, and a process that records nothing should not pay for it.
        from dueprocess._pipeline import Pipeline, Settings

        if is_first := not _pipelines:
            default = os.environ.get("DUEPROCESS_ENDPOINT") or DEFAULT_ENDPOINT
            settings = Settings(default, os.environ.get("DUEPROCESS_KEY"))
        else:
            settings = _pipelines[-1].settings
        options: dict[str, Any] = dict(  # noqa: C408
            agent=agent, version=version, environment=environment, endpoint=endpoint or None, key=key, mask=mask
        )
        settings = replace(settings, **{name: value for name, value in options.items() if value is not None})
        if is_first or settings != _pipelines[-1].settings:
            try:
                _pipelines.append(Pipeline(settings))
            except ValueError as error:
                warn_once(f"instrument() had no effect: {error}.")
                if enforce:
                    raise
                return
        Span.on_end = functools.partial(_on_end, _pipelines[-1])
        if is_first:
            announce_open_blocks()
        _flush_at_exit()
        _scope.follow_threads()
        _libraries.watch_imports()
        is_recording = True
    if enforce and not is_recording:
        raise ValueError("dueprocess cannot enforce, since it could not start recording; the log says why")
    if enforce:
        _enforce(enforce, _pipelines[-1])
    else:
        _enforcement.decisions = None


def _on_end(pipeline: "Pipeline", span: Span) -> None:
    if _enforcement.decisions:
        with Guard("keep a run's history"):
            _enforcement.histories().add(span)
    pipeline.add(span)


def _enforce(mode: object, pipeline: "Pipeline") -> None:
    from dueprocess._decisions import Decisions

    if mode not in (True, "fail-open"):
        raise ValueError(f'enforce must be True, False or "fail-open", not {mode!r}')
    if (decisions := Decisions(pipeline.settings, fails_open=mode == "fail-open")) != _enforcement.decisions:
        _enforcement.decisions = decisions
    _hooks.watch_imports()


def flush(timeout: float | None = None) -> bool:
    """Wait until all that was recorded has been acknowledged, and return whether it was.

    False means that something was dropped since the last flush, or is still waiting, or that `instrument` was never
    called. With no `timeout` in seconds, it gives up once nothing has been delivered for 5 seconds.
    A process that exits normally flushes by itself.
    """
    with Guard("flush"):
        idle_timeout, deadline = (5, math.inf) if timeout is None else (timeout, time.monotonic() + timeout)
        delivered = [pipeline.flush(idle_timeout=idle_timeout, deadline=deadline) for pipeline in _pipelines]
        return bool(delivered) and all(delivered)
    return False


@functools.cache
def _flush_at_exit() -> None:
    def in_worker(_: object) -> None:
        multiprocessing.util.Finalize(None, _close, exitpriority=0)

    # Workers of `multiprocessing` end with os._exit, which skips atexit.
    multiprocessing.util.register_after_fork(Span, in_worker)
    if multiprocessing.parent_process():
        in_worker(None)
    else:
        atexit.register(_close)


def _close() -> None:
    with Guard("flush"):
        for pipeline in _pipelines:
            pipeline.close()
