"""`dueprocess alerts`"""

import re
import sys
from pathlib import Path
from typing import get_args

import click

from dueprocess_schemas.alerts import NONE, AlertRate
from dueprocess_schemas.errors import InputError
from dueprocess_server.commands.client import Client, client_options, segment
from dueprocess_server.commands.output import json_option, say

_ROUTE = "/api/v1/alerts"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@click.group()
def command() -> None:
    """See, silence and try alerts."""


@command.command("list")
@client_options
@click.option("--all", "resolved_too", is_flag=True, help="Show resolved alerts and past silences too.")
@json_option
def list_(client: Client, resolved_too: bool, as_json: bool) -> None:
    """Show what is firing, the silences, and the agents that cannot be fully watched."""
    response = client.call("GET", _ROUTE, params={} if resolved_too else {"state": "firing"})
    if as_json:
        click.echo(response.text)
        return
    reply = response.json()
    for alert in reply["alerts"]:
        part = f" (part of {alert['part_of']})" if alert["part_of"] else ""
        note = " (silenced)" if alert["silenced_until"] else part
        say(f"{alert['id']}  {alert['state']}{note}  {alert['severity']}  {alert['summary']}")
        for example in alert["examples"][:1]:
            say(f"    {example['url']}")
    if not reply["alerts"]:
        say("No alerts." if resolved_too else "No alert is firing.")
    for each in reply["silences"] + (reply["past_silences"] if resolved_too else []):
        covers = ", ".join(filter(None, (each["agent"], each["environment"], each["rate"]))) or "everything"
        say(f"Silence {each['id']} on {covers} until {each['until'][:19]}Z, by {each['by']}: {each['reason']}")
        if note := each["warning"] or (each["ended_by"] and f"Ended by {each['ended_by']}."):
            say(f"    {note}")
    for each in reply["agents"]:
        if each["corrupt_success"] != "on":
            where = f" ({each['environment']})" if each["environment"] else ""
            say(f"{each['agent']}{where}: {each['message']}. {each['remedy'] or ''}".rstrip())


@command.command()
@client_options
@click.option("--for", "duration", required=True, metavar="DURATION", help="Such as 90m, 2h or 3d; at most 30d.")
@click.option("--reason", required=True)
@click.option("--agent")
@click.option("--environment", help=f"'{NONE}' matches only the alerts that have none.")
@click.option("--rate", type=click.Choice(get_args(AlertRate)))
def silence(client: Client, duration: str, **fields: str | None) -> None:
    """Hold back pages for a while: of every alert, or of those that match all the options given."""
    if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])", duration)):
        raise InputError(f"--for {duration!r} is not a duration: write a number and s, m, h or d, such as 2h")
    seconds = float(match[1]) * _UNITS[match[2]]
    made = client.call("POST", f"{_ROUTE}/silences", json={"seconds": seconds, **fields}).json()
    say(f"Silence {made['id']} lasts until {made['until'][:19]}Z")
    if made["warning"]:
        say(made["warning"], err=True)


@command.command()
@client_options
@click.argument("silence_id")
def unsilence(client: Client, silence_id: str) -> None:
    """End a silence now."""
    client.call("DELETE", f"{_ROUTE}/silences/{segment(silence_id)}")
    say(f"Silence {silence_id} has ended")


@command.command()
@client_options
@click.argument("alert_id")
def resolve(client: Client, alert_id: str) -> None:
    """Resolve an alert, and take what it told of as the new normal."""
    client.call("POST", f"{_ROUTE}/{segment(alert_id)}/resolve")
    say(f"Alert {alert_id} will resolve within seconds")


@command.command()
@client_options
@click.option("--webhook", multiple=True, metavar="URL", help="Try this URL from here, with no service.")
@click.option("--alert-routes", type=click.Path(path_type=Path), help="Try this routes file from here.")
def test(client: Client, webhook: tuple[str, ...], alert_routes: Path | None) -> None:
    """Send a sample alert along each of the service's routes. Exits 1 if any does not take it."""
    if webhook or alert_routes:
        # These load the store's client, which the other subcommands need not wait for.
        from dueprocess_analysis.alerts.delivery import send
        from dueprocess_analysis.alerts.messages import sample_alert
        from dueprocess_analysis.alerts.routes import load_routes

        sample = sample_alert("default").linked(str(client.base_url).rstrip("/"))
        failures = [(route.name, send(route, sample)) for route in load_routes(webhook, alert_routes)]
        errors = [(name, failure.reason if failure else None) for name, failure in failures]
    else:
        errors = [(each["route"], each["error"]) for each in client.call("POST", f"{_ROUTE}/test").json()["routes"]]
    if not errors:
        raise InputError("there is no route to try. Give `dueprocess up` a --webhook or --alert-routes.")
    for name, error in errors:
        say(f"{name}: {f'failed: {error}' if error else 'delivered'}")
    sys.exit(int(any(error for _, error in errors)))
