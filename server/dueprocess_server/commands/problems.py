"""`dueprocess problems`"""

from typing import Any, get_args

import click

from dueprocess_schemas.wording import plural
from dueprocess_server.commands.client import Client, client_options, segment
from dueprocess_server.commands.output import json_option, say, table
from dueprocess_server.commands.report import filter_options
from dueprocess_storage.problems import Action, State


@click.group()
def command() -> None:
    """List findings grouped by what went wrong, and act on a group."""


@command.command("list")
@click.option("--state", type=click.Choice(get_args(State)), multiple=True, help="By default, any.")
@click.option("--limit", type=click.IntRange(1, 1000), default=50)
@json_option
@filter_options()
@client_options
def list_(client: Client, filters: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Show the problems of a service's runs. Those that need attention come first."""
    response = client.call("GET", "/api/v1/problems", params=filters | options)
    if as_json:
        click.echo(response.text)
        return
    problems, states = response.json()["problems"], response.json()["states"]
    texts, figures = ["id", "state", "agent", "check", "tool", "clause"], ["runs", "findings"]
    say(*table(texts, figures, ([each[name] for name in texts + figures] for each in problems)))
    click.echo(f"{len(problems):,} of {plural(sum(states.values()), 'problem')}.")


@command.command()
@click.argument("problem", metavar="ID")
@click.argument("action", type=click.Choice(get_args(Action)))
@click.option("--note", help="Why. `dismiss` and `note` need one.")
@click.option("--by", metavar="NAME", help="The reviewer.")
@client_options
def review(client: Client, problem: str, **review: str | None) -> None:
    """Act on a problem. `dismiss` dismisses the findings that it has now, and `restore` takes that back."""
    done = client.call("POST", f"/api/v1/problems/{segment(problem)}/reviews", json=review).json()
    click.echo(f"Recorded. It changes {plural(done['findings'], 'finding')}." if done["findings"] else "Recorded.")
