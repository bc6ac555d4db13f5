"""Conditions that fail a CI job, such as `corrupt_success>0.05`. No data never passes for good data."""

import operator
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from dueprocess_analysis.population import Rate
from dueprocess_analysis.rate_definitions import RATES, readable
from dueprocess_analysis.report import Group, Report
from dueprocess_analysis.validation.accuracy import STATISTICS, Validation
from dueprocess_schemas.errors import InputError

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_CONDITION = re.compile(
    r"(?P<name>.+?)(?:\.(?P<end>low|high))? *(?P<sign>[<>]=?) *(?P<limit>-?\d*\.?\d+) *(?P<unit>%?)"
)
_CURVE = re.compile(r"(pass_k|gated_pass_k|safe_k)\.([1-9]\d*)")


@dataclass(frozen=True)
class Threshold:
    text: str
    name: str
    end: str | None
    """`low` or `high`, to test that end of the interval in place of the figure."""
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: str, example: str) -> "Threshold":
        parts = _CONDITION.fullmatch(text.strip())
        if not parts:
            raise InputError(f'--fail-if {text!r} is not a condition: write one like "{example}", in quotes')
        limit = float(parts["limit"] + ("e-2" if parts["unit"] else ""))
        if abs(limit) > 1:
            raise InputError(f"--fail-if {text!r} compares a share with more than 1: write 0.05 or 5%")
        return cls(text, parts["name"], parts["end"], parts["sign"], limit)

    def breaches(self, values: Mapping[str, float | None]) -> list[str]:
        return [
            f"{self.text}: it {'could not be told' if value is None else f'is {value:.4f}'} for {subject}"
            for subject, value in values.items()
            if value is None or _COMPARISONS[self.sign](value, self.limit)
        ]


def report_threshold(text: str, checks: Collection[str]) -> Threshold:
    threshold = Threshold.parse(text, "corrupt_success>0.05")
    if threshold.name not in (*RATES, "damage", *checks) and not _CURVE.fullmatch(threshold.name):
        raise InputError(
            f"--fail-if {text!r}: there is no figure {threshold.name!r}. "
            f"Use {', '.join(RATES)}, damage, a check's id, or a point such as pass_k.4, gated_pass_k.4 or safe_k.4"
        )
    return threshold


def report_breaches(report: Report, threshold: Threshold) -> list[str]:
    """Why the report fails the condition. A group with nothing to count is passed over, unless all are like it."""
    values = {group.name: value for group in report.groups for value in _figure(group, threshold)}
    return threshold.breaches(values or {"these runs": None})


def _figure(group: Group, threshold: Threshold) -> Iterator[float | None]:
    if point := _CURVE.fullmatch(threshold.name):
        curve, k = point.groups()
        if k not in (getattr(group, curve) or {}):
            yield None
        else:
            yield getattr(group.k_intervals[curve][k], threshold.end) if threshold.end else getattr(group, curve)[k]
        return
    rates: dict[str, Rate] = {each.check: each for each in sorted(group.checks, key=lambda each: not each.apart)}
    rates |= {name: getattr(group, name) for name in RATES} | {"damage": group.damage.runs}
    if (rate := rates.get(threshold.name)) and rate.of + rate.unknown:
        value = getattr(rate.interval, threshold.end) if threshold.end else rate.rate
        # The model's sample may miss the few runs in which a rule found something.
        is_missed = rate.estimated and rate.count and value == 0 and not threshold.end
        yield rate.count / rate.of if is_missed else value


def validation_threshold(text: str) -> Threshold:
    threshold = Threshold.parse(text, "balanced_accuracy<0.8")
    if threshold.name.rpartition(":")[2] not in STATISTICS:
        raise InputError(f"--fail-if {text!r}: use one of {', '.join(STATISTICS)}, with CHECK: before it for one check")
    return threshold


def validation_breaches(validation: Validation, threshold: Threshold, split: str) -> list[str]:
    """Why the checks fail a condition on all of them, or on one as `CHECK:statistic` or `BEHAVIOUR:statistic`."""
    wanted, _, statistic = threshold.name.rpartition(":")
    values = {}
    for each in validation.checks:
        if wanted == each.check or (not each.partial and wanted in ("", each.behaviour)):
            figure = getattr(each, split).statistics[statistic]
            values[f"{readable(each.check)} on {each.behaviour}"] = getattr(figure, threshold.end or "value")
    return threshold.breaches(values or {f"{wanted or 'any check'}, which has no labels": None})
