"""`dueprocess erase`"""

import time

import click

from dueprocess_schemas.errors import Unavailable
from dueprocess_server.client import Client, service_options

_ROUTE = "/api/v1/erasures"


@click.command()
@click.option("--run", "runs", multiple=True, metavar="ID", help="A run to erase. May be repeated.")
@click.option("--user", "users", multiple=True, metavar="ID", help="An end user whose runs to erase. May be repeated.")
@click.option("--dry-run", is_flag=True, help="Count the runs, and erase nothing.")
@click.option("--wait", type=click.FloatRange(0), default=600, show_default=True, help="Seconds to wait for the end.")
@service_options
def command(
    runs: tuple[str, ...], users: tuple[str, ...], dry_run: bool, wait: float, url: str, key: str | None
) -> None:
    """Remove runs from every table and from the disk, for good.

    Whatever arrives later under an erased run's id is dropped. It needs an admin's key, and is safe to repeat.
    """
    if not (runs or users):
        raise click.UsageError("give --run or --user")
    with Client(url, key) as client:
        erasure = client.call("POST", _ROUTE, json={"runs": runs, "users": users, "dry_run": dry_run}).json()
        count = f"{erasure['runs']} run{'' if erasure['runs'] == 1 else 's'}"
        if dry_run:
            click.echo(f"Would erase {count}")
            return
        deadline = time.monotonic() + wait
        while not client.call("GET", f"{_ROUTE}/{erasure['id']}").json()["done"]:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the erasure of {count} is not done yet. The service goes on with it, and its log says what "
                    "it waits for. Repeat this command to wait longer."
                )
            time.sleep(0.25)
    click.echo(f"Erased {count}" if erasure["runs"] else "Erased 0 runs: none is stored under that id")
