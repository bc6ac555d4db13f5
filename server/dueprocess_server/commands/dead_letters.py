"""`dueprocess dead-letters`"""

import click

from dueprocess_analysis.pages.layout import plural
from dueprocess_server.client import Client, service_options

_ROUTE = "/api/v1/dead-letters"


@click.group()
def command() -> None:
    """The records that could not be processed."""


@command.command("list")
@service_options
def list_(url: str, key: str | None) -> None:
    """Show each with its reason."""
    with Client(url, key) as client:
        letters = client.call("GET", _ROUTE).json()["dead_letters"]
    for each in letters:
        click.echo(f"{each['received_at']}  {each['topic']}  {each['bytes']} bytes  {each['reason']!r}")
    click.echo(plural(len(letters), "dead letter"))


@command.command()
@service_options
def replay(url: str, key: str | None) -> None:
    """Put them back on the stream, after an upgrade. Those that fail again come back."""
    with Client(url, key) as client:
        replayed = client.call("POST", f"{_ROUTE}/replay").json()["replayed"]
    click.echo(f"Replayed {plural(replayed, 'dead letter')}")


@command.command()
@service_options
@click.confirmation_option(prompt="Delete every dead letter for good?")
def discard(url: str, key: str | None) -> None:
    """Delete them for good."""
    with Client(url, key) as client:
        discarded = client.call("DELETE", _ROUTE).json()["discarded"]
    click.echo(f"Discarded {plural(discarded, 'dead letter')}")
