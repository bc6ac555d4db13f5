"""Sections in a terminal, and the report as one page. In both, a run's words are never markup or escape codes."""

import io
import re
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from dueprocess_analysis.pages import layout
from dueprocess_analysis.pages.layout import Caution, Item, Section, Table
from dueprocess_analysis.pages.report_sections import AXES, CURVES, report_sections
from dueprocess_analysis.report import Report
from dueprocess_schemas.wording import plural

# What moves a cursor, or turns the direction of writing.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_MOST_PLOTTED = 24


def print_sections(sections: Sequence[Section], console: Console) -> None:
    if isinstance(console.file, io.TextIOWrapper):
        console.file.reconfigure(errors="replace")  # a pipe on Windows has no ∞
    for section in filter(None, sections):
        console.rule(_text(section.title, "bold"), align="left", style="dim")
        if section.note:
            console.print(_text(section.note, "dim"))
        for block in section.blocks:
            if isinstance(block, Table):
                console.print()
                if block.caption:
                    console.print(_text(block.caption, "bold"))
                console.print(_table(block))
            elif isinstance(block, Item):
                console.print(_text(block.head, "cyan"))
                for line in block.lines:
                    console.print(Padding(_text(line), (0, 0, 0, 2), expand=False))
            else:
                console.print(_text(block, "yellow" if isinstance(block, Caution) else ""))
        console.print()


def _table(table: Table) -> rich_table.Table:
    shown = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, name in enumerate(table.columns):
        figures = number in table.figure_columns
        shown.add_column(_text(name), justify="right" if figures else "left", no_wrap=figures, overflow="fold")
    indent = " " * any(len(row) == 1 for row in table.rows)
    for first, *rest in table.rows:
        head = _text(f"{indent}{first}") if rest else _text(str(first), "italic")
        shown.add_row(head, *(_text(str(cell)) for cell in rest))
    return shown


def _text(text: str, style: str = "") -> Text:
    return Text(_CONTROLS.sub(" ", text), style)


def report_page(report: Report) -> str:
    """It needs nothing else: styles and plots inline, no script, nothing fetched."""
    templates = Environment(
        loader=PackageLoader("dueprocess_analysis.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["a"] = isinstance
    templates.globals |= {"layout": layout, "AXES": AXES, "CURVES": CURVES}
    largest = {group.name for group in sorted(report.groups, key=lambda group: -group.runs)[:_MOST_PLOTTED]}
    return templates.get_template("report.html").render(
        report=report,
        runs=plural(sum(group.runs for group in report.groups), "final run"),
        plotted=[group for group in report.groups if group.name in largest],
        sections=list(filter(None, report_sections(report, full=True))),
    )
