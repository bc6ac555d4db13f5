"""The model's worker: it puts the judges' questions to the model, and stores the answers.

Every question gets an answer, if only why there is none, so a judge never has to ask twice. The calls run in the
background, and a step never waits for them for long.
"""

import logging
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import msgspec
from more_itertools import map_reduce, unique_everseen

from dueprocess_judges.llm.budget import rest_of_day
from dueprocess_judges.llm.questions import Answer
from dueprocess_judges.llm.reader import Answers, Job, Reader
from dueprocess_judges.llm.transcript import digest_of
from dueprocess_schemas.log import Run
from dueprocess_server.judging.model import open_reader
from dueprocess_server.judging.questions import Due, answers_in, as_annotations
from dueprocess_server.service import Service
from dueprocess_server.workers.dead_letters import dead_letter, keep_failures, keep_garbage
from dueprocess_storage.annotations import read_annotations
from dueprocess_storage.runs import get_runs
from dueprocess_storage.spans import RunKey
from dueprocess_storage.spending import book, offer
from dueprocess_storage.stream import Record

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.5
# How long a replica may take to show the run that the judge wrote.
_VISIBLE_SECONDS = 30
_BATCH_WITH_NO_MODEL = 200

_NO_MODEL = Answer("skipped", "Skipped: the rubric worker has no model; give it --rubric-url and --rubric-model.")
_CHANGED = Answer("skipped", "Skipped: the run's events had changed or expired before the model could read them.")


@dataclass(eq=False)
class _Task:
    record: Record
    """No later offset of its partition is committed until the answers are stored."""
    due: Due
    known: Answers = field(default_factory=dict)
    """The answers that need no call."""
    future: Future[Answers] | None = None

    @property
    def run(self) -> RunKey:
        return self.record.project, self.due.run_id


class ModelWorker:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._consumer = service.stream.consumer("rubric")
        self._waiting: deque[_Task] = deque()
        self._asking: dict[RunKey, _Task] = {}
        self._closing = ExitStack()
        self._reader: Reader | None = None
        settings = service.settings
        if settings.has_model:
            self._reader = self._closing.enter_context(open_reader(settings, partial(book, service.store), "a day"))
            log.info("runs are read by %s, in at most %d calls a day", settings.rubric_model, settings.rubric_max_calls)

    def step(self) -> None:
        self._take()
        self._start()
        if self._asking:
            wait([each.future for each in self._asking.values() if each.future], _STEP_SECONDS)
        elif self._waiting:
            self._service.stopping.wait(_STEP_SECONDS)
        done = (task for task in self._asking.values() if task.future is None or task.future.done())
        for project, tasks in _by_project(done).items():
            self._store(project, tasks)
        self._consumer.commit(task.record for task in [*self._waiting, *self._asking.values()])

    def close(self) -> None:
        """What is in flight was not committed, so the next worker asks it again."""
        self._closing.close()
        self._consumer.close()

    def _take(self) -> None:
        """Take more only when little waits, so that a queue for a slow model grows in the stream and not here."""
        if len(self._waiting) > len(self._asking):
            owns = self._consumer.stay()
            self._waiting = deque(task for task in self._waiting if owns(task.record))
            return
        garbage = []
        for record in self._consumer.poll(0.05 if self._waiting or self._asking else 1):
            try:
                self._waiting.append(_Task(record, msgspec.json.decode(record.value, type=Due)))
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                garbage.append(dead_letter(self._service, record, f"not a question for a model: {error}"))
        keep_garbage(self._service, garbage)

    def _start(self) -> None:
        """A run has one task at a time, so that the next finds the answers of the last, and pays for none twice."""
        room = (self._reader.room if self._reader else _BATCH_WITH_NO_MODEL) - len(self._asking)
        free = unique_everseen((task for task in self._waiting if task.run not in self._asking), lambda task: task.run)
        store, reader, jobs = self._service.store, self._reader, {}
        for project, tasks in _by_project(islice(free, room)).items():
            ids = [task.due.run_id for task in tasks]
            runs, annotations = get_runs(store, project, ids), read_annotations(store, project, ids)
            for run_id, task in zip(ids, tasks, strict=True):
                if job := self._left(task, runs.get(run_id), answers_in(annotations[run_id])):
                    jobs[task] = job
        offered = sum(reader.expect(job) for job in jobs.values() if job.priority) if reader else 0
        ahead = self._expected_runs(reader, offered) if reader and offered else 0
        for number, (task, job) in enumerate(jobs.items()):
            task.future = reader.submit(job, ahead - number) if reader and job.questions else None
            self._asking[task.run] = task
            self._waiting.remove(task)

    def _left(self, task: _Task, run: Run | None, kept: Answers) -> Job | None:
        """Note the answers that need no call, and return what is left to ask. None until the store shows the run."""
        due, digest = task.due, digest_of(run.events) if run else None
        left = [each for each in due.questions if each.key not in kept or (due.again and not kept[each.key].settled)]
        changed = {each.key: _CHANGED for each in left if each.transcript != digest}
        if changed and not self._service.store.local and time.time() - task.record.received / 1000 < _VISIBLE_SECONDS:
            return None
        questions = [each for each in left if each.key not in changed]
        no_model = {} if self._reader else {each.key: _NO_MODEL for each in questions}
        task.known = changed | no_model if run else {}
        return Job(questions, run.events if run else (), self._service.settings.rubric_window, due.priority)

    def _expected_runs(self, reader: Reader, offered: int) -> float:
        """Those that the day's budget has yet to serve, with these."""
        lately, hours_seen = offer(self._service.store, offered)
        return rest_of_day(
            waiting=max(self._service.stream.lag("rubric") - len(self._asking), offered),
            offered=lately,
            hours_seen=hours_seen,
            hours_left=24 - time.time() % 86_400 / 3600,
            capacity=reader.capacity,
        )

    def _store(self, project: str, tasks: list[_Task]) -> None:
        service = self._service
        annotations, broken, repeats = [], [], []
        for task in tasks:
            try:
                answers = task.known | (task.future.result() if task.future else {})
            except Exception as error:
                broken.append(dead_letter(service, task.record, repr(error)))
                continue
            annotations += as_annotations(task.due.run_id, answers)
            # A worker may have died between storing answers and announcing them.
            repeats += [] if answers else [task.due.run_id]
            for reason in {answer.reason for answer in answers.values() if answer.status == "failed"}:
                log.warning("a rubric or a fact failed: %r", reason)
        if annotations:
            service.annotate(project, annotations, cause="rubric")
        service.announce(project, repeats, "rubric")
        keep_failures(service, broken)
        for task in tasks:
            del self._asking[task.run]


def _by_project(tasks: Iterable[_Task]) -> dict[str, list[_Task]]:
    return map_reduce(tasks, lambda task: task.record.project)
