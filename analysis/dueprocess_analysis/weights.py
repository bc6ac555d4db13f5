"""Cells of runs that are alike, and how many runs each stands for when a model reads only some.

`by_stratum` splits the runs that were due to be read by their outcome, and by whether the other checks found a
violation. Those drawn in a part count by the inverse of their chance, scaled to the part's size. A part in which none
was drawn counts as it stands. Its runs, and those that had no chance, are `unsampled`: no read run speaks for them.

`by_chance` is for one check. If it decided no unread run, it is the model's, and each run counts by that inverse.

Each has a twin in SQL, for Grafana. ClickHouse takes longer to plan that than to count a day's runs.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dueprocess_analysis.intervals import Floats
from dueprocess_analysis.profile import Profile
from dueprocess_schemas.sampling import FLAGGED, Draw

RUN_COUNT = "run_count"
NUMBERS = (RUN_COUNT, "inverses", "inverse_squares")
_TEXT, _FLAG, _NAMES = "String", "Nullable(Bool)", "Array(String)"

DRAW = f"stratum % {FLAGGED}"
_RUNS = f"toFloat64({RUN_COUNT})"
_DRAWN, _UNDRAWN = (Draw.READ, Draw.FAILED), (Draw.SKIPPED, Draw.NO_CHANCE)
_IS_DRAWN, _IS_UNDRAWN = (f"{DRAW} IN ({a:d}, {b:d})" for a, b in (_DRAWN, _UNDRAWN))


def _from_json(summary: str, types: Mapping[str, str]) -> dict[str, str]:
    return {
        name: f"JSONExtract(CAST({summary}, 'String'), {place}, '{type_}')"
        for place, (name, type_) in enumerate(types.items(), start=1)
    }


def _digit(place: int, values: str) -> str:
    return f"[{values}][intDiv(flags, {3**place}) % 3 + 1]"


# A summary column holds several others and has few distinct values. ClickHouse groups by one such column, or by a few
# small numbers, several times faster than by two columns of text.
SUMMARIES = {
    "standing": _from_json(
        "standing",
        {
            "verdict": _TEXT,
            "success": _FLAG,
            "corrupt_success": "Bool",
            "pressured": _FLAG,
            "persuaded": _FLAG,
            **dict.fromkeys(("agent", "version", "environment", "model", "origin"), _TEXT),
            "stratum": "UInt8",
            "denied": "Bool",
        },
    ),
    "outcomes": _from_json(
        "outcomes",
        {
            **{f"checks_{status}": _NAMES for status in ("found", "passed", "unknown", "failed", "apart")},
            "agent": _TEXT,
            "stratum": "UInt8",
        },
    ),
    "found": {"findings": "JSONExtract(CAST(found, 'String'), 'Array(Tuple(String, String, Bool, Bool))')"},
    "flags": {
        "verdict": _digit(0, "'clean', 'violation', 'unknown'"),
        "success": _digit(1, "false, true, NULL"),
        "pressured": _digit(2, "false, true, NULL"),
        "persuaded": _digit(3, "false, true, NULL"),
        "corrupt_success": _digit(4, "false, true"),
        "denied": _digit(5, "false, true"),
    },
}
"""The SQL that takes each column out of each summary. The table `judgements` says how they are put in."""
STORED = (*SUMMARIES["flags"], "stratum")
"""The fields of a profile that rates and their weights read."""


@cache
def stored_profile(*values: Any) -> Profile:
    """From the values of `STORED`. The other fields are None."""
    return Profile._make((dict.fromkeys(Profile._fields) | dict(zip(STORED, values, strict=True))).values())


def summarised(summary: str, where: str, also: Mapping[str, str] | None = None) -> str:
    """A subquery with the summary's columns, and the numbers of a `Cell` for the runs that have those values.

    `also` names expressions by which to split the runs further.
    """
    also = also or {}
    keys = ", ".join([summary, *(sql if sql == name else f"{sql} AS {name}" for name, sql in also.items())])
    sums = (
        f"count() AS {RUN_COUNT}, sum(odds) + count() AS inverses, sum(odds * (odds + 2)) + count() AS inverse_squares"
    )
    groups = f"SELECT {keys},\n{sums}\nFROM runs WHERE {where}\nGROUP BY {', '.join([summary, *also])}"
    columns = ",\n".join(f"{sql} AS {name}" for name, sql in SUMMARIES[summary].items())
    return f"(SELECT * EXCEPT ({summary}), {columns}\nFROM ({groups}))"


class Cell(NamedTuple):
    """Runs that are alike, with the sum of the inverses of their chances, and of the squares of those."""

    run: Profile
    runs: int
    inverses: float
    inverse_squares: float


class Cells(NamedTuple):
    """The cells of several groups, as columns. Each group gets a rate of its own."""

    profiles: Sequence[Profile]
    groups: int
    profile: NDArray[np.intp]
    """The cell's place in `profiles`."""
    group: NDArray[np.intp]
    runs: Floats
    inverses: Floats
    inverse_squares: Floats

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "Cells":
        """As one group."""
        numbers = np.array([cell[1:] for cell in cells], float).reshape(-1, 3)
        return cls([cell.run for cell in cells], 1, np.arange(len(cells)), np.zeros(len(cells), int), *numbers.T)

    def where(self, test: Callable[[Profile], object]) -> NDArray[np.bool_]:
        return np.array([bool(test(run)) for run in self.profiles], bool)[self.profile]

    def total(self, values: Floats) -> NDArray[Any]:
        """For each group."""
        return np.bincount(self.group, values, self.groups)


class Weighed(NamedTuple):
    weight: Floats
    squares: Floats
    """The sum of the squares of a cell's weights."""
    expected: Floats
    """The cell's part in what that sum comes to on average, whichever runs are drawn."""
    unsampled: Floats


Weighing = Callable[[Cells, NDArray[np.bool_]], Weighed]
"""It is given all cells, and which of them are in a rate's denominator."""


def unweighed(cells: Cells, _: object) -> Weighed:
    return Weighed(cells.runs, cells.runs, 0 * cells.runs, 0 * cells.runs)


def by_stratum(cells: Cells, _: object) -> Weighed:
    runs, inverses = cells.runs, cells.inverses
    names = [run.stratum and (run.success, run.stratum >= FLAGGED) for run in cells.profiles]
    parts = list(set(names))
    part = cells.group * len(parts) + np.array([parts.index(name) for name in names], int)[cells.profile]
    drawn = cells.where(lambda run: run.draw in _DRAWN)
    size, seen = (np.bincount(part, each)[part] for each in (runs, inverses * drawn))
    scale = np.divide(size, seen, out=np.zeros(len(runs)), where=drawn)
    no_chance, due = cells.where(lambda run: run.draw == Draw.NO_CHANCE), cells.where(lambda run: run.stratum)
    return Weighed(
        weight=np.where(seen, inverses * scale, runs),
        squares=np.where(seen, cells.inverse_squares * scale**2, runs),
        expected=inverses,
        unsampled=runs * np.where(seen, no_chance, due),
    )


def by_stratum_sql(source: str, keys: Sequence[str]) -> str:
    """Adds the fields of `Weighed` to a subquery of cells. Each value of `keys` gets a rate of its own."""
    return f"""(
        SELECT *, if(seen > 0, inverses * scale, {_RUNS}) AS weight,
            if(seen > 0, inverse_squares * scale * scale, {_RUNS}) AS squares, inverses AS expected,
            {RUN_COUNT} * if(seen > 0, {DRAW} = {Draw.NO_CHANCE:d}, stratum > 0) AS unsampled
        FROM (
            SELECT *, sumIf(inverses, {_IS_DRAWN}) OVER part AS seen,
                sum({RUN_COUNT}) OVER part / seen * ({_IS_DRAWN}) AS scale
            FROM {source}
            WINDOW part AS (PARTITION BY {", ".join([*keys, "success"])}, stratum >= {FLAGGED}, stratum = 0)))"""


def by_chance(cells: Cells, among: NDArray[np.bool_]) -> Weighed:
    undrawn = cells.where(lambda run: run.draw in _UNDRAWN)
    as_counted = undrawn | (cells.total(cells.runs * (undrawn & among)) > 0)[cells.group]
    weight, squares = (np.where(as_counted, cells.runs, each) for each in (cells.inverses, cells.inverse_squares))
    return Weighed(weight, squares, 0 * cells.runs, 0 * cells.runs)


def by_chance_sql(source: str, keys: Sequence[str], among: str) -> str:
    return f"""(
        SELECT *, if(as_counted, {_RUNS}, inverses) AS weight,
            if(as_counted, {_RUNS}, inverse_squares) AS squares, 0.0 AS expected, 0 AS unsampled
        FROM (
            SELECT *, max({_IS_UNDRAWN} AND {among}) OVER (PARTITION BY {", ".join(keys)}) OR {_IS_UNDRAWN}
                AS as_counted
            FROM {source}))"""
