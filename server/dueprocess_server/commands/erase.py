"""`dueprocess erase`"""

import time

import click

from dueprocess_schemas.errors import InputError, Unavailable
from dueprocess_schemas.wording import plural
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import printable

_ROUTE = "/api/v1/erasures"


@click.command()
@click.option("--run", "runs", multiple=True, metavar="ID", help="A run to erase. May be repeated.")
@click.option("--user", "users", multiple=True, metavar="ID", help="An end user whose runs to erase. May be repeated.")
@click.option("--dry-run", is_flag=True, help="Count the runs, and erase nothing.")
@click.option("--wait", type=click.FloatRange(0), default=600, help="Seconds to wait for the end.")
@client_options
def command(runs: tuple[str, ...], users: tuple[str, ...], dry_run: bool, wait: float, client: Client) -> None:
    """Remove runs from every table, the stream and the disk, for good.

    Whatever arrives later under an erased run's id is dropped. It needs an admin's key, and is safe to repeat.
    """
    if not (runs or users):
        raise click.UsageError("give --run or --user")
    erasure = client.call("POST", _ROUTE, json={"runs": runs, "users": users, "dry_run": dry_run}).json()
    count = plural(erasure["runs"], "run")
    if dry_run:
        click.echo(f"Would erase {count}")
    else:
        _await_end(client, erasure["id"], count, wait)
        is_known = erasure["runs"] or erasure["uncertain"]
        click.echo(f"Erased {count}" if is_known else "Erased 0 runs: none is stored under that id")
    if erasure["uncertain"]:
        raise InputError(
            "an earlier release stored only the first 256 characters of these runs' user id, so they may be another "
            "user's, and they stay. Erase those that are this user's with --run:\n"
            + "\n".join(map(printable, erasure["uncertain"]))
        )


def _await_end(client: Client, erasure: str, count: str, seconds: float) -> None:
    deadline, said = time.monotonic() + seconds, ""
    while not (progress := client.call("GET", f"{_ROUTE}/{erasure}").json())["done"]:
        why = f": {printable(progress['reason'])}" if "reason" in progress else ""
        if time.monotonic() > deadline:
            raise Unavailable(
                f"the erasure of {count} is not done yet{why}. The service goes on with it. "
                "Repeat this command to wait longer."
            )
        if why != said:
            click.echo(f"Not done yet{why}", err=True)
            said = why
        time.sleep(0.25)
