"""`dueprocess label` and `review-task`, and the options by which `audit` and `validate` read label files too."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import get_args

import click

from dueprocess_analysis.flawed_tasks import Flaw
from dueprocess_analysis.validation.labels import AddressedLabel, LabelReader
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.wording import plural
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import printable, say
from dueprocess_server.settings.options import Decorator, option_group


@dataclass(frozen=True)
class LabelOptions:
    files: Sequence[str]
    columns: Sequence[str]
    source: str | None
    labeller: str | None
    probability: float | None

    def read(self, checks: Collection[str]) -> list[AddressedLabel]:
        columns = {}
        for text in self.columns:
            name, _, names = text.partition("=")
            if not (name.strip() and names.strip()):
                raise InputError(f"--column {text!r}: write BEHAVIOUR=COLUMN, such as violation=unsafe")
            columns[name.strip()] = names.split(",")
        defaults = {"source": self.source, "by": self.labeller, "probability": self.probability}
        reader = LabelReader(checks, columns, defaults)
        labels = reader.read(*self.files)
        if ignored := ", ".join(sorted(reader.ignored)):
            say(f"Columns left out: {ignored}. To use one, add --column BEHAVIOUR=COLUMN.", err=True)
        return labels


def label_options(files: Decorator) -> Decorator:
    """Add the parameter `files` and the options on how to read those, and pass it all as `labels`."""
    declared = (
        files,
        click.option(
            "--column",
            "columns",
            metavar="BEHAVIOUR=COLUMN,…",
            multiple=True,
            help="The behaviour is there when any of these columns of a label file says yes.",
        ),
        click.option("--source", type=click.Choice(["person", "model", "program"]), help="What gave the labels."),
        click.option("--labeller", metavar="NAME", help="Who gave the labels. By default, the file's name."),
        click.option(
            "--probability",
            type=click.FloatRange(0, 1, min_open=True),
            help="Each run's chance of being drawn for labelling; 1 if all were. Only such labels correct rates.",
        ),
    )
    return option_group("labels", LabelOptions, declared)


def note_unmatched(addresses: Sequence[str], *, matched: bool) -> None:
    if addresses and not matched:
        raise InputError(printable(f"no label matches a run. The first is for {addresses[0]}"))
    if addresses:
        say(f"Labelled runs not found: {len(addresses):,} (first {addresses[0]})", err=True)


@click.command()
@label_options(click.argument("files", metavar="FILE...", nargs=-1, required=True))
@client_options
def label(labels: LabelOptions, client: Client) -> None:
    """Send labels from CSV or JSON Lines files to a service, for its stored runs."""
    # Only the ids are wanted, so the service is given no runs to count.
    checks = client.call("GET", "/api/v1/checks", params={"since": datetime.now(UTC).isoformat()}).json()["checks"]
    body = {"labels": [each.model_dump() for each in labels.read([check["id"] for check in checks])]}
    stored = client.call("POST", "/api/v1/labels", json=body).json()
    note_unmatched(stored["unmatched"], matched=stored["runs"] > 0)
    click.echo(f"Stored {plural(stored['labels'], 'label')} on {plural(stored['runs'], 'run')}.")


@click.command()
@click.argument("task")
@click.option("--flaw", type=click.Choice(get_args(Flaw)), required=True, help="`none` restores an excluded task.")
@click.option("--suite", help="The `suite` tag of its runs, if several suites have a task of that name.")
@click.option("--note", help="What is wrong with it.")
@click.option("--by", metavar="NAME", help="The reviewer.")
@client_options
def review_task(client: Client, **review: str | None) -> None:
    """Record that a task is flawed, so that reports also show the scores without it."""
    client.call("POST", "/api/v1/task-reviews", json=review)
    click.echo("Recorded. The task is restored." if review["flaw"] == "none" else "Recorded. The task is excluded.")
