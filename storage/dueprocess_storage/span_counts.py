"""Counting a project's spans exactly, without merging all of them at every call.

A span counts at the time of its first receipt, which no merge changes. The counter remembers how many were first
received before some time, with a checksum of the stored rows from before that time. While the checksum holds, only
the runs that have had a span since need to be read. If a row from before that time comes, expires, is erased or is
merged away, the checksum differs and everything is counted again. So what is remembered never needs to be told of
a change, whichever process or replica made it.
"""

import threading
from typing import NamedTuple

from dueprocess_storage.store import Store

# The names go in a parameter, whose length a server limits.
_MOST_PARTS = 2000
_OURS = "project = {project:String} AND record = 0"
_RECEIVED = "toUnixTimestamp64Milli(received_at)"
_HASH = "cityHash64(run_id, trace_id, span_id, received_at)"
_IN_CHANGED_RUNS = f"""AND run_id IN (
    SELECT run_id FROM spans WHERE {_OURS} AND received_at >= fromUnixTimestamp64Milli({{since:Int64}}))"""


def _survey(runs: str) -> str:
    """One statement, so that the checksums and the counts are of the same parts.

    All copies of a span have one run id, so the index on it cannot hide any from FINAL.
    """
    return f"""
        SELECT
            (SELECT groupArrayIf(_part, rows > 0) FROM (SELECT _part, count() AS rows FROM spans GROUP BY _part))
                AS active,
            (SELECT groupArray((_part, to_since, to_until, is_settled)) FROM (
                SELECT _part, sumIf({_HASH}, {_RECEIVED} < {{since:Int64}}) AS to_since,
                    sumIf({_HASH}, {_RECEIVED} < {{until:Int64}}) AS to_until,
                    max({_RECEIVED}) < {{until:Int64}} AS is_settled
                FROM spans WHERE {_OURS} AND _part NOT IN {{known:Array(String)}} GROUP BY _part)) AS parts,
            countIf({_RECEIVED} >= {{since:Int64}}) AS new, countIf({_RECEIVED} >= {{until:Int64}}) AS unsettled
        FROM spans FINAL WHERE {_OURS} {runs}
        SETTINGS use_skip_indexes_if_final_exact_mode = 0, enable_shared_storage_snapshot_in_query = 1
    """


class _Settled(NamedTuple):
    """What was received before `until`, in Unix milliseconds."""

    until: int
    spans: int
    checksum: int
    parts: dict[str, int]
    """The checksums of the parts that hold nothing later, by name. A part never changes."""


_NOTHING = _Settled(-(2**63), 0, 0, {})


class SpanCounter:
    """The first count reads every span. Any thread may call it; they take turns."""

    def __init__(self, store: Store, project: str) -> None:
        self._store, self._project = store, project
        self._settled = _NOTHING
        self._lock = threading.Lock()

    def count(self, settled: int) -> int:
        """The project's spans, each counted once. Log records are not spans.

        `settled` is a time, in Unix milliseconds, before which no more spans are likely to be stored. If some are,
        the next count is slow, and as exact.
        """
        with self._lock:
            for before in (self._settled, _NOTHING):
                holds, spans, after = self._count_on(before, max(settled, before.until))
                if holds:
                    break
            self._settled = after
            return spans

    def _count_on(self, before: _Settled, until: int) -> tuple[bool, int, _Settled]:
        """Whether what was remembered still holds; and if so, the count and what to remember next."""
        [row] = self._store.query(
            _survey("" if before is _NOTHING else _IN_CHANGED_RUNS),
            {"project": self._project, "since": before.until, "until": until, "known": list(before.parts)},
        )
        parts = {name: before.parts[name] for name in row["active"] if name in before.parts}
        known = sum(parts.values())
        holds = (known + sum(to_since for _, to_since, _, _ in row["parts"])) % 2**64 == before.checksum
        checksum = (known + sum(to_until for _, _, to_until, _ in row["parts"])) % 2**64
        parts |= {name: to_until for name, _, to_until, is_settled in row["parts"] if is_settled}
        spans = before.spans + row["new"]
        oldest = dict(sorted(parts.items())[:_MOST_PARTS])
        return holds, spans, _Settled(until, spans - row["unsettled"], checksum, oldest)
