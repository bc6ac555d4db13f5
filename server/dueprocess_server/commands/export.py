"""`dueprocess export`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from dueprocess_analysis.export import WRITERS
from dueprocess_schemas.log import Run
from dueprocess_schemas.wording import plural
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.report import OutputFile, filter_options, spooled


@click.command()
@click.argument("file", type=OutputFile(allow_dash=True), default="-")
@click.option("--format", "format_", type=click.Choice(list(WRITERS)), help="By default FILE's extension, else jsonl.")
@click.option(
    "--redact", type=click.Choice(["email", "phone"]), multiple=True, help="Besides what the service redacts itself."
)
@filter_options()
@client_options
def command(file: Path, format_: str | None, redact: tuple[str, ...], filters: dict[str, Any], client: Client) -> None:
    """Write a service's runs, redacted, to FILE or to standard output. By default, only final ones."""
    write = WRITERS.get(format_ or file.suffix.lower().removeprefix("."), WRITERS["jsonl"])
    query = {"final": True, "redact": redact} | filters
    count = 0

    def pages() -> Iterator[list[Run]]:
        nonlocal count
        for page in client.pages("/api/v1/export", query):
            count += len(page["runs"])
            yield [Run.model_validate(run) for run in page["runs"]]

    with spooled(file) as output:
        write(pages(), output)
    click.echo(f"Exported {plural(count, 'run')}.", err=True)
