"""`dueprocess grafana`"""

import os
from importlib.util import find_spec

import click

from dueprocess_dashboards.grafana import CONSOLE
from dueprocess_schemas.errors import InputError


@click.group()
def command() -> None:
    """Set up an existing Grafana."""


@command.command("push")
@click.option("--url", envvar="GRAFANA_URL", required=True, show_envvar=True, help="Grafana's root URL.")
@click.option("--token", envvar="GRAFANA_TOKEN", show_envvar=True, help="Of a service account with the Admin role.")
@click.option(
    "--clickhouse",
    metavar="URL",
    help="ClickHouse as Grafana reaches it: http[s]://grafana@host:8123/dueprocess, with the password in "
    "GRAFANA_CLICKHOUSE_PASSWORD. Without it, the data source is kept as it is.",
)
@click.option(
    "--console-url", envvar="DUEPROCESS_PUBLIC_URL", default=CONSOLE, show_default=True, help="Where links lead."
)
def push_(url: str, token: str | None, clickhouse: str | None, console_url: str) -> None:
    """Create or replace the data source, the dashboards and the alert rules."""
    if not find_spec("grafana_client"):
        raise InputError(
            "this command needs the `grafana` extra. It replaces urllib3, so give it an environment of its own:\n"
            "  python -m venv grafana-push && grafana-push/bin/pip install '.[grafana]'\n"
            "from a checkout, or with 'dueprocess[grafana] @ <URL>' for a wheel or git URL."
        )
    from dueprocess_dashboards.grafana.push import data_source, push

    source = data_source(clickhouse, os.environ.get("GRAFANA_CLICKHOUSE_PASSWORD")) if clickhouse else None
    for name in push(url, token, source, console_url):
        click.echo(f"Pushed {name}")
