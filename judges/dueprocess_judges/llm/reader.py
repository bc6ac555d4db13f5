"""Putting runs to a model, in the background: split, draw, ask, parse, combine. The service and commands share it."""

import asyncio
import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import msgspec
from anyio.from_thread import BlockingPortal, start_blocking_portal

from dueprocess_judges.llm.budget import Budget, Draw, Workload, draw
from dueprocess_judges.llm.completion import Model, Reply, input_tokens, request_id
from dueprocess_judges.llm.prompt import request_for
from dueprocess_judges.llm.questions import Answer, Question
from dueprocess_judges.llm.reply import combine, parse
from dueprocess_judges.llm.transcript import Part, split
from dueprocess_schemas.log import Event

T = TypeVar("T")
Answers = dict[str, Answer]
"""By each question's key."""

_MOST_PARTS = 50
"""So that one huge run cannot use up the budget."""
_USUAL_OUTPUT_TOKENS = 1000


class Source(Protocol):
    """Where replies come from: an API, or Batch files."""

    async def replies(self, request: dict[str, Any]) -> Sequence[Reply]:
        """The best of them is used. With none, the questions stay open."""

    async def close(self) -> None: ...


class Cache(Protocol):
    """Usable replies, by `request_id`."""

    def get(self, key: str, /) -> str | None: ...

    def __setitem__(self, key: str, reply: str, /) -> None: ...


@dataclass
class Job:
    """One run, and all that is asked of it."""

    questions: Sequence[Question]
    events: Sequence[Event] = field(repr=False)
    window: int
    priority: int = 1
    """0 for a run that somebody chose, which is read with no draw."""

    @cached_property
    def parts(self) -> list[Part]:
        return split(self.events, self.window)

    @cached_property
    def requests(self) -> list[dict[str, Any]]:
        return [request_for(self.questions, part) for part in self.parts] if len(self.parts) <= _MOST_PARTS else []

    def workload(self, model: Model, is_known: Callable[[dict[str, Any]], object] = lambda _: False) -> Workload:
        """An estimate, for the requests whose replies are not known."""
        tokens = [input_tokens(each) for each in self.requests if not is_known(each)] if self.questions else []
        cost = model.price(sum(tokens), len(tokens) * min(_USUAL_OUTPUT_TOKENS, model.output_tokens))
        return Workload(1, self.priority, len(tokens), sum(tokens), cost) if tokens else Workload()


class Reader:
    """Any thread may submit. Closing it abandons the requests in flight, and does not wait for the model."""

    def __init__(
        self, portal: BlockingPortal, model: Model, source: Source, budget: Budget | None, cache: Cache | None
    ) -> None:
        self.model, self.budget, self._portal, self._source, self._cache = model, budget, portal, source, cache
        self.room = 16 * model.concurrency
        """How many runs at a time keep it busy, when many are not drawn."""
        self.expected = Workload()
        """The runs that were given to `expect`."""
        self._drawn = 0
        self._estimated = self._paid = 0.0
        self._tasks: set[asyncio.Task[Any] | None] = set()

    @classmethod
    @contextmanager
    def open(
        cls, model: Model, source: Source, budget: Budget | None = None, cache: Cache | None = None
    ) -> Iterator["Reader"]:
        """With no budget, every run is read."""
        with start_blocking_portal() as portal:
            reader = cls(portal, model, source, budget, cache)
            try:
                yield reader
            finally:
                portal.call(reader._abandon)

    @property
    def capacity(self) -> float:
        """How many runs like those expected a whole budget covers."""
        return self.budget.capacity(self.expected) if self.budget and self.expected.runs else math.inf

    def expect(self, job: Job) -> bool:
        """Count a run before it is submitted, to learn what runs cost. False if it will cost nothing."""
        work = self._work(job)
        self.expected.add(work)
        return bool(work.runs)

    def submit(self, job: Job, ahead: float = 0) -> Future[Answers]:
        """`ahead` is how many runs the budget has yet to serve, with this one."""
        return self._portal.start_task_soon(self._read, job, ahead)

    def read_all(self, jobs: Iterable[tuple[T, Job]]) -> Iterator[tuple[T, Answers]]:
        """In the order given, for jobs that have all been expected. Only as many are held as keep the model busy."""
        ahead = self.expected.runs
        held: deque[tuple[T, Future[Answers]]] = deque()
        for item, job in jobs:
            costs = self._work(job).runs
            held.append((item, self.submit(job, ahead)))
            ahead -= costs
            while held and (len(held) >= self.room or held[0][1].done()):
                yield held[0][0], held.popleft()[1].result()
        yield from ((item, future.result()) for item, future in held)

    def complete(self, request: dict[str, Any]) -> Reply | None:
        """The reply to a request that is about no one run. None if there is none yet."""
        if known := self._cached(request):
            return Reply(known)
        reply = min(self._portal.call(self._replies, request), key=lambda each: bool(each.problem), default=None)
        if reply and reply.text and self._cache is not None:
            self._cache[request_id(self.model, request)] = reply.text
        return reply

    async def _replies(self, request: dict[str, Any]) -> Sequence[Reply]:
        self._tasks.add(asyncio.current_task())
        return await self._source.replies(request)

    def _work(self, job: Job) -> Workload:
        return job.workload(self.model, self._cached)

    def _cached(self, request: dict[str, Any]) -> str | None:
        return None if self._cache is None else self._cache.get(request_id(self.model, request))

    async def _abandon(self) -> None:
        tasks = [task for task in self._tasks if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._source.close()

    async def _read(self, job: Job, ahead: float) -> Answers:
        self._tasks.add(task := asyncio.current_task())
        try:
            answers = await self._answers(job, ahead) if job.questions else []
            return {question.key: answer for question, answer in zip(job.questions, answers, strict=False)}
        finally:
            self._tasks.discard(task)

    async def _answers(self, job: Job, ahead: float) -> list[Answer]:
        if not job.requests:
            why = f"the run would take {len(job.parts):,} calls, and {_MOST_PARTS} is the most; raise --rubric-window"
            return [Answer("failed", f"The model was not asked: {why}.")] * len(job.questions)
        work = self._work(job)
        chance = await self._draw(job, ahead) if work.runs and job.priority else Draw()
        if self.budget and not chance.read:
            reason = f"Skipped: the budget of {self.budget.limits} does not cover every run."
            return [Answer("skipped", reason, probability=chance.probability)] * len(job.questions)
        self._drawn += work.runs
        try:
            read = await asyncio.gather(*map(self._part, job.parts, job.requests, [job] * len(job.parts)))
        finally:
            self._drawn -= work.runs
        if None in read:
            return []
        parts, costs = zip(*filter(None, read), strict=True)
        answers = [combine(each) for each in zip(*parts, strict=True)]
        if answers[0].status == "skipped":
            chance = Draw(False, 0, False)
        elif sum(costs):
            self._estimated, self._paid = self._estimated + work.cost, self._paid + sum(costs)
        # A run's cost is the sum over its rubrics' results, and a fact has no result.
        rubrics = sum(not question.fact for question in job.questions)
        share = sum(costs) / (rubrics or 1) if self.model.prices else None
        marks = {"model": self.model.name, "probability": chance.probability, "uniform": chance.uniform}
        return [
            msgspec.structs.replace(answer, cost=None if question.fact else share, **marks)
            for question, answer in zip(job.questions, answers, strict=True)
        ]

    async def _draw(self, job: Job, ahead: float) -> Draw:
        if not (self.budget and self.expected.runs):
            return Draw()
        correction = self._paid / self._estimated if self._estimated else 1
        like = replace(self.expected, cost=self.expected.cost * correction)
        affordable, mean = await self.budget.affordable(like) - self._drawn, like.priority / like.runs
        return draw(random.random(), job.priority, affordable=affordable, expected=ahead, mean_priority=mean)

    async def _part(self, part: Part, request: dict[str, Any], job: Job) -> tuple[list[Answer], float] | None:
        """An answer to each question, and what they cost."""
        known = self._cached(request)
        best, cost = None, 0.0
        for reply in [Reply(known)] if known else await self._source.replies(request):
            cost += reply.cost
            unanswered = [Answer(reply.status, reply.problem)] * len(job.questions)
            answers = unanswered if reply.problem else parse(reply.text, job.questions, part)
            if best is None or _settled(answers) > _settled(best):
                best = answers
            if self._cache is not None and not known and _settled(answers) == len(answers):
                self._cache[request_id(self.model, request)] = reply.text
        return (best, cost) if best else None


def _settled(answers: Sequence[Answer]) -> int:
    return sum(answer.settled for answer in answers)
