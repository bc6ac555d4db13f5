"""From paths to what their records say: finds each record's importer, and reports what cannot be read."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import PurePath

from pydantic import ValidationError

from dueprocess_collector.importers import FORMATS
from dueprocess_collector.importers.csv_files import csv_records
from dueprocess_collector.importers.events import missing_content
from dueprocess_collector.importers.files import UNREADABLE, File, open_files, total_bytes, unreadable
from dueprocess_collector.importers.inspect_logs import is_eval_index
from dueprocess_collector.importers.otlp_files import is_protobuf, protobuf_records
from dueprocess_collector.importers.records import Importer, Record, explain
from dueprocess_collector.importers.temp_store import TempStore
from dueprocess_collector.otlp import Batch
from dueprocess_schemas.json_records import read_json_records
from dueprocess_schemas.log import Run

IMPORTERS: list[Importer] = [import_module(f"{__package__}.{name}").IMPORTER for name in FORMATS]

_MAX_UNKNOWN = 100
"""A file that starts with this many records of no known format is given up."""
_COPIES = re.compile(r"/(file-history|tool-results|tool-outputs|node_modules|plugins/(cache|marketplaces))/")
"""Where coding agents keep other people's files, which may look like logs."""
_SETTINGS = re.compile(
    r"/(cache|todos|statsig|plugins|extensions|skills)/|(settings|config)[\w.]{0,20}$|/history\.jsonl"
)
"""What lies beside their sessions, and need not be valid JSON."""
_SKIPPED = "Files that hold no runs, skipped"
_KNOWN = (
    f"The known formats are {', '.join(importer.name for importer in IMPORTERS)}. "
    'The plainest is one {"id": ..., "messages": [...]} a line.'
)


@dataclass
class Reader:
    """Reads saved logs. A fault costs one record or one file, and goes to `on_error`."""

    on_error: Callable[[str], None]
    on_progress: Callable[[int, int | None], None] = lambda done, total: None
    """Told of the bytes that are read, and then of the records that waited for the last file."""
    bytes_read: int = 0
    _total: int | None = field(default=None, init=False)
    _met: dict[str, tuple[int, str]] = field(default_factory=dict)
    """How often each thing was met, and where first."""
    _has_result: bool = field(default=False, init=False)
    """Whether the path in hand has given a known record or an error."""

    def note(self, what: str, place: str) -> None:
        """Something that is no error, but that the user should know."""
        count, first = self._met.get(what, (0, place))
        self._met[what] = count + 1, first

    def notes(self) -> list[str]:
        return [f"{what}: {n:,} ({'first ' if n > 1 else ''}{place})" for what, (n, place) in self._met.items()]

    def read(self, paths: Sequence[str]) -> Iterator[tuple[Record, Run | Batch]]:
        self._total = total_bytes(paths)  # a path that does not exist raises InputError before anything is read
        with closing(TempStore()) as self._waiting:
            for path in paths:
                self._has_result = False
                for file in open_files(path, self._fail, self._count):
                    try:
                        below = file.path.as_posix().removeprefix(PurePath(path).as_posix())
                        yield from self._file(file, "" if file.named else f"/{below}")
                    except UNREADABLE as error:
                        self._fail(unreadable(file.name, error))
                if not self._has_result:
                    self.on_error(f"{path}: holds no runs in a known format. {_KNOWN}")
            for importer in IMPORTERS:
                if importer.join:
                    waiting = self._waiting.records(importer.name, self.on_progress)
                    yield from self._records(importer, importer.join(waiting))

    def _count(self, size: int) -> None:
        self.bytes_read += size
        self.on_progress(self.bytes_read, self._total)

    def _fail(self, message: str) -> None:
        self._has_result = True
        self.on_error(message)

    def _file(self, file: File, below: str) -> Iterator[tuple[Record, Run | Batch]]:
        """`below` is its name within the folder or archive that was given."""
        if _COPIES.search(below) or (not file.named and file.path.match("data/*-*-*-*-*_input.json")):  # Bedrock's
            self.note(_SKIPPED, file.name)
            return
        for importer, group in itertools.groupby(self._recognised(file, below), lambda pair: pair[0]):
            records = importer.regroup(record for _, record in group)
            if importer.join:
                self._waiting.add_records(importer.name, records)
            else:
                yield from self._records(importer, records)

    def _records(self, importer: Importer, records: Iterator[Record]) -> Iterator[tuple[Record, Run | Batch]]:
        for record in records:
            try:
                yield record, self._record(importer, record)
            except ValidationError as error:
                self._fail(f"{record.place}: {explain(error)}. Mend the record or remove it.")
            except ValueError as error:
                self._fail(f"{record.place}: {error}.")
            except RecursionError:
                self._fail(f"{record.place}: is nested too deeply.")

    def _record(self, importer: Importer, record: Record) -> Run | Batch:
        if record.fault:
            raise ValueError(record.fault)
        read = importer.read(record)
        if isinstance(read, Run):
            read.origin = "imported"
            read.gaps = read.gaps or missing_content(read.events)
        elif read.rejected:
            self._fail(f"{record.place}: {read.reason}")
        return read

    def _recognised(self, file: File, below: str) -> Iterator[tuple[Importer, Record]]:
        """Unknown records are errors once one record has shown the file to be a saved log."""
        unknown: list[Record] = []
        latest = None
        of_json = (Record(file, *each) for each in read_json_records(file.stream))
        of_csv = csv_records(file, lambda header: any(each.recognises(header) for each in IMPORTERS))
        for record in of_csv or (protobuf_records(file) if is_protobuf(file) else of_json):
            value = record.value if isinstance(record.value, dict) else {}
            fits = (
                each for each in IMPORTERS if each.recognises(value) or (each is latest and _continues(each, value))
            )
            if importer := next(fits, None):
                latest = importer
                self._has_result = True
            else:
                unknown.append(record)
            while latest and unknown:
                yield from self._stray(unknown.pop(0), latest)
            if importer:
                yield importer, record
            elif len(unknown) == _MAX_UNKNOWN:
                break
        if not latest:
            self._unknown(file, unknown, below)

    def _stray(self, record: Record, neighbour: Importer) -> Iterator[tuple[Importer, Record]]:
        """A session is given its broken lines, since they leave a gap in it."""
        if _continues(neighbour, record.value):
            return
        fault = record.fault or f"is not in the format of its neighbours ({neighbour.name}). Mend it or remove it"
        if neighbour.continues and record.fault and record.is_last:
            self.note("Sessions whose last line is not yet written in full", record.file.name)
        else:
            self._fail(f"{record.place}: {fault}.")
        if neighbour.continues:
            yield neighbour, replace(record, fault=fault)

    def _unknown(self, file: File, records: list[Record], below: str) -> None:
        if records and records[0].fault and file.looks_like_data and not _SETTINGS.search(below):
            self._fail(f"{records[0].place}: {records[0].fault}. {_KNOWN}")
        elif file.named:
            self._fail(f"{file.name}: {'is in no known format' if records else 'is empty'}. {_KNOWN}")
        elif not is_eval_index(file):
            self.note(_SKIPPED, file.name)


def _continues(importer: Importer, value: object) -> bool:
    return bool(importer.continues and isinstance(value, dict) and importer.continues(value))
