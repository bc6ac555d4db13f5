"""`dueprocess keys` and `access-log`"""

import getpass
import json
from itertools import islice
from typing import Any, get_args

import click
from click.core import ParameterSource
from pydantic import ValidationError

from dueprocess_schemas.errors import InputError
from dueprocess_server.commands.client import Client, client_options, segment
from dueprocess_server.commands.output import printable, say, table
from dueprocess_server.settings.connections import open_store
from dueprocess_server.settings.options import settings_options
from dueprocess_server.settings.service import StoreSettings
from dueprocess_storage.access_log import Caller, KeyRole
from dueprocess_storage.keys import SECRET_SHAPE, NewKey, create_key, read_keys, revoke_key
from dueprocess_storage.store import Store
from dueprocess_storage.stream import DEFAULT_PROJECT

_ROUTE = "/api/v1/keys"
_PAGE = 1000
_RUNS_SHOWN = 3


@click.group()
def keys() -> None:
    """Create, list and revoke keys.

    These go through a running service, with an admin's --key. With --data or --clickhouse they go straight to the
    store and need no key; an embedded store is open to one process, so stop the service first.
    """


@keys.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice(get_args(KeyRole)), help="What the key may do.")
@click.option("--project", help="By default your own. A new name makes a new project.")
@client_options
@settings_options(StoreSettings)
def create(settings: StoreSettings, client: Client, **fields: Any) -> None:
    """Make a key, and print it this once. NAME is the person or program that will hold it."""
    try:
        new = NewKey(**fields)
    except ValidationError as error:
        raise InputError("; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())) from None
    if store := _named_store(settings):
        key, secret = create_key(store, _operator(), new)
        made = key.model_dump(mode="json")
    else:
        created = client.call("POST", _ROUTE, json=new.model_dump()).json()
        made, secret = created["key"], created["secret"]
    click.echo(secret)
    say(f"Made {_described(made)}. It cannot be shown again.", err=True)


@keys.command("list")
@client_options
@settings_options(StoreSettings)
def list_(settings: StoreSettings, client: Client) -> None:
    """Show the keys, without their secrets."""
    if store := _named_store(settings):
        found = [key.model_dump(mode="json") for key in read_keys(store)]
    else:
        found = client.call("GET", _ROUTE).json()["keys"]
    rows = []
    for key in found:
        state = "revoked" if key["revoked"] else "active"
        rows.append([key["id"], key["project"], key["role"], key["created_at"][:10], state, key["name"]])
    say(*table(["id", "project", "role", "created", "state", "name"], [], rows))


@keys.command()
@click.argument("key_id", metavar="ID")
@client_options
@settings_options(StoreSettings)
def revoke(settings: StoreSettings, client: Client, key_id: str) -> None:
    """Revoke a key for good. ID is as `list` shows it, or the key itself."""
    key_id = key_id.split("_")[1] if SECRET_SHAPE.fullmatch(key_id) else key_id
    if not (store := _named_store(settings)):
        revoked = client.call("DELETE", f"{_ROUTE}/{segment(key_id)}").json()
    elif key := next((key for key in read_keys(store) if key.id == key_id), None):
        revoked = revoke_key(store, _operator(), key).model_dump(mode="json")
    else:
        raise InputError("no key has that id; `dueprocess keys list` shows the ids")
    say(f"Revoked {_described(revoked)}.")


def _described(key: dict[str, Any]) -> str:
    return f"the {key['role']} key {key['id']} of {key['name']}, in the project {key['project']}"


def _operator() -> Caller:
    """Whoever can open the store, as the access log names them."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        name = "unknown"
    return Caller(DEFAULT_PROJECT, name, "operator", "store")


def _named_store(settings: StoreSettings) -> Store | None:
    """The store if it is named more plainly than the service: a flag outranks a variable."""
    context = click.get_current_context()

    def rank(option: str) -> int:
        source = context.get_parameter_source(option)
        return 2 if source is ParameterSource.COMMANDLINE else int(source is ParameterSource.ENVIRONMENT)

    is_named = max(rank("data"), rank("clickhouse")) > rank("url")
    return context.with_resource(open_store(settings)) if is_named else None


@click.command()
@click.option("--action", help="Only this action, such as export.")
@click.option("--who", help="Only what this key's name or person did.")
@click.option("--run", metavar="ID", help="Only what was done to this run.")
@click.option("--limit", type=click.IntRange(min=1), default=100, help="How many entries.")
@click.option("--json", "as_json", is_flag=True, help="One entry a line, with all its runs.")
@client_options
def access_log(client: Client, limit: int, as_json: bool, **filters: str | None) -> None:
    """Show who reviewed, exported, erased or changed keys in your project, newest first."""
    params = {name: value for name, value in filters.items() if value} | {"limit": min(limit, _PAGE)}
    entries = (entry for page in client.pages("/api/v1/access-log", params) for entry in page["entries"])
    for entry in islice(entries, limit):
        click.echo(json.dumps(entry) if as_json else _line(entry))


def _line(entry: dict[str, Any]) -> str:
    runs = ", ".join(entry["runs"][:_RUNS_SHOWN])
    if (more := len(entry["runs"]) - _RUNS_SHOWN) > 0:
        runs += f" and {more} more"
    parts = (f"{entry['time'][:19]}Z", f"{entry['who']} ({entry['via']})", entry["action"], entry["detail"], runs)
    return printable("  ".join(filter(None, parts)))
