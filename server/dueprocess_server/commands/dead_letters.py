"""`dueprocess dead-letters`"""

import click

from dueprocess_schemas.wording import plural
from dueprocess_server.commands.client import Client, client_options

_ROUTE = "/api/v1/dead-letters"


@click.group()
def command() -> None:
    """The records that could not be processed."""


@command.command("list")
@client_options
def list_(client: Client) -> None:
    """Show each with its reason."""
    letters = client.call("GET", _ROUTE).json()["dead_letters"]
    for each in letters:
        click.echo(f"{each['received_at']}  {each['topic']}  {each['bytes']} bytes  {each['reason']!r}")
    click.echo(plural(len(letters), "dead letter"))


@command.command()
@client_options
def replay(client: Client) -> None:
    """Put them back on the stream, after an upgrade. Those that fail again come back."""
    replayed = client.call("POST", f"{_ROUTE}/replay").json()["replayed"]
    click.echo(f"Replayed {plural(replayed, 'dead letter')}")


@command.command()
@client_options
@click.confirmation_option(prompt="Delete every dead letter for good?")
def discard(client: Client) -> None:
    """Delete them for good."""
    discarded = client.call("DELETE", _ROUTE).json()["discarded"]
    click.echo(f"Discarded {plural(discarded, 'dead letter')}")
