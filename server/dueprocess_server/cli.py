"""The table of commands. Each is loaded only when it is called, so that none pays for another's imports."""

import pkgutil
import sys
from typing import Any

import click

from dueprocess_schemas.errors import InputError, Unavailable

# Command name → its module in `commands`, and after a colon its name there, if that is not `command`.
COMMANDS = {
    "up": "serve:up",
    "demo": "serve:demo",
    "import": "import_",
    "audit": "audit:audit_",
    "ask": "ask",
    "report": "report",
    "compare": "compare",
    "validate": "audit:validate_",
    "label": "reviews:label",
    "review-task": "reviews:review_task",
    "problems": "problems",
    "export": "export",
    "policy": "policy",
    "alerts": "alerts",
    "keys": "access:keys",
    "access-log": "access:access_log",
    "erase": "erase",
    "grafana": "grafana",
    "sql": "store:sql",
    "migrate": "store:migrate",
    "dead-letters": "dead_letters",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = pkgutil.resolve_name(f"dueprocess_server.commands.{module}:{name or 'command'}")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` leaves
        except (InputError, Unavailable, OSError) as error:
            click.echo(f"dueprocess: {error}", err=True)
            sys.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="dueprocess")
def cli() -> None:
    """Catch the agent runs that reach the right result the wrong way."""
