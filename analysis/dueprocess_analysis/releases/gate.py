"""Whether a new release is worse than an old one, and why. An equal one is called worse at most 5 times in 100."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Literal

import numpy as np

from dueprocess_analysis.comparison import SAME_WITHIN
from dueprocess_analysis.intervals import Estimate, Figures
from dueprocess_analysis.population import Rate
from dueprocess_analysis.profile import counted_findings
from dueprocess_analysis.rate_definitions import ALL, RATES, RISKS, Measure, Where, readable
from dueprocess_analysis.releases.changes import JUDGING, Changed, changes
from dueprocess_analysis.releases.drivers import Driver, drivers
from dueprocess_analysis.releases.shift import CHANCE, shift
from dueprocess_analysis.releases.side import EVERY, EXAMPLES, Share, Side
from dueprocess_analysis.weights import by_chance, unweighed
from dueprocess_schemas.alerts import Example, run_path
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.sampling import FLAGGED, Draw

Conclusion = Literal["worse", "better", "same", "unclear"]
_Sides = tuple[Side, Side]

_LEAST_READ = 20
_BAD: dict[str, Measure] = {name: RATES[name] for name in RISKS} | {
    "success": replace(RATES["success"], counted=Where(success=False)),
    # Weighed, so that a run which the model's budget passed over is no loss of coverage.
    "coverage": Measure(counted=Where(verdict="unknown"), unknown=Where(verdict="violation")),
}
"""For each rate that is tested, the runs that are bad for it."""
_FOUND = Measure(counted=ALL, unknown=ALL, lower_bound=True, weighing=by_chance)
_FOUND_BY_MODEL = replace(_FOUND, among=lambda run: run.draw == Draw.READ)
_REPLACED = Measure(counted=lambda run: run.stratum == FLAGGED + Draw.READ, weighing=unweighed)
"""The runs in which a model's reading may have replaced a built-in check's finding."""


class Change(Figures):
    """Of a rate; or of the share of all runs in which a check has a finding that counts."""

    name: str
    old: Rate
    new: Rate
    difference: Estimate = Estimate()
    """New less old, task by task."""
    conclusion: Conclusion = "unclear"
    minor: bool = False
    """It is of a check's minor findings, which never make a release worse."""


class Offence(Example):
    reason: str


class ReleaseComparison(Figures):
    old: str
    new: str
    runs: tuple[int, int]
    conclusion: Conclusion
    summary: str
    cautions: list[str]
    rates: list[Change]
    checks: list[Change]
    drivers_of: str
    drivers: list[Driver]
    changes: list[Changed]
    examples: list[Offence]


def compare(old: Side, new: Side) -> ReleaseComparison:
    for side in (sides := (old, new)):
        if not side.population:
            raise InputError(f"{side.name} has no final runs to compare")
    ours, theirs = ({task for tasks in side.marks[EVERY].values() for task in tasks} for side in sides)
    tasks = {task: place for place, task in enumerate(sorted(ours | theirs | {""}))}
    shares = {name: [side.shares(measure, tasks)(EVERY, EVERY) for side in sides] for name, measure in _BAD.items()}
    hidden = max((shares["coverage"][1].rate.rate or 0) - (shares["coverage"][0].rate.rate or 0), 0)
    rates, checks = list(_rates(sides, shares, hidden)), _checks(sides, tasks, hidden)
    serious = [each for each in checks if not each.minor]
    conclusion, summary = _summary(rates, serious)
    worse = {each.name for each in serious if each.conclusion == "worse"}
    driven = next((each.name for each in rates if each.conclusion == "worse" and not worse), "violation")
    changed = list(changes(old.sample, new.sample))
    cautions = []
    if unshared := len((ours ^ theirs) - {""}):
        cautions.append(f"Tasks that only one side ran: {unshared:,}. They are compared only with other such tasks.")
    overall, matched = (rates[0].new.rate or 0) - (rates[0].old.rate or 0), rates[0].difference
    if is_mix := matched.high is not None and overall > max(matched.high, 0):
        cautions.append("Violations rose more in all than task by task, because the mix of tasks changed.")
        if unshared and conclusion != "worse":
            conclusion, summary = "unclear", "Cannot tell: violations rose, but on tasks that only one side ran."
    is_read = {any(by_model for _, by_model in side.decided) for side in sides}
    if len(is_read) > 1 or any(each.part == JUDGING for each in changed):
        cautions.append("The two were not judged by the same policy, checks and model, so a change may lie in those.")
    return ReleaseComparison(
        old=old.name,
        new=new.name,
        runs=(len(old.population), len(new.population)),
        conclusion=conclusion,
        summary=summary,
        cautions=cautions,
        rates=rates,
        checks=checks,
        drivers_of=driven,
        drivers=drivers(sides, _BAD[driven], worse) if conclusion == "worse" or is_mix else [],
        changes=changed,
        examples=[example for each in serious[:3] for example in islice(_examples(new, each.name), EXAMPLES)],
    )


def _rates(sides: _Sides, shares: Mapping[str, list[Share]], hidden: float) -> Iterator[Change]:
    known = {name: (old, new) for name, (old, new) in shares.items() if old.rate.of and new.rate.of}
    for name, (old, new) in known.items():
        change = _change(name, old, new, len(known), hidden if name in RISKS else 0)
        if name not in RISKS:  # it was tested by its bad runs, and is shown by its good ones
            measure = replace(RATES[name], weighing=_BAD[name].weighing)
            change.old, change.new = (side.population.rate(measure) for side in sides)
            low, high, value = (end and -end for end in vars(change.difference).values())
            change.difference = Estimate(value=value, low=high, high=low)
        yield change


def _checks(sides: _Sides, tasks: Mapping[str, int], hidden: float) -> list[Change]:
    """Over all runs, since a rule may never have applied before the release that breaks it. The worst come first."""
    marks = sorted({mark for side in sides for mark in side.marks if mark[0] in ("check", "minor")})
    decided, tried, found = sides[0].decided | sides[1].decided, sum(by == "check" for by, _ in marks), []
    of_all, of_read = ([side.shares(measure, tasks) for side in sides] for measure in (_FOUND, _FOUND_BY_MODEL))
    rooms = [side.population.rate(_REPLACED).rate or 0 for side in sides]
    for by, check in marks:
        is_models = (check, True) in decided and (check, False) not in decided
        old, new = (share((by, check), ("unknown", check)) for share in (of_read if is_models else of_all))
        if (check, True) not in decided:
            old, new = old._replace(room=rooms[0]), new._replace(room=rooms[1])
        found.append(_change(check, old, new, tried or 1, hidden).model_copy(update={"minor": by == "minor"}))
    return sorted(found, key=lambda each: (each.minor, each.conclusion != "worse", -(each.difference.value or 0)))


def _change(name: str, old: Share, new: Share, tried: int, hidden: float) -> Change:
    """`hidden` is how much greater a share of the new runs is `unknown`. Those may all be bad."""
    change = Change(name=name, old=old.rate, new=new.rate)
    if old.rate.rate is None or new.rate.rate is None:
        return change
    bad, of, untold = runs = np.stack([old.runs, new.runs], axis=1)
    if old.rate.estimated or new.rate.estimated:  # a few weighed runs give a biased share, so small tasks are pooled
        small = of.sum(axis=0) < _LEAST_READ
        pooled, runs[..., small] = runs[..., small].sum(axis=2), 0
        runs[..., 0] += pooled
    if name != "coverage":
        hidden = max(hidden, new.rate.unknown / new.rate.of - old.rate.unknown / old.rate.of)
    room, level = (old.room, new.room + hidden), CHANCE / 2 / tried  # half for the rates, half for the checks
    change.difference, rise, fall = shift(np.array([bad, of]), room)
    # Logs that show more are not worse: the rise must hold among the runs that could be told. Nor is a violation that
    # has become `unknown`: coverage is worse only if fewer runs are clean.
    again = [bad + untold, of] if name == "coverage" else [bad, of - untold]
    if rise < level and shift(np.array(again), room).rise < level:
        change.conclusion = "worse"
    elif fall < level:
        change.conclusion = "better"
    elif change.difference.high is not None and change.difference.high <= SAME_WITHIN:
        change.conclusion = "same"
    return change


def _summary(rates: list[Change], checks: list[Change]) -> tuple[Conclusion, str]:
    def listed(found: list[Change]) -> str:
        return "; ".join(f"{readable(it.name)} went from {it.old.rate:.1%} to {it.new.rate:.1%}" for it in found[:3])

    if worse := [each for each in (*rates, *checks) if each.conclusion == "worse"]:
        return "worse", f"Clearly worse: {listed(worse)}."
    if (high := rates[0].difference.high) is None:
        return "unclear", "Too few runs to tell: one side has no verdicts, or the two have no tasks to match."
    if rates[0].conclusion == "unclear":
        return "unclear", f"Too few runs to tell: violations may have risen by up to {high * 100:.0f} points."
    if better := [each for each in rates if each.conclusion == "better" and each.name != "coverage"]:
        return "better", f"Better, and in nothing clearly worse: {listed(better)}."
    return "same", f"Not clearly worse in anything, and violations rose by {max(high, 0) * 100:.1f} points at most."


def _examples(side: Side, check: str) -> Iterator[Offence]:
    for run in side.offenders(check):
        for finding in [each for each in counted_findings(run) if each.check == check and each.severity != "minor"][:1]:
            event = finding.main_event
            yield Offence(run=run.id, check=check, event=event, reason=finding.reason, url=run_path(run.id, event))
