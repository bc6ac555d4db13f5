"""The account of dropped spans: for the log, for `flush`, and for the runs that they belonged to."""

import math
import threading
import time
from collections import Counter
from collections.abc import Sequence

from dueprocess import _attributes
from dueprocess._log import logger
from dueprocess._span import CONVERSATION, Span

_SECONDS_BETWEEN_WARNINGS = 10
_MOST_RUNS = 10_000


class Losses:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._total = self._at_flush = self._at_warning = 0
        self._warned_at = -math.inf
        self._reason = ""
        self._by_run: Counter[str] = Counter()

    def add(self, spans: Sequence[Span], reason: str) -> None:
        lost = 0
        with self._lock:
            for span in spans:
                stands_for = span.attributes.get(_attributes.DROPPED, 0)  # a notice was counted before
                lost += not stands_for
                run = span.run.get(CONVERSATION) or span.root.inferred or span.conversation
                if run and (run in self._by_run or len(self._by_run) < _MOST_RUNS):
                    self._by_run[run] += stands_for or 1
        self.count(lost, reason)

    def count(self, lost: int, reason: str) -> None:
        with self._lock:
            self._total += lost
            self._reason = reason
        if time.monotonic() - self._warned_at >= _SECONDS_BETWEEN_WARNINGS:
            self.warn()

    def warn(self) -> None:
        """Log what has been dropped since the last warning, if anything."""
        with self._lock:
            total, new = self._total, self._total - self._at_warning
            self._warned_at, self._at_warning = time.monotonic(), total
        if new:
            logger.warning("dueprocess: dropped %d span%s (%d in all): %s.", new, "s" * (new > 1), total, self._reason)

    def since_last_asked(self) -> int:
        with self._lock:
            new, self._at_flush = self._total - self._at_flush, self._total
        return new

    def notices(self) -> list[Span]:
        """A span for each run that has lost some, so that the service does not judge what is left as the whole."""
        with self._lock:
            by_run, self._by_run = self._by_run, Counter()
        notices = [
            Span("dropped", {_attributes.DROPPED: lost}, None, {CONVERSATION: run}) for run, lost in by_run.items()
        ]
        for notice in notices:
            notice.end_time = notice.start_time
        return notices
