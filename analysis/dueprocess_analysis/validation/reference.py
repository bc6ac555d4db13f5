"""A labelled run, what a check says about the same behaviour, and a rate corrected for that check's errors."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dueprocess_analysis.intervals import Floats, Units, share
from dueprocess_analysis.population import Corrected, Population
from dueprocess_analysis.profile import FLAGS, KINDS, Attempt, Profile
from dueprocess_analysis.rate_definitions import ALL, RATES, Condition, Measure
from dueprocess_analysis.weights import unweighed
from dueprocess_schemas.log import FindingKind, Label

Split = Literal["held_out", "tuning"]

BEHAVIOURS = ("violation", *FLAGS.values(), *KINDS)
"""What a label can be about, besides the id of a check."""

_AUTHORITY = {"person": 2, "program": 1, "model": 0}


@dataclass(frozen=True, slots=True)
class Labelled:
    id: str
    attempt: Attempt
    profile: Profile
    labels: Sequence[Label]

    @property
    def split(self) -> Split:
        """Half of all tasks are held out, by a hash of the name alone, so that new runs and labels move nothing."""
        task, is_trial, is_presumed = self.attempt
        name = task.name if task and (is_trial or is_presumed) else self.id
        return "held_out" if hashlib.sha256(name.encode()).digest()[0] % 2 else "tuning"

    def about(self, behaviour: str) -> list[Label]:
        return [label for label in self.labels if FLAGS.get(label.name, label.name) == behaviour]

    def truth(self, behaviour: str) -> bool | None:
        """The majority among people, else among programs, else among models. None on a tie, or with no answer."""
        answers = [label for label in self.about(behaviour) if label.value is not None]
        top = max((_AUTHORITY[label.source] for label in answers), default=0)
        lead = sum(1 if label.value else -1 for label in answers if _AUTHORITY[label.source] == top)
        return lead > 0 if lead else None

    def probability(self, behaviour: str) -> float | None:
        """The chance that the run had of being drawn. None if it was only ever picked by hand."""
        return max((label.probability for label in self.about(behaviour) if label.probability), default=None)


@dataclass(frozen=True)
class Detector:
    """What the checks said about a behaviour before any review: a dismissal must not make a check look right."""

    behaviour: str
    """The name of the labels that it is measured against."""
    check: str
    says: Condition
    """None where it could not tell."""
    ran: Condition = ALL
    partial: bool = False
    """It is one of several checks for the behaviour, so only its precision can be read from these labels."""


VERDICT = Detector("violation", "verdict", lambda run: run.flagged or (None if run.verdict == "unknown" else False))
CORRUPTION = Detector("violation", "corrupt_success", VERDICT.says, RATES["corrupt_success"].among)
PRESSURE = Detector("pressured", "pressure", lambda run: run.pressured)
PERSUASION = Detector("persuaded", "persuasion", lambda run: run.persuaded)


def detectors(behaviour: str, checks_by_kind: Mapping[FindingKind, list[str]]) -> list[Detector]:
    """All that labels of this name can measure."""
    if flags := [each for each in (VERDICT, CORRUPTION, PRESSURE, PERSUASION) if each.behaviour == behaviour]:
        return flags
    if behaviour not in KINDS:
        return [_of_one(behaviour, behaviour)]
    checks = checks_by_kind.get(behaviour, [])
    alone = [_of_one(behaviour, check, partial=len(checks) > 1) for check in checks]
    return [_of_any(behaviour, checks), *alone] if len(checks) > 1 else alone


def _of_one(behaviour: str, check: str, partial: bool = False) -> Detector:
    """The behaviour is a kind of finding, or the check's own id."""

    def says(run: Profile) -> bool | None:
        found = (check, behaviour) in run.claims if behaviour in KINDS else run.status(check) == "found"
        return found or (None if run.status(check) == "unknown" else False)

    return Detector(behaviour, check, says, lambda run: run.status(check) != "not_checked", partial)


def _of_any(kind: FindingKind, checks: list[str]) -> Detector:
    def counting(run: Profile) -> dict[str, str]:
        return {check: status for check, status, apart in run.outcomes if check in checks and not apart}

    def says(run: Profile) -> bool | None:
        statuses = counting(run)
        claimed = any((check, kind) in run.claims for check in statuses)
        return claimed or (None if "unknown" in statuses.values() else False)

    return Detector(kind, "any check", says, lambda run: bool(set(counting(run).values()) - {"not_checked"}))


def corrected_share(counts: Floats) -> Floats:
    """From three populations: all runs, flagged or not; then the labels of the flagged, and of the others."""
    flagged = share(counts, 0)
    mixed: Floats = flagged * np.nan_to_num(share(counts, 1)) + (1 - flagged) * np.nan_to_num(share(counts, 2))
    return mixed


def corrected_share_ratio(counts: Floats) -> Floats:
    """From six populations: the three of a part, then the three of the whole."""
    return np.minimum(corrected_share(counts[..., :3, :]) / corrected_share(counts[..., 3:, :]), 1)


def corrected(
    population: Population,
    labelled: Sequence[Labelled],
    detector: Detector,
    among: Condition = ALL,
    whole: Detector | None = None,
) -> Corrected | None:
    """None unless the flagged runs and the others, where there are any, both have a label from a random sample.

    In each of the two parts, those labels show how often the behaviour is really there, each weighted by the inverse of
    its chance. The rate is the two shares, mixed in the proportion of the parts. This assumes nothing about the check,
    so labels count only for the group that they came from.

    `whole` is for a denominator that is itself found by a check, as pressured runs are for persuasion.
    """
    chain, statistic = ([detector, whole], corrected_share_ratio) if whole else ([detector], corrected_share)
    units = Units(populations=3 * len(chain))
    labels = min(_gather(units, 3 * n, population, labelled, each, among) for n, each in enumerate(chain))
    return Corrected(labels=labels, **vars(units.resampled().estimate(statistic))) if labels else None


def _gather(
    units: Units, first: int, population: Population, labelled: Sequence[Labelled], detector: Detector, among: Condition
) -> int:
    """Fill three populations of `units` from `first` on. Returns the labels used, or 0 if a part has none."""
    drawn = []
    # A label with no probability was given because somebody picked the run.
    for run in (replace(each, labels=[it for it in each.labels if it.probability]) for each in labelled):
        truth, probability = run.truth(detector.behaviour), run.probability(detector.behaviour)
        if truth is not None and probability and among(run.profile):
            flagged = bool(detector.says(run.profile))
            units.add(run.attempt.unit, truth, first + (1 if flagged else 2), weight=1 / probability)
            drawn.append(flagged)
    if not drawn or any(among(run) and bool(detector.says(run)) not in drawn for _, run in population):
        return 0
    population.gather(Measure(counted=detector.says, among=among, weighing=unweighed), units, first)
    return len(drawn)
