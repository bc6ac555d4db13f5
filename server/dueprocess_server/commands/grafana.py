"""`dueprocess grafana`"""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from dueprocess_dashboards.grafana import CONSOLE
from dueprocess_schemas.errors import InputError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def command() -> None:
    """Set up an existing Grafana."""


@command.command("push")
@click.option("--url", envvar="GRAFANA_URL", required=True, show_envvar=True, help="Grafana's root URL.")
@click.option("--token", envvar="GRAFANA_TOKEN", show_envvar=True, help="Of a service account with the Admin role.")
@click.option("--ca-file", type=_FILE, help="The authority that signed Grafana's certificate, in PEM.")
@click.option(
    "--clickhouse",
    metavar="URL",
    help="ClickHouse as Grafana reaches it: http[s]://grafana@host:8123/dueprocess, with the password in "
    "GRAFANA_CLICKHOUSE_PASSWORD. Without it, the data source is kept as it is.",
)
@click.option("--clickhouse-ca-file", type=_FILE, help="The authority that signed ClickHouse's, for Grafana to trust.")
@click.option("--console-url", envvar="DUEPROCESS_PUBLIC_URL", default=CONSOLE, help="Where links lead.")
def push_(
    url: str,
    token: str | None,
    ca_file: Path | None,
    clickhouse: str | None,
    clickhouse_ca_file: Path | None,
    console_url: str,
) -> None:
    """Create or replace the data source, the dashboards and the alert rules."""
    if not find_spec("grafana_client"):
        raise InputError(
            "this command needs the `grafana` extra. It replaces urllib3, so give it an environment of its own:\n"
            "  python -m venv grafana-push && grafana-push/bin/pip install '.[grafana]'\n"
            "from a checkout, or with 'dueprocess[grafana] @ <URL>' for a wheel or git URL."
        )
    from dueprocess_dashboards.grafana.push import data_source, push

    if clickhouse_ca_file and not clickhouse:
        raise InputError("--clickhouse-ca-file needs --clickhouse, without which the data source is kept as it is")
    password = os.environ.get("GRAFANA_CLICKHOUSE_PASSWORD")
    source = data_source(clickhouse, password, clickhouse_ca_file) if clickhouse else None
    for name in push(url, token, source, console_url, ca_file):
        click.echo(f"Pushed {name}")
