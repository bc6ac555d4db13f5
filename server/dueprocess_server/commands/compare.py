"""`dueprocess compare`, on two saved logs or on a service's runs."""

from collections.abc import Iterator
from typing import Any

import click
from rich.console import Console

from dueprocess_analysis.pages.release_sections import release_sections
from dueprocess_analysis.pages.rendering import print_sections
from dueprocess_analysis.releases.gate import ReleaseComparison, compare
from dueprocess_analysis.releases.side import Side
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import json_option
from dueprocess_server.commands.progress import ReadingProgress
from dueprocess_server.commands.report import SCOPE, filter_options
from dueprocess_server.commands.reviews import LabelOptions
from dueprocess_server.judging.audit import Audit, AuditSettings
from dueprocess_server.settings.options import settings_options


class _TwoLogs(Audit):
    """One audit, so that the logs share a model's budget and its Batch files. An id begins with its log's place."""

    def _read(self) -> Iterator[Run]:
        for place, path in enumerate(self._paths):
            progress = ReadingProgress([path], "Judging")
            yield from (run.model_copy(update={"id": f"{place}{run.id}"}) for run in progress.runs(self._redactor))
            progress.exit_if_failed()  # what is missing may be the bad runs


@click.command()
@click.argument("old")
@click.argument("new")
@settings_options(AuditSettings)
@json_option
@click.option("--by", type=click.Choice(["version", "period"]), help="Compare a service's runs, not saved logs.")
@filter_options(SCOPE)
@client_options
def command(
    settings: AuditSettings, old: str, new: str, as_json: bool, by: str | None, filters: dict[str, Any], client: Client
) -> None:
    """Compare two releases, and exit with 1 if NEW is clearly worse.

    OLD and NEW are saved logs. With --by they are versions, or periods such as 2026-03-01..2026-03-08.
    """
    if by:
        response = client.call("GET", "/api/v1/compare", params=filters | {"by": by, "old": old, "new": new})
        comparison = ReleaseComparison.model_validate_json(response.content)
    elif filters:
        raise InputError(f"--{next(iter(filters))} chooses among stored runs, so it needs --by version or --by period")
    else:
        sides = [Side(click.format_filename(path)) for path in (old, new)]
        for run in _TwoLogs(settings, (old, new), LabelOptions((), (), None, None, None)).runs():
            sides[int(run.id[0])].add(run.model_copy(update={"id": run.id[1:]}))
        comparison = compare(*sides)
    if as_json:
        click.echo(comparison.model_dump_json(indent=2).encode())
    else:
        print_sections(release_sections(comparison, str(client.base_url) if by else None), Console(highlight=False))
    raise click.exceptions.Exit(int(comparison.conclusion == "worse"))
