"""A command's progress through saved logs."""

import sys
from collections.abc import Iterator, Sequence
from typing import Self

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from dueprocess_collector.importers.files import total_bytes
from dueprocess_collector.importers.reading import Reader
from dueprocess_collector.redaction import Redactor
from dueprocess_collector.saved_logs import read_uploads
from dueprocess_schemas.log import Run
from dueprocess_schemas.wording import plural
from dueprocess_server.commands.output import printable


class ReadingProgress:
    """A progress bar, on a terminal only, and the errors as they come.

    for run in (progress := ReadingProgress(paths, "Judging")).runs(): ...
    progress.exit_if_failed()
    """

    def __init__(self, paths: Sequence[str], doing: str) -> None:
        self.reader, self._paths = Reader(self.error, self._show), paths
        self._runs = self._errors = 0
        self._bar = Progress(
            TextColumn(doing),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[runs]:,} runs"),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task(doing, total=total_bytes(paths), runs=0)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:  # stopping a bar that is off prints an empty line
            self._bar.stop()
        for note in self.reader.notes():
            self._print(note)

    def runs(self, redactor: Redactor | None = None) -> Iterator[Run]:
        with self:
            for run in filter(None, (upload.run for upload in read_uploads(self._paths, self.reader, redactor))):
                yield run
                self.advance()

    def advance(self) -> None:
        """One more run is done."""
        self._runs += 1
        self._bar.update(self._task, runs=self._runs)

    def _show(self, done: int, total: int | None) -> None:
        self._bar.update(self._task, completed=done, total=total)

    def error(self, message: str) -> None:
        self._errors += 1
        self._print(f"dueprocess: {message}")

    def exit_if_failed(self) -> None:
        """End with status 2 if anything could not be read."""
        if self._errors:
            if self._runs:
                self._print(f"dueprocess: {plural(self._errors, 'error')}, named above; everything else was read.")
            raise click.exceptions.Exit(2)

    def _print(self, line: str) -> None:
        self._bar.console.out(printable(line), highlight=False)
