"""Random values that every process of a deployment must agree on."""

import secrets
import time

from dueprocess_storage.store import Store

_EARLIEST = "SELECT value FROM secrets WHERE name = {name:String} ORDER BY written_at, value LIMIT 1"


def shared_secret(store: Store, name: str) -> str:
    """The secret of this name, made by whichever process asks first."""
    while not (rows := store.query(_EARLIEST, {"name": name})):
        store.insert("secrets", {"name": [name], "value": [secrets.token_hex(32)]})
        if not store.local:
            time.sleep(1)  # for the insert of a process that began a moment earlier
    return str(rows[0]["value"])
