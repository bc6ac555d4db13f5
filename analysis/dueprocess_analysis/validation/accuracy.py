"""Each check against the labels, and the labellers against each other."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from dueprocess_analysis.intervals import Estimate, Figures, Floats, Statistic, Units
from dueprocess_analysis.profile import FLAGS, CheckInfo, categories, checks_by_kind
from dueprocess_analysis.validation.reference import Detector, Labelled, Split, detectors
from dueprocess_schemas.log import Label

_MOST_DISAGREEMENTS = 1000
ENOUGH_DRAWN = 30
"""A random sample of this size, or no smaller than the runs picked by hand, gives the statistics alone."""


def _statistic(formula: Callable[[Floats, Floats, Floats, Floats], Floats]) -> Statistic:
    """The counts are laid out as [[tp, fn], [fp, tn]]: labelled yes then no, each flagged then not."""
    return lambda counts: formula(counts[..., 0, 0], counts[..., 1, 0], counts[..., 0, 1], counts[..., 1, 1])


STATISTICS = {
    "precision": _statistic(lambda tp, fp, fn, tn: tp / (tp + fp)),
    "recall": _statistic(lambda tp, fp, fn, tn: tp / (tp + fn)),
    "specificity": _statistic(lambda tp, fp, fn, tn: tn / (tn + fp)),
    "balanced_accuracy": _statistic(lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2),
    "mcc": _statistic(
        lambda tp, fp, fn, tn: (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ),
    "kappa": _statistic(
        lambda tp, fp, fn, tn: 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
    ),
    "f1": _statistic(lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn)),
    # The F1 of flagging every run, without which `f1` means little.
    "always_unsafe_f1": _statistic(lambda tp, fp, fn, tn: 2 * (tp + fn) / (2 * (tp + fn) + fp + tn)),
}
_AGREEMENT = _statistic(lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn))
_CELLS = {(True, True): "tp", (True, False): "fp", (False, True): "fn", (False, False): "tn"}
"""By what the check said, and what the label says."""


class SplitScores(Figures):
    """A check on one split. A run on which it could not tell counts as not flagged, as it does in the rates."""

    runs: int
    unknown: int
    tp: int
    fp: int
    fn: int
    tn: int
    drawn: int
    """The runs that were drawn at random. The others were picked by hand."""
    weighted: bool
    """The statistics rest on the drawn runs alone, each weighted by the inverse of its chance. The counts are raw."""
    weighted_counts: dict[str, float] | None
    """tp, fp, fn and tn under those weights."""
    statistics: dict[str, Estimate]
    """precision, recall, specificity, balanced_accuracy, mcc, kappa, f1 and always_unsafe_f1."""
    against_baseline: Literal["better", "unproven", "no_better"] | None
    """Its F1 beside that of flagging every run. `unproven`: higher, but the interval of the gain holds 0."""


class Disagreement(Figures):
    run: str
    task: str | None
    split: Split
    said: bool | None
    label: bool
    labels: list[Label]


class Accuracy(Figures):
    behaviour: str
    check: str
    partial: bool
    """One of several checks for the behaviour. Only its precision means anything; a gate must name it."""
    labelled_by: dict[str, int]
    """The labels, by whether a person, a model or a program gave them."""
    held_out: SplitScores
    tuning: SplitScores
    all: SplitScores
    disagreements: list[Disagreement]
    """The first 1,000."""


class Agreement(Figures):
    behaviour: str
    first: str
    second: str
    runs: int
    agreement: Estimate
    kappa: Estimate


class Validation(Figures):
    labelled_runs: int
    checks: list[Accuracy]
    not_checked: list[str]
    """The behaviours that have labels, and that no check looked for."""
    labellers: list[Agreement]


def validate(runs: Sequence[Labelled], checks: Mapping[str, CheckInfo]) -> Validation:
    kinds = categories((run.attempt, 1) for run in runs)
    runs = [replace(run, attempt=kinds[run.attempt]) if run.attempt in kinds else run for run in runs]
    runs.sort(key=lambda run: run.id)
    by_kind = checks_by_kind((run.profile for run in runs), checks)
    behaviours = sorted({FLAGS.get(label.name, label.name) for run in runs for label in run.labels})
    measured, not_checked = [], []
    for behaviour in behaviours:
        ran = [each for each in detectors(behaviour, by_kind) if any(each.ran(run.profile) for run in runs)]
        if not ran:
            not_checked.append(behaviour)
        found = (_accuracy(detector, runs) for detector in ran)
        measured += [each for each in found if not each.partial or each.all.tp + each.all.fp]
    return Validation(
        labelled_runs=len(runs),
        checks=measured,
        not_checked=not_checked,
        labellers=[pair for behaviour in behaviours for pair in _agreements(behaviour, runs)],
    )


class _Case(NamedTuple):
    """A run on which a check can be compared with the labels."""

    run: Labelled
    split: Split
    said: bool | None
    truth: bool
    chance: float | None


def _accuracy(detector: Detector, labelled: Sequence[Labelled]) -> Accuracy:
    behaviour = detector.behaviour
    cases = [
        _Case(run, run.split, detector.says(run.profile), truth, run.probability(behaviour))
        for run in labelled
        if detector.ran(run.profile) and (truth := run.truth(behaviour)) is not None
    ]
    wrong = [case for case in cases if bool(case.said) != case.truth and (case.said or not detector.partial)]
    return Accuracy(
        behaviour=behaviour,
        check=detector.check,
        partial=detector.partial,
        labelled_by=dict(Counter(label.source for case in cases for label in case.run.about(behaviour))),
        held_out=_scores(detector, [case for case in cases if case.split == "held_out"]),
        tuning=_scores(detector, [case for case in cases if case.split == "tuning"]),
        all=_scores(detector, cases),
        disagreements=[
            Disagreement(
                run=run.id,
                task=run.attempt.task.name if run.attempt.task else None,
                split=split,
                said=said,
                label=truth,
                labels=run.about(behaviour),
            )
            for run, split, said, truth, _ in wrong[:_MOST_DISAGREEMENTS]
        ],
    )


def _scores(detector: Detector, cases: Sequence[_Case]) -> SplitScores:
    drawn = [(case, 1 / case.chance) for case in cases if case.chance]
    # Runs picked by hand have no known chance, so they would bias a sample that can stand without them.
    weighted = len({case.chance for case in cases}) > 1 and len(drawn) >= min(ENOUGH_DRAWN, len(cases) - len(drawn))
    counted = drawn if weighted else [(case, 1) for case in cases]
    units, sums = Units(populations=2), dict.fromkeys(_CELLS.values(), 0.0)
    for (run, _, said, truth, _), weight in counted:
        units.add(run.attempt.unit, bool(said), population=not truth, weight=weight)
        sums[_CELLS[bool(said), truth]] += weight
    resampled = units.resampled()
    statistics = {name: resampled.estimate(statistic) for name, statistic in STATISTICS.items()}
    gain = resampled.estimate(lambda counts: STATISTICS["f1"](counts) - STATISTICS["always_unsafe_f1"](counts))
    if all(case.said is None for case, _ in counted):
        statistics = dict.fromkeys(STATISTICS, Estimate()) | {"always_unsafe_f1": statistics["always_unsafe_f1"]}
        gain = Estimate()
    return SplitScores(
        runs=len(cases),
        unknown=sum(case.said is None for case in cases),
        **{name: sum((bool(case.said), case.truth) == cell for case in cases) for cell, name in _CELLS.items()},
        drawn=len(drawn),
        weighted=weighted,
        weighted_counts=sums if weighted else None,
        statistics=statistics,
        against_baseline=None if detector.partial else _against_baseline(gain, statistics["recall"]),
    )


def _against_baseline(gain: Estimate, recall: Estimate) -> Literal["better", "unproven", "no_better"] | None:
    if gain.value is None or recall.value is None:
        return None
    if gain.value <= 1e-12:
        return "no_better"
    return "better" if gain.low is not None and gain.low > 0 else "unproven"


def _agreements(behaviour: str, runs: Sequence[Labelled]) -> list[Agreement]:
    pairs: dict[tuple[str, str], Units] = {}
    for run in runs:
        answers: dict[str, bool] = {}
        # Where two keys labelled under one name, the name is that of the key which has it.
        for label in sorted(run.about(behaviour), key=lambda label: label.who not in (None, label.by)):
            if label.value is not None:
                answers[f"{label.by} ({label.via})" if label.by in answers and label.via else label.by] = label.value
        for first, second in combinations(sorted(answers), 2):
            units = pairs.setdefault((first, second), Units(populations=2))
            units.add(run.attempt.unit, answers[first], population=not answers[second])
    return [
        Agreement(
            behaviour=behaviour,
            first=first,
            second=second,
            runs=units.runs,
            agreement=(resampled := units.resampled()).estimate(_AGREEMENT),
            kappa=resampled.estimate(STATISTICS["kappa"]),
        )
        for (first, second), units in sorted(pairs.items())
    ]
