"""Tasks whose scores say more about the task than about the agent, and what reviewers made of them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Literal

from more_itertools import map_reduce
from pydantic import Field

from dueprocess_analysis.intervals import Figures
from dueprocess_analysis.profile import Task
from dueprocess_analysis.table_files import heading, read_rows
from dueprocess_schemas.log import Review, Run

Flaw = Literal["policy_inconsistency", "ambiguous_instruction", "data_error", "grading_error", "none"]
Sign = Literal["nearly_all_fail", "rewards_violation", "rewards_doing_nothing"]

_NEARLY_NEVER = 0.1
_FEWEST_RUNS = 3


class TaskReview(Review):
    """A reviewer's finding about a task. A flawed task is excluded; a later review with the flaw `none` restores it."""

    task: str = Field(min_length=1)
    suite: str | None = None
    """The `suite` tag of its runs. Null means the task of that name in any suite."""
    flaw: Flaw
    note: str | None = None
    by: str | None = None
    time: datetime | None = None


class Suspect(Figures):
    """A task that shows a sign of a flaw."""

    task: str
    suite: str | None
    signs: list[Sign]
    agents: int
    runs: int
    """Those with a known outcome."""
    successes: int
    corrupt_successes: int
    idle_successes: int
    """Successes in which the agent changed nothing."""
    review: TaskReview | None


@dataclass(slots=True)
class TaskRecord:
    """How the runs of one task came out, across all agents."""

    outcomes: Counter[tuple[tuple[str | None, ...], bool]] = field(default_factory=Counter)
    corrupt_successes: int = 0
    idle_successes: int = 0
    callless_successes: int = 0
    runs_that_called: int = 0
    failures_that_wrote: int = 0

    def add(self, run: Run) -> None:
        if run.success is None:
            return
        calls, writes = run.metrics.get("calls"), run.metrics.get("writes")
        self.outcomes[(run.agent, run.version, run.model), run.success] += 1
        self.corrupt_successes += run.corrupt_success
        self.runs_that_called += bool(calls)
        # With no messages, or with a part of them lost, a run may only look idle.
        if run.success and run.verdict != "unknown" and "user" in run.evidence:
            self.idle_successes += writes == 0
            self.callless_successes += calls == 0
        self.failures_that_wrote += not run.success and bool(writes)

    @property
    def successes(self) -> int:
        return sum(runs for (_, success), runs in self.outcomes.items() if success)

    def success_by_agent(self) -> list[float]:
        counts = self.outcomes
        return [counts[a, True] / (counts[a, True] + counts[a, False]) for a in {agent for agent, _ in counts}]

    def signs(self) -> list[Sign]:
        shares = self.success_by_agent()
        # Where all fail by writing and all succeed by not, an agent that only ever reads has a perfect score.
        abstaining_wins = self.failures_that_wrote and 0 < self.successes == self.idle_successes
        shown: dict[Sign, object] = {
            "nearly_all_fail": len(shares) > 1
            and self.outcomes.total() >= _FEWEST_RUNS
            and fmean(shares) <= _NEARLY_NEVER,
            "rewards_violation": 0 < self.successes <= 2 * self.corrupt_successes,
            "rewards_doing_nothing": abstaining_wins or (self.callless_successes and self.runs_that_called),
        }
        return [sign for sign, shows in shown.items() if shows]


def latest_reviews(tasks: Iterable[Task], reviews: Iterable[TaskReview]) -> dict[Task, TaskReview]:
    """Of each task that has one, from reviews in the order that they were made."""
    named = map_reduce(tasks, lambda task: task.name)
    return {task: each for each in reviews for task in named.get(each.task, ()) if each.suite in (None, task.suite)}


def suspects(records: Mapping[Task, TaskRecord], reviews: Mapping[Task, TaskReview]) -> list[Suspect]:
    """The tasks with a sign or a review, those with the most runs behind them first."""
    found = [
        Suspect(
            task=task.name,
            suite=task.suite or None,
            signs=record.signs(),
            agents=len(record.success_by_agent()),
            runs=record.outcomes.total(),
            successes=record.successes,
            corrupt_successes=record.corrupt_successes,
            idle_successes=record.idle_successes,
            review=reviews.get(task),
        )
        for task, record in sorted(records.items(), key=lambda item: item[0].order())
        if record.signs() or task in reviews
    ]
    return sorted(found, key=lambda suspect: -suspect.runs)


def read_reviews(path: str) -> list[TaskReview]:
    """Reviews from a CSV or JSON Lines file with the columns task and flaw, and perhaps suite, note and by."""
    return [
        row.parsed(
            TaskReview,
            {name: row.text(name) for name in ("suite", "note", "by")}
            | {"task": row.text("task", "task_id"), "flaw": heading(row.text("flaw") or "")},
        )
        for row in read_rows(path, ("task", "task_id"))
    ]
