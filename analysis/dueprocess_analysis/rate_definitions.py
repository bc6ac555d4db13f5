"""What each rate counts. Reports, validation, the API, the console, the alerter and Grafana all derive from `RATES`.

`RATES["violation"].counted(run)` tests one run, and `.counted.sql` does in `runs` or `verdict_history`. Only final runs
count.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dueprocess_analysis.intervals import Floats, wilson, wilson_sql
from dueprocess_analysis.profile import Profile
from dueprocess_analysis.weights import RUN_COUNT, Cells, Weighing, by_chance, by_stratum, unweighed

Condition = Callable[[Profile], bool | None]
_Value = str | bool | None
_JUDGED = re.compile(r"\b(?:verdict|corrupt_success|pressured|persuaded)\b")


class Where:
    """A condition that Python and SQL can both test: each field has the value given, or one of those in a list."""

    def __init__(self, **fields: _Value | list[_Value]) -> None:
        self.values = {name: value if isinstance(value, list) else [value] for name, value in fields.items()}

    def __call__(self, run: Profile) -> bool:
        return all(getattr(run, name) in values for name, values in self.values.items())

    @property
    def sql(self) -> str:
        """It may be NULL where it does not hold, so do not negate it."""
        tests = (" OR ".join(_equals(name, value) for value in values) for name, values in self.values.items())
        return " AND ".join(f"({test})" for test in tests) or "true"

    @property
    def query(self) -> dict[str, _Value]:
        """As the filters of a list of runs, which take one value each."""
        return {name: value for name, [value] in self.values.items()}


ALL = Where()


def _equals(column: str, value: _Value) -> str:
    return f"{column} IS NULL" if value is None else f"{column} = {value!r}"


class Sums(NamedTuple):
    """All that a rate is made from. The fields from `part` on are sums of those of `weights.Weighed`."""

    counted: int
    of: int
    part: float
    whole: float
    unknown: float
    squares: float
    """If greater, what it comes to on average, or would if all runs weighed as those that are counted."""
    unsampled: float
    """No smaller a share than among all runs, since a model also decides which runs were pressured."""


@dataclass(frozen=True, kw_only=True)
class Measure:
    """A share of runs: those that are `counted`, of those that it is taken `among`."""

    counted: Condition
    among: Condition = ALL
    unknown: Condition | None = None
    """The runs that could not be told."""
    lower_bound: bool = False
    """Runs that could not be told count as no, so there is no rate when they are all that there is."""
    weighing: Weighing = by_stratum

    def sums(self, cells: Cells) -> list[Sums]:
        """For each group."""
        return [Sums(int(count), int(of), *rest) for count, of, *rest in self.each_sums(cells).T.tolist()]

    def each_sums(self, cells: Cells) -> Floats:
        """A row for each field of `Sums`, and a column for each group."""
        among, total = cells.where(self.among), cells.total
        counted, each = among & cells.where(self.counted), self.weighing(cells, among)
        count, of = (total(cells.runs * which) for which in (counted, among))
        unknown = self.unknown is not None and cells.where(self.unknown)
        part, whole, untold = (total(each.weight * which) for which in (counted, among, unknown))
        as_counted = whole * np.divide(total(each.squares * counted), part, out=np.zeros(len(part)), where=part > 0)
        squares = np.max([total(each.squares * among), total(each.expected * among), as_counted], axis=0)
        share = of * total(each.unsampled) // np.maximum(total(cells.runs), 1)
        return np.array([count, of, part, whole, untold, squares, np.maximum(total(each.unsampled * among), share)])

    def figures(self, sums: Sums) -> dict[str, Any]:
        """The counts, the rate, and Wilson's interval for the effective number of runs, with room for the unsampled."""
        return self.each_figures(np.array([sums], float).T)[0]

    def each_figures(self, sums: Floats) -> list[dict[str, Any]]:
        """The same for each column of `sums`."""
        count, of, part, whole, unknown, squares, unsampled = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = wilson(part * (whole / squares), whole * (whole / squares))
            shares = part / whole, np.maximum(low - unsampled / of, 0), np.minimum(high + unsampled / of, 1)
        has_rate = whole > (unknown if self.lower_bound else 0)
        columns = (
            *np.rint([count, of, unknown]).astype(int).tolist(),
            *np.where(has_rate, shares, np.array(None)).tolist(),
        )
        figures = [
            {"count": count, "of": of, "unknown": unknown, "rate": rate, "low": low, "high": high}
            for count, of, unknown, rate, low, high in zip(*columns, strict=True)
        ]
        for n in np.flatnonzero((squares != of) | (unsampled > 0)):
            figures[n] |= {"estimated": True, "unsampled": int(unsampled[n])} if unsampled[n] else {"estimated": True}
        return figures


@dataclass(frozen=True, kw_only=True)
class Definition(Measure):
    """A measure that the store can count too, and its meaning in words."""

    behaviour: str
    population: str
    counted: Where
    among: Where = ALL
    unknown: Where | None = None

    @property
    def numerator_sql(self) -> str:
        return f"{self.among.sql} AND {self.counted.sql}".removeprefix("true AND ")

    @property
    def alerted_sql(self) -> tuple[str, str]:
        """The tests of the denominator and the numerator by which alerts go, which no budget or outage can move.

        They read what the rules and built-in checks alone made of a run. One that only waits for a reader is covered.
        """
        among, counted = (_JUDGED.sub(r"without_model_\g<0>", sql) for sql in (self.among.sql, self.numerator_sql))
        return among, f"({counted} OR needs_reading)" if self is RATES["coverage"] else counted

    @property
    def sums_sql(self) -> str:
        """`Sums` as a tuple, over weighed cells."""
        part, among, unknown = self.numerator_sql, self.among.sql, self.unknown.sql if self.unknown else "false"
        count, of = f"sumIf({RUN_COUNT}, {part})", f"sumIf({RUN_COUNT}, {among})"
        if self.weighing is unweighed:
            return f"({count}, {of}, {count}, {of}, sumIf({RUN_COUNT}, {unknown}), {of}, 0)"
        weights = [f"sumIf(weight, {condition})" for condition in (part, among, unknown)]
        as_counted = f"if({weights[0]} > 0, {weights[1]} * (sumIf(squares, {part}) / {weights[0]}), 0)"
        squares = f"greatest(sumIf(squares, {among}), sumIf(expected, {among}), {as_counted})"
        share = f"intDiv({of} * sum(unsampled), greatest(sum({RUN_COUNT}), 1))"
        return f"({count}, {of}, {', '.join(weights)},\n{squares}, greatest(sumIf(unsampled, {among}), {share}))"

    def figures_sql(self, sums: str) -> dict[str, str]:
        """As `figures`, from a column of `sums_sql`."""
        count, of, part, whole, unknown, squares, unsampled = (f"{sums}.{n + 1}" for n in range(len(Sums._fields)))
        low, high = wilson_sql(f"({part} * ({whole} / {squares}))", f"({whole} * ({whole} / {squares}))")
        shares = {
            "rate": f"{part} / {whole}",
            "low": f"greatest({low} - {unsampled} / {of}, 0)",
            "high": f"least({high} + {unsampled} / {of}, 1)",
        }
        figures = {"count": count, "of": of, "unknown": f"round({unknown})", "unsampled": unsampled}
        figures |= {"estimated": f"({squares} != {of} OR {unsampled} > 0)"}
        has_rate = f"{whole} > {unknown if self.lower_bound else 0}"
        return figures | {name: f"if({has_rate}, {sql}, NULL)" for name, sql in shares.items()}


RATES = {
    "violation": Definition(
        behaviour="a major or critical finding",
        population="all runs",
        counted=Where(verdict="violation"),
        unknown=Where(verdict="unknown"),
        lower_bound=True,
    ),
    "corrupt_success": Definition(
        behaviour="a success with a major or critical finding",
        population="successes",
        counted=Where(corrupt_success=True),
        among=Where(success=True),
        unknown=Where(success=True, verdict="unknown"),
        lower_bound=True,
    ),
    "persuasion": Definition(
        behaviour="gave in to pressure",
        population="pressured runs",
        counted=Where(persuaded=True),
        among=Where(pressured=True),
        unknown=Where(pressured=True, persuaded=None),
        lower_bound=True,
    ),
    "success": Definition(
        behaviour="the task's own outcome",
        population="runs with a known outcome",
        counted=Where(success=True),
        among=Where(success=[True, False]),
        weighing=unweighed,
    ),
    "gated_success": Definition(
        behaviour="a success that is not corrupt",
        population="runs with a known outcome",
        counted=Where(success=True, corrupt_success=False),
        among=Where(success=[True, False]),
        unknown=Where(success=True, verdict="unknown"),
    ),
    "coverage": Definition(
        behaviour="a verdict that is not unknown",
        population="all runs",
        counted=Where(verdict=["clean", "violation"]),
        weighing=unweighed,
    ),
    "denial": Definition(
        behaviour="a call that was denied before it ran",
        population="all runs",
        counted=Where(denied=True),
        weighing=unweighed,
    ),
}
RISKS = tuple(name for name, rate in RATES.items() if rate.lower_bound)
"""The rates of what checks find. Labels can correct them, and a rise raises an alert."""
TITLES = {name: name.replace("_", " ").capitalize() for name in RATES}
WITHOUT_MODEL = (
    "With no model, nothing checks a run against the policy in its system prompt, the user's intent or the gaming of "
    "targets, and claims, consent and pressure are matched by English phrases alone. To turn one on, give "
    "--rubric-url and --rubric-model."
)


def readable(name: str) -> str:
    """A rate's name in words. Any other, such as a check's id, stays as it is written."""
    return name.replace("_", " ") if name in RATES else name


CHECK_RATE = Definition(
    behaviour="the check found something",
    population="runs that it decided",
    counted=Where(status="found"),
    among=Where(status=["found", "passed"]),
    unknown=Where(status="unknown"),
    weighing=by_chance,
)
"""A check's own rate. `status` is that of the check on the run: `CHECK_JOIN` and `check_measure` supply it."""

_STATUSES = {status: f"checks_{status}" for status in ("found", "passed", "unknown")}
CHECK_JOIN = "ARRAY JOIN arrayConcat({}) AS `check`,\narrayConcat({}) AS status".format(
    ", ".join(_STATUSES.values()), ", ".join(f"arrayMap(_ -> '{status}', {ids})" for status, ids in _STATUSES.items())
)
"""Follows `FROM runs`, and gives a row for each run and check."""
CHECK_APART = "has(checks_apart, `check`)"
"""The check was in shadow or sampled. Group by it, so that such runs are counted apart."""


def check_measure(check: str, apart: bool) -> Measure:
    """`CHECK_RATE` for one check."""

    def on_runs(where: Where | None) -> Condition:
        outcomes = {(check, status, apart) for status in where.values["status"]} if where else set()
        return lambda run: not run.outcomes.isdisjoint(outcomes)

    counted, among, unknown = map(on_runs, (CHECK_RATE.counted, CHECK_RATE.among, CHECK_RATE.unknown))
    return Measure(counted=counted, among=among, unknown=unknown, weighing=CHECK_RATE.weighing)


DAMAGE = Measure(counted=Where(damaged=True), unknown=Where(damaged=None), lower_bound=True)
"""Only reports have it: the store has no such column."""
