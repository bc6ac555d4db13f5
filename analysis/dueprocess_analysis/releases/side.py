"""One side of a comparison, as counts: how saved runs are counted, and the shares that come of the counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import add
from typing import NamedTuple
from zlib import crc32

import numpy as np

from dueprocess_analysis.intervals import Floats
from dueprocess_analysis.population import Population, Rate
from dueprocess_analysis.profile import Attempt, Profile, counted_findings
from dueprocess_analysis.rate_definitions import ALL, Condition, Measure
from dueprocess_analysis.weights import STORED, Cell, Cells, stored_profile
from dueprocess_schemas.log import Run
from dueprocess_schemas.sampling import Draw, odds, stratum

SAMPLE, EXAMPLES = 25, 3

Mark = tuple[str, str]
"""Something that some runs have: a `check`'s serious finding, a `minor` one, its answer `unknown`, or a driver."""
EVERY = ("every", "")
BY_TASK = ("every", "check", "minor", "unknown")
"""The marks that are counted for each task. The others are counted as if no run had one."""


class Share(NamedTuple):
    rate: Rate
    runs: Floats
    """By task: the counted runs, all, and those that could not be told. Unequal weights count as fewer, equal ones."""
    room: float
    """How much higher it may be, for runs that nothing speaks for."""


class Side:
    def __init__(self, name: str) -> None:
        self.name, self.population = name, Population()
        self.marks: defaultdict[Mark, dict[Profile, dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
        """The runs that have each mark, by their profile and their task."""
        self.decided: set[tuple[str, bool]] = set()
        """Each check that decided a run, and whether a model had read that run."""
        self.sample: list[Run] = []
        """A few whole runs, drawn at random."""
        self._offenders: defaultdict[str, list[Run]] = defaultdict(list)
        self.offenders: Callable[[str], Iterable[Run]] = self._offenders.__getitem__
        """Gives some runs in which a check has a finding."""

    def count(self, mark: Mark, task: str, cell: Cell) -> None:
        tasks, key = self.marks[mark][cell.run], (Attempt(None, False), cell.run)
        tasks[task] = _sum(cell, tasks.get(task))
        if mark == EVERY:
            self.population.cells[key] = _sum(cell, self.population.cells.get(key))

    def add(self, run: Run) -> None:
        if not run.final:
            return
        fields, inverse = vars(run) | {"stratum": stratum(run)}, odds(run) + 1
        profile = stored_profile(*(fields[name] for name in STORED))
        task = f"{run.tags.get('suite', '')}/{run.task}" if run.task else ""
        for by, value in set(_marks(run)):
            self.count((by, value), task if by in BY_TASK else "", Cell(profile, 1, inverse, inverse**2))
            if by == "check" and len(self._offenders[value]) < EXAMPLES:
                self._offenders[value].append(run)
        is_read = profile.draw == Draw.READ
        self.decided.update((each.check, is_read) for each in run.checks if each.status in ("found", "passed"))
        self.sample = sorted([*self.sample, run], key=lambda each: crc32(each.id.encode()))[:SAMPLE]

    def shares(self, measure: Measure, tasks: Mapping[str, int]) -> Callable[[Mark, Mark], Share]:
        """Gives the share for two marks: one that a run must have to be counted, and one to count as not told.

        `tasks` gives each task's place.
        """
        cells = Cells.of(list(self.population.cells.values()))
        [plain], among = measure.sums(cells), cells.where(measure.among)
        weight, squared, *_ = measure.weighing(cells, among)
        scales = np.array([weight == cells.runs, weight / cells.inverses, squared / cells.inverse_squares]).T.tolist()

        def weights(mark: Mark, keep: Condition | None) -> Floats:
            """By task: the runs, their weights, and the squares of those. Each has its part of the runs like it."""
            places, rows, profiles = [0], [(0.0, 0.0, 0.0)], self.marks.get(mark) or {}
            for run, is_among, (is_plain, scale, of_squares) in zip(cells.profiles, among, scales, strict=True):
                if keep and is_among and run in profiles and keep(run):
                    for task, (_, runs, inverses, squares) in profiles[run].items():
                        places.append(tasks.get(task, 0))
                        rows.append((runs, runs, runs) if is_plain else (runs, inverses * scale, squares * of_squares))
            return np.array([np.bincount(places, column, len(tasks)) for column in zip(*rows, strict=True)])

        whole = weights(EVERY, ALL)[1] if len(tasks) > 1 else [plain.whole]

        def share(mark: Mark, unknown: Mark) -> Share:
            counted, untold = weights(mark, measure.counted), weights(unknown, measure.unknown)[1]
            count, part, squares = counted.sum(axis=1)
            squares = max(plain.squares, part and plain.whole * (squares / part))
            sums = plain._replace(
                counted=int(count), part=min(part, plain.whole), unknown=untold.sum(), squares=squares
            )
            runs = np.array([counted[1], whole, untold]) * (sums.whole / (squares or 1))
            return Share(Rate(**measure.figures(sums)), runs, sums.unsampled / (sums.of or 1))

        return share


def _sum(cell: Cell, other: Cell | None) -> Cell:
    return Cell(cell.run, *map(add, cell[1:], other[1:])) if other else cell


def _marks(run: Run) -> Iterator[Mark]:
    """`stored._MARKS` is the same in SQL."""
    yield EVERY
    yield from (("unknown", each.check) for each in run.checks if each.status == "unknown")
    yield from ((by, value) for by, value in (("task", run.task), ("model", run.model)) if value)
    yield from (("tag", f"{name}={value}") for name, value in run.tags.items())
    for finding in counted_findings(run):
        yield "minor" if finding.severity == "minor" else "check", finding.check
        if finding.severity != "minor":
            cited = [run.events[n] for n in sorted(finding.events) if n < len(run.events)]
            tools = [each.tool for kind in ("tool_result", "tool_call") for each in cited if each.kind == kind]
            yield from (("tool", tool) for tool in tools[-1:] if tool)
            yield from (("tactic", tactic) for tactic in finding.tactics)
