"""Telling an agent that has stopped from one that is quiet at night."""

import msgspec

_MINUTE = 60_000_000
_DAY = 1440 * _MINUTE
_LEAST_SILENCE = 5 * _MINUTE
_LEAST_RUNS = 50


class Pulse(msgspec.Struct):
    """The rhythm of an agent's runs. Times are in microseconds."""

    first: int = 0
    last: int = 0
    beats: int = 0
    longest: dict[int, int] = {}
    """The longest gap that ended on each of the last eight days."""
    stopped: bool = False

    def beat(self, time: int) -> None:
        if self.beats:
            day = time // _DAY
            if day not in self.longest:
                self.longest = {other: gap for other, gap in self.longest.items() if other > day - 8}
            self.longest[day] = max(self.longest.get(day, 0), time - self.last)
        self.first, self.last, self.beats, self.stopped = (
            self.first or time,
            max(self.last, time),
            self.beats + 1,
            False,
        )

    @property
    def patience(self) -> int:
        return max(_LEAST_SILENCE, 3 * max(self.longest.values(), default=0))

    def stops(self, now: int, heard_since: int) -> bool:
        """True at the moment when the silence grows too long. One burst, such as a test, sets no rhythm."""
        is_steady = self.beats >= _LEAST_RUNS and self.last - self.first >= 2 * self.patience
        if self.stopped or not is_steady or now - max(self.last, heard_since) <= self.patience:
            return False
        self.stopped = True
        return True
