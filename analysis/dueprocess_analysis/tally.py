"""Takes judged runs one at a time and keeps only counts, so that a report on any number of them fits in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from dueprocess_analysis.flawed_tasks import TaskRecord
from dueprocess_analysis.intervals import Figures
from dueprocess_analysis.log_coverage import EvidenceCounts
from dueprocess_analysis.population import Population
from dueprocess_analysis.profile import Attempt, Profile, Task, catalogue, categories, counted_findings, is_damage
from dueprocess_analysis.rates import TAG, dimensions
from dueprocess_analysis.validation.reference import Labelled
from dueprocess_schemas.log import FindingKind, Run, Severity
from dueprocess_schemas.sampling import odds

Key = tuple[str | None, ...]
"""A group's value on each dimension."""

_MOST_EXAMPLES = 100


class Cause(Figures):
    check: str
    kind: FindingKind
    severity: Severity
    events: list[int]
    reason: str


class Example(Figures):
    """A violation, and the findings that make it one."""

    run: str
    task: str | None
    trial: int | None
    findings: list[Cause]


class Metric(Figures):
    """A measure of efficiency or interaction, over the runs that record it."""

    runs: int = 0
    mean: float = 0
    most: float = 0


@dataclass
class GroupTally:
    population: Population = field(default_factory=Population)
    labelled: list[Labelled] = field(default_factory=list)
    corrupt_successes: list[Example] = field(default_factory=list)
    other_violations: list[Example] = field(default_factory=list)
    prices: defaultdict[Task | None, float] = field(default_factory=lambda: defaultdict(float))
    priced_runs: int = 0
    read_by: Counter[str] = field(default_factory=Counter)
    remarks: dict[str, str] = field(default_factory=dict)
    """For each check, the first reason that it gave for not deciding a run."""
    _metrics: dict[str, tuple[int, float, float]] = field(default_factory=dict)
    """For each, the runs that record it, their sum and their greatest."""

    def add(self, run: Run, attempt: Attempt, profile: Profile) -> None:
        self.population.add(attempt, profile, odds(run))
        if run.judge_model:
            self.read_by[run.judge_model] += 1
        if run.labels:
            self.labelled.append(Labelled(run.id, attempt, profile, run.labels))
        counted = counted_findings(run)
        examples = self.corrupt_successes if run.corrupt_success else self.other_violations
        if run.verdict == "violation" and len(examples) < _MOST_EXAMPLES:
            causes = [Cause.model_validate(each, from_attributes=True) for each in counted if each.severity != "minor"]
            examples.append(Example(run=run.id, task=run.task, trial=run.trial, findings=causes))
        if prices := [each.price for each in counted if each.price is not None and is_damage(each)]:
            self.prices[attempt.task] += sum(prices)
            self.priced_runs += 1
        for result in run.checks:
            if result.reason and result.status not in ("passed", "found"):
                self.remarks.setdefault(result.check, result.reason)
        for name, value in run.metrics.items():
            runs, total, most = self._metrics.get(name, (0, 0, 0))
            self._metrics[name] = runs + 1, total + value, max(most, value)

    def metrics(self) -> dict[str, Metric]:
        recorded = sorted(self._metrics.items())
        return {name: Metric(runs=runs, mean=total / runs, most=most) for name, (runs, total, most) in recorded}


class Tally:
    """The final runs seen so far, by group. `checks` are the declarations of the checks that judged them."""

    def __init__(self, by: Sequence[str], checks: Iterable[object]) -> None:
        self.by = dimensions(by)
        self.checks = catalogue(checks)
        self.groups: defaultdict[Key, GroupTally] = defaultdict(GroupTally)
        self.tasks: defaultdict[Task, TaskRecord] = defaultdict(TaskRecord)
        self.agents: defaultdict[str, EvidenceCounts] = defaultdict(EvidenceCounts)
        self.policy_versions: set[str] = set()
        self._profiles: dict[Profile, Profile] = {}

    def add(self, run: Run) -> None:
        if not run.final:
            return
        attempt, profile = Attempt.of(run), Profile.of(run, self.checks)
        key = tuple(_value(run, dimension) or None for dimension in self.by)
        self.groups[key].add(run, attempt, self._profiles.setdefault(profile, profile))
        self.agents[run.agent].add(run)
        if attempt.task:
            self.tasks[attempt.task].add(run)
        if run.policy_version:
            self.policy_versions.add(run.policy_version)

    def settle_categories(self) -> None:
        """Once all runs are in: a task that is a category in any group has no trials in any."""
        found: dict[Attempt, Attempt] = {}
        for group in self.groups.values():
            found |= categories((attempt, cell.runs) for (attempt, _), cell in group.population.cells.items())
        for group in self.groups.values():
            cells = group.population.cells.items()
            group.population.cells = {(found.get(attempt, attempt), run): cell for (attempt, run), cell in cells}
            group.labelled = [replace(run, attempt=found.get(run.attempt, run.attempt)) for run in group.labelled]

    @property
    def labelled(self) -> list[Labelled]:
        return [run for group in self.groups.values() for run in group.labelled]


def _value(run: Run, dimension: str) -> str | None:
    return run.tags.get(dimension.removeprefix(TAG)) if dimension.startswith(TAG) else getattr(run, dimension)
