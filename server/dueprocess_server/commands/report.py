"""`dueprocess report`, and what other commands share with it: choosing runs, shaping a report, and showing it."""

import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import click
from rich.console import Console

from dueprocess_analysis.pages.rendering import print_sections, report_page
from dueprocess_analysis.pages.report_sections import report_sections
from dueprocess_analysis.rates import DIMENSIONS
from dueprocess_analysis.report import RISK, Report
from dueprocess_analysis.thresholds import report_breaches, report_threshold
from dueprocess_schemas.errors import InputError
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import json_option, printable, say
from dueprocess_server.settings.options import Decorator, given_options, option_group
from dueprocess_storage.runs import RunFilter

SCOPE = (*DIMENSIONS, "tag", "since", "until")
"""The filters that suit a rate. Those on a verdict or a finding would make it 0 or 100%."""
as_of_option = click.option("--as-of", metavar="TIME", help="The figures as they stood then, despite any replay since.")
_MORE = "--full adds each check, damage, flawed tasks and more; --html FILE adds plots."


class OutputFile(click.Path):
    """A file to write, whose folder is looked for before any long work."""

    def __init__(self, *, allow_dash: bool = False) -> None:
        super().__init__(dir_okay=False, readable=False, writable=True, allow_dash=allow_dash, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-" and not self.allow_dash:
            self.fail("standard output is taken by the report, so give a file's name", param, ctx)
        if not Path(value).parent.is_dir():
            self.fail(f"there is no folder {Path(value).parent}", param, ctx)
        return super().convert(value, param, ctx)


@contextmanager
def spooled(path: Path) -> Iterator[IO[bytes]]:
    """Nothing reaches the path until all is written, so half a file is neither taken for whole nor read as input."""
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        with click.open_file(path, "wb") as output:
            shutil.copyfileobj(spool, output)


def filter_options(names: Collection[str] = RunFilter.model_fields, *more: Decorator) -> Decorator:
    """Add options that choose stored runs, and pass those that are given as `filters`, ready for a query string."""
    options = [
        click.option(
            f"--{name.replace('_', '-')}",
            type=bool if field.annotation == bool | None else str,
            multiple="list" in str(field.annotation),
            help=field.description or "Only the runs with this value.",
        )
        for name, field in RunFilter.model_fields.items()
        if name in names
    ]
    return option_group("filters", given_options, [*options, *more])


@dataclass(frozen=True)
class ReportOptions:
    by: Sequence[str]
    compare: Sequence[str]
    exclude_task: Sequence[str]
    risk: float
    as_json: bool
    html: Path | None
    full: bool
    fail_if: Sequence[str]

    @property
    def excluded(self) -> list[str]:
        # A name may hold a comma, so each text counts both whole and in parts.
        return [name.strip() for text in self.exclude_task for name in dict.fromkeys([text, *text.split(",")])]

    def show(self, report: Report) -> None:
        if self.exclude_task and not report.excluded_tasks:
            raise InputError(f"--exclude-task: no run has the task {printable(self.exclude_task[0])}")
        if self.html:
            self.html.write_text(report_page(report), encoding="utf-8")
        if self.as_json:
            click.echo(report.model_dump_json(indent=2).encode())
        elif not report.groups:
            say(f"There are no final runs in {report.scope}.")
        else:
            console = Console(highlight=False)
            print_sections(report_sections(report, full=self.full), console)
            if not self.full:
                console.print(_MORE, style="dim")


def report_options(by: str) -> Decorator:
    """Add the options of a report, and pass them as `options`."""
    groupings = f"{', '.join(DIMENSIONS)} or tag:NAME."
    declared = (
        json_option,
        click.option("--html", type=OutputFile(), help="Also write the whole report as one page, with plots."),
        click.option("--full", is_flag=True, help="Print every section."),
        click.option("--by", metavar="NAME", multiple=True, default=[by], help=groupings),
        click.option("--compare", metavar="GROUP", multiple=True, help="Set these groups side by side."),
        click.option("--exclude-task", metavar="TASK,…", multiple=True, help="Also show the scores without these."),
        click.option(
            "--risk",
            type=click.FloatRange(1e-9, 1, max_open=True),
            default=RISK,
            help="The chance of damage that clean runs are to rule out.",
        ),
        click.option(
            "--fail-if",
            metavar="CONDITION",
            multiple=True,
            help='Exit with 1 if any group has, say, "corrupt_success>0.05".',
        ),
    )
    return option_group("options", ReportOptions, declared)


def fail_on(conditions: Iterable[Sequence[str]]) -> None:
    """Given the breaches of each condition, end with status 1 if there are any."""
    if lines := [f"Failed {breach}" for breaches in conditions for breach in breaches]:
        say(*lines, err=True)
        raise click.exceptions.Exit(1)


@click.command()
@report_options(by="agent,model")
@filter_options(SCOPE, as_of_option)
@client_options
def command(options: ReportOptions, filters: dict[str, Any], client: Client) -> None:
    """Print the report on the runs that a service has stored."""
    query = {"by": options.by, "compare": options.compare, "exclude_task": options.excluded, "risk": options.risk}
    response = client.call("GET", "/api/v1/report", params=filters | query)
    report = Report.model_validate_json(response.content)
    thresholds = [report_threshold(text, [check.id for check in report.checks]) for text in options.fail_if]
    options.show(report)
    fail_on(report_breaches(report, each) for each in thresholds)
