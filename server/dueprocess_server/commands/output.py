"""Printing lines and tables, in which text from a log cannot steer the terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of text.")


def printable(text: str) -> str:
    """With its control characters spelled out."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(*lines: str, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)


def table(texts: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str | int]]) -> Iterator[str]:
    """Columns of text, then columns of numbers. Into a pipe or a CI log, each row stays on one line."""
    shown = Table(box=None, pad_edge=False)
    for column in texts:
        shown.add_column(column, overflow="fold")
    for column in figures:
        shown.add_column(column, justify="right", no_wrap=True)
    for row in rows:
        shown.add_row(*(Text(printable(cell) if isinstance(cell, str) else f"{cell:,}") for cell in row))
    for line in Console(width=None if sys.stdout.isatty() else 1000).render_lines(shown, pad=False):
        yield "".join(segment.text for segment in line).rstrip()
