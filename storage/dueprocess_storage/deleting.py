"""Deleting rows for good. `DELETE FROM` would only hide them, so these rewrite the parts that hold them."""

from pathlib import Path

from dueprocess_storage.store import Params, Store

SPAN_TABLES = ("spans", "bodies", "trace_links")
"""What the writer stores. Each has a partition for each day of receipt."""


def judged_tables(store: Store) -> list[str]:
    """Every other table with rows of a run. They are looked up, so that a new one cannot be forgotten."""
    sql = """
        SELECT DISTINCT table FROM system.columns
        WHERE database = {database:String} AND name = 'run_id' AND table IN (
            SELECT name FROM system.tables WHERE database = {database:String} AND engine LIKE '%MergeTree'
        )
        ORDER BY table
    """
    return [row["table"] for row in store.query(sql, {"database": store.database}) if row["table"] not in SPAN_TABLES]


def rewrite(store: Store, table: str, where: str, params: Params, action: str = "DELETE") -> None:
    """Delete or update the matching rows on every replica. If there are none, nothing is written."""
    if store.query(f"SELECT 1 FROM {table} WHERE {where} LIMIT 1", params):
        settings = "mutations_sync = 2, allow_nondeterministic_mutations = 1"  # the latter allows a subquery
        store.command(f"ALTER TABLE {table} {action} WHERE {where} SETTINGS {settings}", params)


def old_parts(store: Store) -> dict[Path, str]:
    """The folders of an embedded store's parts that were replaced, each with its table."""
    # Naming `_state` also shows the parts that are being removed.
    sql = "SELECT path, table, _state FROM system.parts WHERE database = {database:String} AND _state != 'Active'"
    rows = store.query(sql, {"database": store.database})
    return {Path(row["path"]): row["table"] for row in rows if row["_state"] in ("Outdated", "Deleting")}


def clean_up(store: Store, parts: dict[Path, str]) -> bool:
    """Whether old parts are off the disk. If not, it wakes the task that removes them, which may sleep for 40 s."""
    tables = {table for path, table in parts.items() if path.exists()}
    for table in tables:
        store.command(f"SYSTEM START CLEANUP {table}")
    return not tables
