"""Decisions go before the pipeline. An agent waits for each, and Python runs one thread at a time."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Container

from starlette.types import ASGIApp, Receive, Scope, Send

_PATH = "/api/v1/decisions"
_LONGEST_PAUSE, _EXPORT_PAUSE = 0.05, 0.02
_NICENESS = 5


def run_behind_requests() -> None:
    """For a worker's thread and its children. On a core that a request wants too, they still get a quarter."""
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        os.nice(_NICENESS)


class Priority:
    def __init__(self) -> None:
        self._deciding, self._none_left = 0, threading.Event()
        self._next_pause = 0.0

    def watching(self, app: ASGIApp, exports: Container[str]) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["path"] != _PATH:
                if self._deciding and scope["path"] in exports:
                    await asyncio.sleep(_EXPORT_PAUSE)
                return await app(scope, receive, send)
            self._none_left.clear()
            self._deciding += 1
            try:
                return await app(scope, receive, send)
            finally:
                self._deciding -= 1
                if not self._deciding:
                    self._none_left.set()

        return watched

    def give_way(self) -> None:
        """Pause while a decision is being made. The caller then works for as long, so it keeps half of its time."""
        if self._deciding and (start := time.monotonic()) >= self._next_pause:
            self._none_left.wait(_LONGEST_PAUSE)
            self._next_pause = 2 * time.monotonic() - start
