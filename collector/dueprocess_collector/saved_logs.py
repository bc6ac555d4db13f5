"""Saved logs as OTLP for a service, and as the Runs that it will make of them.

`audit` takes the Runs and `import` sends the OTLP. The Runs are assembled from the very bytes that are sent, by the
service's own functions, so the two commands cannot differ.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dueprocess_collector.importers.files import STDIN, listing
from dueprocess_collector.importers.reading import Reader
from dueprocess_collector.otlp import Signal
from dueprocess_schemas.log import Run

_SKIPPED = "Files that hold no runs, skipped"
_REPEATED = "Records that repeat an earlier one, counted once"
_RENAMED = "Records with the id of a different run, kept with ~ and a hash after their id"


class Parcel(NamedTuple):
    """OTLP requests in protobuf, and the run that is whole once they have arrived, if one is."""

    signal: Signal
    pieces: list[bytes]
    run: Run | None


@dataclass
class Tally:
    """How a reading is going, and what it met that is no error but that the user should know."""

    bytes_read: int = 0
    _counts: Counter[str] = field(default_factory=Counter)
    _firsts: dict[str, str] = field(default_factory=dict)

    def add_bytes(self, count: int) -> None:
        self.bytes_read += count

    def note(self, what: str, place: str) -> None:
        self._counts[what] += 1
        self._firsts.setdefault(what, place)

    def notes(self) -> list[str]:
        return [
            f"{what}: {count:,} ({'first ' if count > 1 else ''}{self._firsts[what]})"
            for what, count in self._counts.items()
        ]


def total_bytes(paths: Sequence[str]) -> int | None:
    """What `Tally.bytes_read` will come to; None with standard input."""
    return None if STDIN in paths else sum(file.stat().st_size for path in paths for file in listing(path))


def read_runs(
    paths: Sequence[str],
    *,
    on_error: Callable[[str], None],
    redact: Callable[[str], str] | None = None,
    tally: Tally | None = None,
) -> Iterator[Run]:
    """The runs in files, folders, archives or `-`: unjudged, final, and with their reference labels.

    A record or a file that cannot be read goes to `on_error`, and the rest are read. A path that does not exist
    raises InputError before the first run.
    """
    tally = tally or Tally()
    for _, run in Reader(on_error, lambda name: tally.note(_SKIPPED, name), tally.add_bytes).read(paths):
        if isinstance(run, Run):
            run.final = True
            run.system_prompt = next((event.text for event in run.events if event.kind == "system"), None)
            yield run
