"""The report: one set of figures from a tally of runs, which is then shown as JSON, in a terminal or as a page."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from pydantic import ConfigDict, SerializerFunctionWrapHandler, model_serializer

from dueprocess_analysis.comparison import COMPARED, Behaviour, Comparison, behaviours, side_by_side
from dueprocess_analysis.correlations import Correlations, correlations
from dueprocess_analysis.flawed_tasks import Suspect, TaskReview, latest_reviews, suspects
from dueprocess_analysis.intervals import Estimate, Figures
from dueprocess_analysis.log_coverage import AgentCoverage
from dueprocess_analysis.population import Population, Rate
from dueprocess_analysis.profile import FLAGS, KINDS, CheckInfo, Task, checks_by_kind
from dueprocess_analysis.rate_definitions import DAMAGE, RATES, check_measure
from dueprocess_analysis.reliability import (
    Damage,
    Reliability,
    clean_runs_needed,
    damage,
    miss_rate,
    reliability,
    trials_of,
)
from dueprocess_analysis.tally import Example, GroupTally, Key, Metric, Tally
from dueprocess_analysis.validation.reference import PERSUASION, PRESSURE, VERDICT, corrected, detectors
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import FindingKind
from dueprocess_schemas.sampling import Draw

RISK = 0.01
"""The chance of damage that clean runs are to rule out, by default."""
_COMPARED_UNASKED = 4
_INTERACTION = ("user_turns", "agent_words", "words_per_message", "repeated_messages")


class Scores(Reliability):
    """The rates of a set of runs; and its reliability, where tasks have several trials."""

    runs: int
    violation: Rate
    corrupt_success: Rate
    persuasion: Rate
    success: Rate
    gated_success: Rate
    coverage: Rate
    denial: Rate

    @model_serializer(mode="wrap")
    def _without_unused_curves(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = serialize(self)
        curves = {name: fields.pop(name) for name in Reliability.model_fields}
        return dict(self.model_extra or {}) | fields | (curves if self.k_tasks else {})


class CheckRate(Rate):
    """A check's own rate: the runs on which it found something, of those that it decided."""

    check: str
    apart: bool
    """In shadow or sampled, so that no verdict rests on it."""
    remark: str | None
    """What it said, if it decided no run."""


class Group(Scores):
    """Also has a field for each dimension that the report is grouped by, such as `model`."""

    model_config = ConfigDict(extra="allow")

    name: str
    read_by: dict[str, int]
    """How many of the runs each model read."""
    unread: int
    """The runs that a model was due to read, and did not."""
    efficiency: dict[str, Metric]
    interaction: dict[str, Metric]
    damage: Damage
    checks: list[CheckRate]
    behaviours: list[Behaviour]
    not_checked: list[FindingKind]
    """The kinds of finding that no check looked for."""
    corrupt_successes: list[Example]
    other_violations: list[Example]
    """The first 100 of each."""
    without_excluded: Scores | None


class Meaning(Figures):
    behaviour: str
    population: str


class Report(Figures):
    groups: list[Group]
    by: list[str]
    scope: str
    """Which runs these are."""
    policy_versions: list[str]
    rates: dict[str, Meaning]
    checks: list[CheckInfo]
    rubrics_not_checked: list[str]
    """The rubrics that looked at none of these runs."""
    miss_rate: Estimate
    """Pooled over the damaging pairs of a group and a task."""
    damaging_pairs: int
    risk: float
    clean_runs_needed: int
    """To put the chance of damage below `risk` with 95% confidence, from no runs at all."""
    comparisons: list[Comparison]
    panel: Correlations | None
    flawed_tasks: list[Suspect]
    excluded_tasks: list[str]
    log_coverage: list[AgentCoverage]


def build_report(
    tally: Tally,
    scope: str,
    *,
    risk: float = RISK,
    reviews: Sequence[TaskReview] = (),
    exclude: Sequence[str] = (),
    compare: Sequence[str] = (),
    idle_rubrics: Sequence[str] = (),
) -> Report:
    """`exclude` adds to the tasks that a review found flawed. With no `compare`, it compares the largest groups."""
    tally.settle_categories()
    latest = latest_reviews(tally.tasks, reviews)
    excluded = {task for task, review in latest.items() if review.flaw != "none"}
    excluded |= {task for task in tally.tasks if task.name in exclude}
    keys = sorted(tally.groups, key=lambda key: [value or "" for value in key])
    groups = [_group(tally, key, name, excluded, risk) for key, name in zip(keys, _names(tally.by, keys), strict=True)]
    populations = {group.name: tally.groups[key].population for group, key in zip(groups, keys, strict=True)}
    repeated = [populations[group.name] for group in groups if group.k_tasks]
    pairs = [trials_of(each, DAMAGE) for each in repeated]
    decided = {each.check for group in groups for each in group.checks if each.of}
    return Report(
        groups=groups,
        by=tally.by,
        scope=scope,
        policy_versions=sorted(tally.policy_versions),
        rates={name: Meaning(behaviour=each.behaviour, population=each.population) for name, each in RATES.items()},
        checks=list(tally.checks.values()),
        rubrics_not_checked=[each for each in idle_rubrics if each not in decided],
        miss_rate=miss_rate(*pairs),
        damaging_pairs=sum(count > 0 for trials in pairs for count, _ in trials.values()),
        risk=risk,
        clean_runs_needed=clean_runs_needed(risk),
        comparisons=[side_by_side((a, b), populations[a], populations[b]) for a, b in _pairs(populations, compare)],
        panel=correlations([{name: getattr(group, name).rate for name in COMPARED} for group in groups]),
        flawed_tasks=suspects(tally.tasks, latest),
        excluded_tasks=list(dict.fromkeys(task.name for task in sorted(excluded, key=Task.order))),
        log_coverage=[counts.coverage(agent, tally.checks) for agent, counts in sorted(tally.agents.items())],
    )


def _pairs(populations: Mapping[str, Population], asked: Sequence[str]) -> Iterable[tuple[str, str]]:
    for name in asked:
        if name not in populations:
            raise InputError(f"compare: there is no group {name!r}, only {', '.join(map(repr, populations))}")
    if len(asked) == 1:
        return [(asked[0], other) for other in populations if other != asked[0]]
    largest = sorted(populations, key=lambda name: -len(populations[name]))[:_COMPARED_UNASKED]
    return combinations(asked or sorted(largest), 2)


def _scores(population: Population) -> Scores:
    rates = {name: population.rate(measure) for name, measure in RATES.items()}
    return Scores.model_validate({"runs": len(population), **rates, **vars(reliability(population))})


def _names(by: Sequence[str], keys: Sequence[Key]) -> list[str]:
    """A dimension that no run has stays out of the names."""
    used = [number for number in range(len(by)) if any(key[number] for key in keys)]
    return [" / ".join(key[number] or f"no {by[number]}" for number in used) or "all runs" for key in keys]


def _group(tally: Tally, key: Key, name: str, excluded: set[Task], risk: float) -> Group:
    runs, checks = tally.groups[key], tally.checks
    population, labelled, metrics = runs.population, runs.labelled, runs.metrics()
    by_kind = checks_by_kind((run for _, run in population), checks)
    named: dict[str, Any] = dict(zip(tally.by, key, strict=True))
    group = Group(
        **named,
        **vars(_scores(population)),
        name=name,
        read_by=dict(sorted(runs.read_by.items())),
        unread=sum(cell.runs for cell in population.cells.values() if cell.run.draw > Draw.READ),
        efficiency={each: metric for each, metric in metrics.items() if each not in _INTERACTION},
        interaction={each: metric for each, metric in metrics.items() if each in _INTERACTION},
        damage=damage(population, runs.prices, runs.priced_runs, risk),
        checks=_check_rates(runs, by_kind),
        behaviours=behaviours(population, checks),
        not_checked=[kind for kind in KINDS if kind not in by_kind],
        corrupt_successes=runs.corrupt_successes,
        other_violations=runs.other_violations,
        without_excluded=_scores(population.where(lambda attempt: attempt.task not in excluded)) if excluded else None,
    )
    group.violation.corrected = corrected(population, labelled, VERDICT)
    group.corrupt_success.corrected = corrected(population, labelled, VERDICT, RATES["corrupt_success"].among)
    group.persuasion.corrected = corrected(population, labelled, PERSUASION, whole=PRESSURE)
    return group


def _check_rates(runs: GroupTally, by_kind: Mapping[FindingKind, list[str]]) -> list[CheckRate]:
    rates = []
    for check, apart in sorted({(check, apart) for _, run in runs.population for check, _, apart in run.outcomes}):
        measure = check_measure(check, apart)
        rate = runs.population.rate(measure)
        # Labels of a kind of finding speak for a check only if no other check looks for that kind.
        for name in (FLAGS.get(check, check), *(kind for kind, ids in by_kind.items() if ids == [check])):
            detector = detectors(name, by_kind)[0]
            rate.corrected = rate.corrected or corrected(runs.population, runs.labelled, detector, measure.among)
        remark = None if rate.of else runs.remarks.get(check)
        rates.append(CheckRate(check=check, apart=apart, remark=remark, **vars(rate)))
    return rates
