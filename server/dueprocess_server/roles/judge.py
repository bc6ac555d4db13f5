"""The judge worker: which runs to judge, and when."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

import msgspec
from cachetools import TTLCache

from dueprocess_schemas.errors import Unavailable
from dueprocess_server.roles.failures import keep_failures, keep_garbage, letter
from dueprocess_server.roles.judging import Judging, Request
from dueprocess_server.service import Service
from dueprocess_storage.announcements import decode_announcement
from dueprocess_storage.judgements import idle_runs
from dueprocess_storage.spans import RunKey
from dueprocess_storage.stream import Record

_BATCH_RUNS = 500
_MAX_PENDING = 20_000
_LINGER = 0.05
# How long a replica may take to show an announced write, before the run is judged without it.
_VISIBLE_SECONDS = 30


@dataclass
class _Pending:
    record: Record
    """The run's first announcement; no later offset of its partition is committed until the run is judged."""
    request: Request
    due: float
    since: float = field(default_factory=time.monotonic)


class JudgeWorker:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._consumer = service.stream.consumer("judge")
        self._judging = Judging(service)
        self._pending: dict[RunKey, _Pending] = {}
        self._rests_until: TTLCache[RunKey, float] = TTLCache(100_000, 30)
        self._swept: TTLCache[RunKey, bool] = TTLCache(100_000, min(service.settings.idle_timeout, 60))
        self._next_sweep = 0.0
        self._idle_before = 0

    def step(self) -> None:
        self._sweep()
        wake = min([self._next_sweep, *(pending.due for pending in self._pending.values())])
        wait = min(max(wake - time.monotonic(), 0), 1)
        if len(self._pending) < _MAX_PENDING:
            self._take(self._consumer.poll(wait, _LINGER))
        else:
            time.sleep(wait)

        due = defaultdict(list)
        horizon = time.monotonic()
        for (project, run_id), pending in self._pending.items():
            if pending.due <= horizon:
                due[project].append(run_id)
        for project, run_ids in due.items():
            self._judge(project, run_ids[:_BATCH_RUNS])
        self._consumer.commit([pending.record for pending in self._pending.values()])

    def close(self) -> None:
        self._consumer.close()

    def _take(self, records: list[Record]) -> None:
        garbage = []
        for record in records:
            try:
                announcement = decode_announcement(record.value)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                garbage.append(letter(self._service, record, f"not an announcement: {error}"))
                continue
            key = (record.project, announcement.run_id)
            if key not in self._pending:
                self._pending[key] = _Pending(record, Request(announcement.cause), self._rests_until.get(key, 0))
            self._pending[key].request.add(announcement)
            if announcement.finished:
                self._pending[key].due = 0
        keep_garbage(self._service, garbage)

    def _judge(self, project: str, run_ids: list[str]) -> None:
        """Judge runs. If our own code fails on one, halving the batch finds it."""
        now = time.monotonic()
        requests = {}
        for run_id in run_ids:
            pending = self._pending[project, run_id]
            pending.request.patient = now - pending.since < _VISIBLE_SECONDS
            requests[run_id] = pending.request
        try:
            done = self._judging.judge(project, requests, self._idle_before)
        except Unavailable:
            raise
        except Exception as error:
            if len(run_ids) > 1:
                self._judge(project, run_ids[: len(run_ids) // 2])
                self._judge(project, run_ids[len(run_ids) // 2 :])
            else:
                key = (project, run_ids[0])
                keep_failures(self._service, [letter(self._service, self._pending[key].record, repr(error))])
                del self._pending[key]
            return
        # Rests end on a common beat, so that open runs fall due together and are loaded as one batch.
        beat = time.monotonic() // 0.25 * 0.25 + 0.25
        for run_id in run_ids:
            if run_id in done.not_visible:
                self._pending[project, run_id].due = beat + 0.25
            else:
                del self._pending[project, run_id]
        for run_id, events in done.open_runs.items():
            self._rests_until[project, run_id] = beat + min(1 + events // 1000, 20)

    def _sweep(self) -> None:
        """Announce the runs that have gone quiet. Quiet is measured where the writers are, so lag closes no run."""
        if time.monotonic() < self._next_sweep:
            return
        service = self._service
        timeout = service.settings.idle_timeout
        # Set first, so that a sweep that keeps failing does not keep runs from being judged.
        self._next_sweep = time.monotonic() + min(max(timeout / 4, 0.5), 10)
        now = time.time_ns() // 1_000_000
        self._idle_before = min(service.stream.oldest("writer") or now, now) - int(timeout * 1000)
        idle = defaultdict(list)
        for project, run_id in idle_runs(service.store, self._idle_before):
            if (project, run_id) not in self._swept:
                idle[project].append(run_id)
        for project, run_ids in idle.items():
            service.announce(project, run_ids, "idle")
            self._swept.update({(project, run_id): True for run_id in run_ids})
