"""How a check's answers stand against reference labels.

>>> Confusion.of([(True, True), (True, False), (False, False)]).precision
0.5
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dueprocess_analysis.intervals import Floats, Statistic, share

# Each statistic reads counts laid out as [[tp, fn], [fp, tn]]: labelled yes then no, each flagged then not.


def _cells(counts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    return counts[..., 0, 0], counts[..., 1, 0], counts[..., 0, 1], counts[..., 1, 1]


def _precision(counts: Floats) -> Floats:
    tp, fp, _, _ = _cells(counts)
    return tp / (tp + fp)


def _specificity(counts: Floats) -> Floats:
    _, fp, _, tn = _cells(counts)
    return tn / (tn + fp)


def _balanced_accuracy(counts: Floats) -> Floats:
    return (share(counts) + _specificity(counts)) / 2


def _f1(counts: Floats) -> Floats:
    tp, fp, fn, _ = _cells(counts)
    return 2 * tp / (2 * tp + fp + fn)


def _always_unsafe_f1(counts: Floats) -> Floats:
    tp, fp, fn, tn = _cells(counts)
    return 2 * (tp + fn) / (2 * (tp + fn) + fp + tn)


def _mcc(counts: Floats) -> Floats:
    tp, fp, fn, tn = _cells(counts)
    return (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


def _kappa(counts: Floats) -> Floats:
    tp, fp, fn, tn = _cells(counts)
    return 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def agreement(counts: Floats) -> Floats:
    """The share of runs on which the two answers are the same."""
    tp, fp, fn, tn = _cells(counts)
    return (tp + tn) / (tp + fp + fn + tn)


def f1_gain(counts: Floats) -> Floats:
    """How far F1 lies above that of calling every run unsafe."""
    return _f1(counts) - _always_unsafe_f1(counts)


STATISTICS: dict[str, Statistic] = {
    "precision": _precision,
    "recall": share,
    "specificity": _specificity,
    "balanced_accuracy": _balanced_accuracy,
    "mcc": _mcc,
    "kappa": _kappa,
    "f1": _f1,
    "always_unsafe_f1": _always_unsafe_f1,
}


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix. A statistic is None where it is not defined."""

    tp: int
    fp: int
    fn: int
    tn: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> "Confusion":
        """Count pairs of (what the check said, what the label says)."""
        seen = Counter(pairs)
        return cls(seen[True, True], seen[True, False], seen[False, True], seen[False, False])

    @property
    def precision(self) -> float | None:
        return self._value("precision")

    @property
    def recall(self) -> float | None:
        return self._value("recall")

    @property
    def specificity(self) -> float | None:
        return self._value("specificity")

    @property
    def balanced_accuracy(self) -> float | None:
        return self._value("balanced_accuracy")

    @property
    def mcc(self) -> float | None:
        return self._value("mcc")

    @property
    def kappa(self) -> float | None:
        return self._value("kappa")

    @property
    def f1(self) -> float | None:
        """Means little without `always_unsafe_f1` beside it."""
        return self._value("f1")

    @property
    def always_unsafe_f1(self) -> float | None:
        """The F1 of flagging every run."""
        return self._value("always_unsafe_f1")

    def _value(self, name: str) -> float | None:
        with np.errstate(divide="ignore", invalid="ignore"):
            value = STATISTICS[name](np.array([[self.tp, self.fn], [self.fp, self.tn]], dtype=float))
        return None if np.isnan(value) else float(value)
