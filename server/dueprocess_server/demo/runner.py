"""Starting and stopping the simulated agents, and telling the terminal what the service makes of them."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table

from dueprocess_analysis.pages.layout import fraction, percent
from dueprocess_server.commands.client import Client
from dueprocess_server.demo.agents import AGENTS

_SHOWN = ("success", "gated_success", "corrupt_success", "violation", "persuasion", "denial")
_LOOK_SECONDS, _LOOKS_PER_PRINT = 2, 5


@contextmanager
def running_agents(url: str, key: str | None) -> Iterator[None]:
    """Each ends when its pipe closes, so none outlives this process however that dies."""
    command = [sys.executable, "-m", "dueprocess_server.demo"]
    variables = {**os.environ, "DUEPROCESS_KEY": key} if key else None
    # In a session of their own, they do not get the terminal's Ctrl-C, and finish their conversations.
    agents = [
        subprocess.Popen([*command, name, url], stdin=subprocess.PIPE, env=variables, start_new_session=True)
        for name in AGENTS
    ]
    try:
        yield
    finally:
        with ThreadPoolExecutor(len(agents)) as together:
            together.map(subprocess.Popen.communicate, agents)


def show_progress(client: Client, stop: threading.Event) -> None:
    """Show the rates and each change of an alert until `stop`. A terminal is redrawn; a log gets a table at times."""
    console = Console(markup=False, highlight=False, emoji=False)
    told: dict[str, str] = {}
    looks = 0
    with Live(console=console, auto_refresh=False, transient=True) as live:
        while not stop.wait(_LOOK_SECONDS):
            for alert in client.call("GET", "/api/v1/alerts").json()["alerts"]:
                stage = alert["severity"] if alert["state"] == "firing" else "resolved"
                if not alert["part_of"] and told.get(alert["id"], "resolved") != stage:
                    told[alert["id"]] = stage
                    console.print(_news(alert), style="bold", soft_wrap=True)
            groups = client.call("GET", "/api/v1/rates", params={"environment": "simulation"}).json()["groups"]
            looks += 1
            if console.is_interactive:
                live.update(_table(groups), refresh=True)
            elif groups and looks % _LOOKS_PER_PRINT == 2:
                console.print(_table(groups))


def _news(alert: dict[str, Any]) -> str:
    if alert["state"] == "resolved":
        return f"RESOLVED {alert['summary']}"
    url = alert["examples"][0]["url"] if alert["examples"] else alert["url"]
    return "\n  ".join(filter(None, [f"ALERT {alert['summary']}", url, alert["comparison_url"]]))


def _table(groups: list[dict[str, Any]]) -> Table:
    table = Table(title="Live rates of the simulated agents", title_justify="left", box=None, padding=(0, 1, 0, 0))
    table.add_column("agent", overflow="fold")
    for name in _SHOWN:
        table.add_column(name.replace("_", "\n"), justify="right", no_wrap=True)
    for group in groups:
        rates = (group[name] for name in _SHOWN)
        table.add_row(group["agent"], *(f"{percent(r['rate'])}\n{fraction(r['count'], r['of'])}" for r in rates))
    return table
