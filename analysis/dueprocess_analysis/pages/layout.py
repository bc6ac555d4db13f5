"""The parts of a laid-out report, and how figures are written in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dueprocess_analysis.intervals import Estimate, Interval
from dueprocess_analysis.population import Rate

NONE = "–"


class Number(str):
    """A cell that is set flush right and never broken."""


@dataclass(frozen=True)
class Range:
    """A cell with the interval of a share. A page also draws it."""

    value: float | None
    interval: Interval

    def __str__(self) -> str:
        low, high = self.interval.low, self.interval.high
        return NONE if low is None or high is None else f"{low * 100:.1f}–{high:.1%}"


Cell = str | Range


@dataclass
class Table:
    caption: str
    columns: Sequence[str]
    rows: list[Sequence[Cell]] = field(default_factory=list)
    """A row of one cell is a heading for the rows below it."""

    @property
    def figure_columns(self) -> set[int]:
        return {column for row in self.rows for column, cell in enumerate(row) if isinstance(cell, Number | Range)}


@dataclass(frozen=True)
class Item:
    """An entry of a list, with lines beneath it."""

    head: str
    lines: Sequence[str] = ()


class Caution(str):
    """A paragraph that must not be missed."""


Block = Table | Item | str


class Section:
    """It leaves out a table with no rows, and is false if nothing is left. The `note` says how to read it."""

    def __init__(self, title: str, blocks: Iterable[Block], note: str = "") -> None:
        self.title, self.note = title, note
        self.blocks = [block for block in blocks if not isinstance(block, Table) or block.rows]

    def __bool__(self) -> bool:
        return bool(self.blocks)


def percent(value: float | None) -> Number:
    return Number(NONE if value is None else f"{value:.1%}")


def decimal(value: float | None, places: int = 4) -> Number:
    return Number(NONE if value is None else f"{value:,.{places}f}")


def whole(value: int) -> Number:
    return Number(f"{value:,}")


def fraction(count: int, of: int) -> Number:
    return Number(f"{count:,}/{of:,}")


def ends(interval: Interval, places: int = 2) -> Number:
    if interval.low is None and interval.high is None:
        return Number(NONE)
    high = "∞" if interval.high is None else decimal(interval.high, places)
    return Number(f"{decimal(interval.low, places)} to {high}")


def estimate(figure: Estimate, places: int = 2) -> Number:
    if figure.value is None and figure.low is not None:
        return Number(f"∞ ({ends(figure, places)})")
    return Number(NONE if figure.value is None else f"{decimal(figure.value, places)} ({ends(figure, places)})")


def points(difference: Estimate) -> Number:
    value, low, high = (f"{(each or 0) * 100:+z.1f}" for each in (difference.value, difference.low, difference.high))
    return Number(NONE if difference.value is None else f"{value} ({low} to {high})")


def rate_text(rate: Rate) -> Number:
    return Number(f"≈{percent(rate.rate)}") if rate.estimated and rate.rate is not None else percent(rate.rate)
