"""Saved logs as runs."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from dueprocess_collector.importers import IMPORTERS
from dueprocess_collector.importers.files import open_files
from dueprocess_collector.importers.records import Importer, Record, json_records
from dueprocess_schemas.log import Run


def _importer(record: Record) -> Importer | None:
    return next((each for each in IMPORTERS if isinstance(record.value, dict) and each.recognises(record.value)), None)


def read_runs(
    paths: Sequence[str], *, on_error: Callable[[str], None], redact: Callable[[str], str] | None = None
) -> Iterator[Run]:
    """The runs in saved logs: unjudged, final and with their reference labels."""
    for path in paths:
        for file in open_files(path, on_error, lambda _: None):
            for importer, records in itertools.groupby(json_records(file), _importer):
                for record in importer.regroup(records) if importer else ():
                    assert importer
                    run: Run = importer.read(record)
                    run.origin, run.final = "imported", True
                    run.system_prompt = next((event.text for event in run.events if event.kind == "system"), None)
                    yield run
