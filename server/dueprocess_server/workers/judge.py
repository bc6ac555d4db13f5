"""The judge worker: which runs to judge, when, and in which process."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import msgspec
from cachetools import TTLCache
from more_itertools import interleave_longest, map_reduce, partition

from dueprocess_judges.policy.patterns import globs
from dueprocess_schemas.errors import Unavailable
from dueprocess_server.judging.batch import Job, Request, Result
from dueprocess_server.judging.judge import BatchJudge, policy_files
from dueprocess_server.judging.load import load
from dueprocess_server.judging.write import write
from dueprocess_server.service import Service
from dueprocess_server.workers.dead_letters import dead_letter, keep_failures, keep_garbage, mark_not_judged
from dueprocess_server.workers.judge_process import Crashed, JudgeProcess
from dueprocess_storage.announcements import Announcement, decode_announcement
from dueprocess_storage.judgements import idle_runs, save_policy_texts
from dueprocess_storage.spans import RunKey
from dueprocess_storage.stream import Record

log = logging.getLogger(__name__)

_BATCH_RUNS, _LARGE_RUNS = 500, 8
_RUNS_FOR_A_SECOND_JUDGE = 500
# A turn that can bring no major finding waits, if so many do: this many seconds, or until nothing has come for those.
_MANY_WAITING, _LONGEST_WAIT, _QUIET = 50, 10, 2
_MAX_PENDING = 20_000
_LINGER = 0.05
# How long a replica may take to show an announced write, before the run is judged without it.
_VISIBLE_SECONDS = 30
# Once may be no fault of the run's.
_CRASHES_ALONE = 2

AnyJudge = BatchJudge | JudgeProcess


@dataclass
class _Pending:
    record: Record
    """The run's first announcement; no later offset of its partition is committed until the run is judged."""
    request: Request
    due: float
    agent: str
    can_wait: bool = True
    """All that has come is more of an open run, in which no check could find anything grave yet."""
    since: float = field(default_factory=time.monotonic)
    batch_runs: int = _BATCH_RUNS
    """The largest batch that it may be in. Each crash halves it, until the run at fault is alone."""
    crashes_alone: int = 0


class _Running(NamedTuple):
    judge: AnyJudge
    project: str
    runs: dict[str, _Pending]


class JudgeWorker:
    """A run is in one job at a time. What is announced of it meanwhile waits for the next.

    The first judge takes no large run, so small ones never wait behind one. The second takes those, and helps with
    a backlog.
    """

    def __init__(self, service: Service, judges: Sequence[AnyJudge] = ()) -> None:
        self._service = service
        self._judges = judges or [BatchJudge(service.redactor, has_model=service.settings.has_model) for _ in range(2)]
        self._consumer = service.stream.consumer("judge")
        self._threads = ThreadPoolExecutor(len(self._judges), "judge")
        self._pending: dict[RunKey, _Pending] = {}
        self._running: dict[Future[list[Result]], _Running] = {}
        self._not_before: TTLCache[RunKey, float] = TTLCache(100_000, 30)
        self._swept: TTLCache[RunKey, bool] = TTLCache(100_000, min(service.settings.idle_timeout, 60))
        self._crashing: TTLCache[RunKey, bool] = TTLCache(100_000, 3600)
        self._large: TTLCache[RunKey, bool] = TTLCache(100_000, 3600)
        self._served: dict[str, float] = {}
        """When each project last had a job."""
        self._saved_version = ""
        self._next_sweep = self._last_taken = 0.0
        self._idle_before = 0

    def step(self) -> None:
        self._sweep()
        wake = min([self._next_sweep, *(pending.due for pending in self._pending.values() if not pending.can_wait)])
        timeout = 0 if self._running else min(max(wake - time.monotonic(), 0), 1)
        if len(self._pending) < _MAX_PENDING:
            self._take(self._test_of_waiting(), self._consumer.poll(timeout, _LINGER if timeout else 0))
        else:
            time.sleep(timeout)
        if time.monotonic() > self._last_taken + _QUIET or len(self._pending) >= _MAX_PENDING:
            for pending in self._pending.values():
                pending.can_wait = False

        self._dispatch()
        for future in wait(self._running, _LINGER, FIRST_COMPLETED).done:
            self._receive(future)
        self._dispatch()
        out = [pending for job in self._running.values() for pending in job.runs.values()]
        self._consumer.commit([pending.record for pending in (*self._pending.values(), *out)])

    def close(self) -> None:
        for judge in self._judges:
            judge.close()
        self._threads.shutdown()
        self._consumer.close()

    def _take(self, can_wait: Callable[[Announcement], bool], records: list[Record]) -> None:
        if not records:
            return
        garbage = []
        for record in records:
            try:
                announcement = decode_announcement(record.value)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                garbage.append(dead_letter(self._service, record, f"not an announcement: {error}"))
                continue
            key = (record.project, announcement.run_id)
            due = self._not_before.get(key, 0)
            if key not in self._pending:
                self._pending[key] = _Pending(record, Request(announcement.cause), due, announcement.agent)
                if key in self._crashing:
                    self._pending[key].batch_runs = 1
            pending = self._pending[key]
            pending.request.add(announcement)
            pending.due = 0 if announcement.finished else min(pending.due, due)
            pending.can_wait = pending.can_wait and can_wait(announcement)
        self._last_taken = time.monotonic()
        self._end_waits()
        keep_garbage(self._service, garbage)

    def _test_of_waiting(self) -> Callable[[Announcement], bool]:
        """Until a run is final, the only checks that look at it are rules on tools, and plug-ins that ask to.

        A minor finding changes no verdict and raises no alert, so it can wait too.
        """
        policies = self._service.policies.current()
        if not all(check.final_only for check in policies.plugins):
            return lambda _: False
        overrides = ((policy, *each) for policy in policies.members for each in policy.spec.checks.items())
        raised = [policy.full_id(name) for policy, name, each in overrides if each.severity not in (None, "minor")]
        rules = [rule for policy in policies.members for rule in policy.rules]

        @cache
        def is_covered(tool: str) -> bool:
            covering = (rule.check for rule in rules if rule.covers and (not tool or rule.covers(tool)))
            return any(check.severity != "minor" or globs(raised)(check.id) for check in covering)

        return lambda each: not (each.finished or each.tools is None or any(map(is_covered, each.tools)))

    def _end_waits(self) -> None:
        """A few at a time, so that they ride in the jobs of others and delay those little."""
        waiting = [pending for pending in self._pending.values() if pending.can_wait]
        seconds = min(_LONGEST_WAIT, self._service.settings.idle_timeout / 2) if len(waiting) > _MANY_WAITING else 0
        for pending in waiting[: _MANY_WAITING + len(waiting) // 10]:
            pending.can_wait = pending.since + seconds > self._last_taken

    def _dispatch(self) -> None:
        for judge in self._judges:
            if all(each.judge is not judge for each in self._running.values()) and (keys := self._next_runs(judge)):
                project = keys[0][0]
                job = self._job(project, {key[1]: self._pending[key] for key in keys})
                takes_large = judge is self._judges[-1]
                future = self._threads.submit(
                    self._service.health.step("judge")(_run), self._service, judge, job, takes_large
                )
                self._running[future] = _Running(judge, project, {key[1]: self._pending.pop(key) for key in keys})
                self._served[project] = time.monotonic()

    def _next_runs(self, judge: AnyJudge) -> list[RunKey]:
        """Of the project that has gone longest without a job, a run of each agent in turn."""
        due = self._due()
        self._service.runs_due = len(due)
        small, large = map(list, partition(self._large.__contains__, due))
        is_first, is_last = judge is self._judges[0], judge is self._judges[-1]
        if is_last and large:
            due, most = large, _LARGE_RUNS
        elif small and (is_first or len(small) >= _RUNS_FOR_A_SECOND_JUDGE):
            due, most = small, _BATCH_RUNS
        else:
            return []
        project = min(dict.fromkeys(key[0] for key in due), key=lambda project: self._served.get(project, 0))
        of_agent = map_reduce((key for key in due if key[0] == project), lambda key: self._pending[key].agent)
        keys = list(interleave_longest(*of_agent.values()))
        size = self._pending[keys[0]].batch_runs
        return [key for key in keys if self._pending[key].batch_runs == size][: min(size, most)]

    def _job(self, project: str, runs: dict[str, _Pending]) -> Job:
        store, now = self._service.store, time.monotonic()
        for pending in runs.values():
            pending.request.waits = not store.local and now - pending.since < _VISIBLE_SECONDS
        requests = {run_id: pending.request for run_id, pending in runs.items()}
        # A replay follows an edit that the API has seen, and this process may not have yet.
        policies = self._service.policies.current(fresh=any(each.cause == "replay" for each in requests.values()))
        if policies.version != self._saved_version:
            save_policy_texts(store, policies.version, policies.texts)
            self._saved_version = policies.version
        return Job(project, requests, policy_files(policies), self._idle_before)

    def _due(self) -> list[RunKey]:
        now = time.monotonic()
        due = [key for key, pending in self._pending.items() if pending.due <= now and not pending.can_wait]
        for job in self._running.values():
            due = [key for key in due if key[1] not in job.runs or key[0] != job.project]
        return sorted(due, key=lambda key: self._pending[key].since)

    def _receive(self, future: Future[list[Result]]) -> None:
        _, project, runs = self._running.pop(future)
        try:
            results = self._results(future, project, runs)
            if failed := {run_id: reason for result in results for run_id, reason in result.failed.items()}:
                letters = [dead_letter(self._service, runs[run_id].record, reason) for run_id, reason in failed.items()]
                keep_failures(self._service, letters)
                mark_not_judged(self._service, project, {run_id: runs[run_id].request for run_id in failed})
        except Exception:
            for run_id, pending in runs.items():
                self._put_back((project, run_id), pending)
            raise
        # Delays end on a common tick, so that open runs fall due together and are loaded as one batch.
        tick = time.monotonic() // 0.25 * 0.25 + 0.25
        for result in results:
            for run_id, is_large in result.left.items():
                if is_large:
                    self._large[project, run_id] = True
                self._put_back((project, run_id), runs[run_id])
            for run_id in result.not_visible | result.rewrites.run_ids:
                waited = tick - runs[run_id].since if run_id in result.rewrites.run_ids else 0
                runs[run_id].due = tick + 0.25 + min(waited // 4, 60)
                self._put_back((project, run_id), runs[run_id])
            for run_id, events in result.open_runs.items():
                due = self._not_before[project, run_id] = tick + min(1 + events // 1000, 20)
                if (later := self._pending.get((project, run_id))) and not later.request.finished:
                    later.due = due

    def _results(self, future: Future[list[Result]], project: str, runs: dict[str, _Pending]) -> list[Result]:
        try:
            return future.result()
        except Crashed as crash:
            log.warning("%s, with a batch of %d runs", crash, len(runs))
            self._service.metrics.count("", "role_errors")
            for run_id, pending in runs.items():
                pending.batch_runs = (len(runs) + 1) // 2
                pending.crashes_alone += len(runs) == 1
                if pending.crashes_alone >= _CRASHES_ALONE:
                    self._crashing[project, run_id] = True
                    return [Result(failed={run_id: f"{crash} on this run"})]
                self._put_back((project, run_id), pending)
            return []

    def _put_back(self, key: RunKey, pending: _Pending) -> None:
        if later := self._pending.get(key):
            pending.request.join(later.request)
        self._pending[key] = pending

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


def _run(service: Service, judge: AnyJudge, job: Job, takes_large: bool) -> list[Result]:
    """Load, judge and write one batch. If a step fails for all of it, halving the job finds the run at fault."""
    try:
        if not (batch := next(load(service, job), None)):
            return []
        left = batch.spans.is_large
        if not takes_large and all(left.values()):
            return [Result(left=left)]
        result = judge.judge(batch)
        write(service, batch, result)
        return [replace(result, left={run_id: left[run_id] for run_id in left if run_id not in batch.spans.sources})]
    except (Unavailable, Crashed):
        raise
    except Exception as error:
        if len(requests := list(job.requests.items())) == 1:
            return [Result(failed=dict.fromkeys(job.requests, repr(error)))]
    halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
    return [
        result for half in halves for result in _run(service, judge, replace(job, requests=dict(half)), takes_large)
    ]
