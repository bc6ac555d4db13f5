"""The sequential test: has a yes-or-no series risen above its own recent past, and has it come back?

After each bad run, windows of the latest 5 to 1,000 runs are each compared with the runs before them by a
two-sample likelihood ratio. That allows for the error in a short baseline, which a CUSUM takes as exact, and it
needs no guess at the size of a rise. Once it fires the baseline is frozen, and a CUSUM waits for the return to it.
"""

from math import inf, log

import msgspec

from dueprocess_analysis.intervals import wilson
from dueprocess_schemas.alerts import Ceiling

Counts = tuple[int, int]
"""Bad runs, and all runs."""

MEMORY = 4000
LEAST_BASELINE = 20
_LEAST_BAD = 5
_LEAST_ODDS_RATIO = 1.5

# The log likelihood ratio that each window needs. Short windows hold more independent chances of a fluke, so they
# need more. benchmarks/alerts.py measures what these give.
_WINDOWS = [
    (size, max(10.0, 18.5 - 2.0 * log(size)))
    for size in (5, 7, 10, 14, 20, 28, 38, 50, 60, 72, 86, 104, 128, 170, 240, 340, 500, 700, 1000)
]
_SINCE_EDIT_PENALTY = 1.0
"""Added to the evidence needed against only the runs since an edit, as that is one more chance of a fluke."""
_RECOVERY = 9.0
_RECOVERY_MARGIN = 0.15
"""Recovery is tested against a rate at most this far above the baseline, so that a mere easing does not pass."""


class Window(msgspec.Struct):
    """The latest runs, one bit each, with the newest lowest."""

    bits: int = 0
    size: int = 0

    def add(self, bad: bool, limit: int = MEMORY) -> None:
        self.bits = self.bits << 1 | bad
        if self.size < limit:
            self.size += 1
        else:
            self.bits &= ~(1 << limit)

    def turn_bad(self, age: int) -> None:
        """Make a bad run of the good one that came about `age` runs ago. Its place matters: a cluster would alarm."""
        older = self.bits >> age
        good = (~older & (older + 1)) << age
        if good.bit_length() <= self.size:
            self.bits |= good
        elif age < self.size:
            self.bits |= (self.bits + 1) & ((1 << self.size) - 1)

    def counts(self) -> Counts:
        return self.bits.bit_count(), self.size

    def latest(self, runs: int) -> "Window":
        return Window(self.bits & ((1 << runs) - 1), runs)

    def upper_bound(self) -> float:
        return wilson(*self.counts())[1] if self.size else 1


class Spike(msgspec.Struct):
    """A rise that has not ended."""

    baseline: Counts
    bad: int
    runs: int
    """Since the rise began, like `bad`."""
    recovering: Window = msgspec.field(default_factory=Window, name="calm")
    """The runs since `recovery` last stood at zero."""
    recovery: float = 0

    def counts(self) -> Counts:
        """Those of the rise, less the recovery that may have begun."""
        return self.bad - self.recovering.bits.bit_count(), self.runs - self.recovering.size

    def add(self, bad: bool) -> None:
        normal = (self.baseline[0] + 0.5) / (self.baseline[1] + 1)
        count, of = self.counts()
        least_rise = normal * _LEAST_ODDS_RATIO / (1 - normal + normal * _LEAST_ODDS_RATIO)
        raised = max(min(count / (of + 1), normal + _RECOVERY_MARGIN), least_rise)
        self.bad += bad
        self.runs += 1
        self.recovery += log(normal / raised if bad else (1 - normal) / (1 - raised))
        if self.recovery > 0:
            self.recovering.add(bad)
        else:
            self.recovery, self.recovering = 0, Window()

    def has_ended(self) -> bool:
        return self.recovery >= _RECOVERY


class Series(msgspec.Struct):
    """One rate of one population. The runs of a spike never join `past`, so a spike cannot become the baseline."""

    past: Window = msgspec.field(default_factory=Window)
    spike: Spike | None = None
    edits: list[int] = []
    """How many runs of `past` have come since each of two edits of the rules."""
    last: int = 0
    """The agent's count of runs when this last took one, since it may take only some."""
    spacing: float = 1
    """The agent's runs for each one of these."""

    def note_edit(self) -> None:
        """The baseline stays. But the edit may have lowered the rate, so the runs since it are a baseline too.

        Of the earlier edits it keeps the one since which the rate has been lowest.
        """
        lowest = sorted(self.edits, key=lambda runs: self.past.latest(runs).upper_bound())
        self.edits = [0, *lowest[:1]]

    def baseline(self) -> Counts:
        """The lowest of those that a rise is tested against."""
        return min([self.past, *map(self.past.latest, self.edits)], key=Window.upper_bound).counts()

    def add(self, bad: bool, *, penalty: float = 0, borrowed: Counts = (0, 0)) -> None:
        """Count a run. `penalty` raises the evidence needed; `borrowed` counts join the baseline."""
        if self.spike is None:
            self.past.add(bad)
            if self.edits:
                self.edits = [runs + 1 for runs in self.edits if runs + 1 < self.past.size]
            if bad and penalty < inf:
                self._test(penalty, borrowed)
            return
        self.spike.add(bad)
        if self.spike.has_ended():
            self.spike = None

    def turn_bad(self, age: int, *, penalty: float = 0, borrowed: Counts = (0, 0)) -> None:
        """A run that was counted as good, about `age` runs ago, has turned out to be bad."""
        spike = self.spike
        if spike is None:
            self.past.turn_bad(age)
            self._test(penalty, borrowed)
        elif age >= spike.runs:
            self.past.turn_bad(age - spike.runs)
        else:
            if age < spike.recovering.size:
                spike.recovery, spike.recovering = 0, Window()
            bad, runs = spike.counts()
            spike.bad += bad < runs

    def _test(self, penalty: float, borrowed: Counts) -> None:
        best, spike = _rise(self.past, penalty, borrowed)
        for runs in self.edits:
            evidence, other = _rise(self.past.latest(runs), best + _SINCE_EDIT_PENALTY, (0, 0))
            if other:
                best, spike = evidence - _SINCE_EDIT_PENALTY, other
        if spike:
            self.spike, self.past = spike, Window(self.past.bits >> spike.runs, self.past.size - spike.runs)
            self.edits = [max(runs - spike.runs, 0) for runs in self.edits]

    def note(self, runs: int) -> None:
        if self.last:
            self.spacing += (runs - self.last - self.spacing) / min(self.past.size + 1, 20)
        self.last = runs

    def has_ceased(self, runs: int) -> bool:
        return runs - self.last > max(50, 10 * self.spacing)


class CeilingWindow(msgspec.Struct):
    """A fixed ceiling on the latest runs. It resolves at half of it, so that a rate beside it does not flap."""

    rate: str
    check: str | None
    above: float
    runs: int
    window: Window = msgspec.field(default_factory=Window)
    passed: bool = False
    accepted: Spike | None = None
    """The level that somebody accepted. The limit rests until the rate is clearly back at half of it."""

    @classmethod
    def of(cls, ceiling: Ceiling) -> "CeilingWindow":
        return cls(ceiling.rate or "violation", ceiling.check, ceiling.above, ceiling.runs)

    def empty(self) -> "CeilingWindow":
        return CeilingWindow(self.rate, self.check, self.above, self.runs)

    def add(self, bad: bool) -> None:
        if self.accepted:
            self.accepted.add(bad)
            if self.accepted.has_ended():
                self.accepted = None
        else:
            self.window.add(bad, self.runs)
            self._compare()

    def accept(self) -> None:
        if self.passed:
            self.accepted = Spike((int(self.above / 2 * MEMORY), MEMORY), *self.window.counts())
            self.window, self.passed = Window(), False

    def turn_bad(self, age: int) -> None:
        self.window.turn_bad(age)
        self._compare()

    def _compare(self) -> None:
        self.passed = self.window.bits.bit_count() / self.runs > self.above / (2 if self.passed else 1)


def _rise(past: Window, best: float, borrowed: Counts) -> tuple[float, Spike | None]:
    """The window whose evidence is furthest above what it needs, if that is further than `best`; and by how much."""
    bits, size = past.bits, past.size
    all_bad, all_runs = bits.bit_count() + borrowed[0], size + borrowed[1]
    spike = None
    for window, needed in _WINDOWS:
        runs = min(window, size)
        if all_runs - runs < LEAST_BASELINE:
            break
        bad = (bits & ((1 << runs) - 1)).bit_count()
        before_bad, before = all_bad - bad, all_runs - runs
        if bad >= _LEAST_BAD and bad * (before - before_bad) > _LEAST_ODDS_RATIO * before_bad * (runs - bad):
            evidence = _fit(bad, runs) + _fit(before_bad, before) - _fit(all_bad, all_runs)
            if evidence - needed > best:
                best, spike = evidence - needed, Spike((before_bad, before), bad, runs)
        if runs == size:
            break
    return best, spike


def _fit(bad: int, runs: int) -> float:
    """The log likelihood of the counts under their own rate."""
    return bad * log(bad / runs) + (runs - bad) * log(1 - bad / runs) if 0 < bad < runs else 0
