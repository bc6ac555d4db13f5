"""Numbered, append-only SQL files, and the ledger of those applied.

Every statement is safe to run twice, so a migration that was cut short, or that two processes run at once,
needs no lock and no repair.
"""

from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, NamedTuple

from dueprocess_schemas.errors import InputError

if TYPE_CHECKING:
    from dueprocess_storage.store import Store

_LEDGER = """
CREATE TABLE IF NOT EXISTS migrations (version UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ${Replicated}ReplacingMergeTree ORDER BY version
"""


class Migration(NamedTuple):
    version: int
    name: str
    sql: str

    def statements(self, *, replicated: bool) -> list[str]:
        """What applies it, in a database whose engine is or is not `Replicated`."""
        texts = [text for text in [_LEDGER, *self.sql.split(";\n")] if text.strip()]
        return [Template(text).safe_substitute(Replicated="Replicated" if replicated else "") for text in texts]


def migrations() -> list[Migration]:
    folder = files("dueprocess_schemas") / "migrations"
    return sorted(
        Migration(int(file.name[:4]), file.name, file.read_text(encoding="utf-8"))
        for file in folder.iterdir()
        if file.name.endswith(".sql")
    )


def pending(store: "Store") -> list[Migration]:
    """The migrations that the store lacks. A store from a later release is refused."""
    ledger = "SELECT name FROM system.tables WHERE database = {database:String} AND name = 'migrations'"
    rows = store.query("SELECT version FROM migrations") if store.query(ledger, {"database": store.database}) else []
    applied = {row["version"] for row in rows}
    known = migrations()
    if max(applied, default=0) > known[-1].version:
        raise InputError(
            f"the store has schema version {max(applied)}, and this release knows {known[-1].version} at most. "
            "Upgrade Dueprocess."
        )
    return [migration for migration in known if migration.version not in applied]


def migrate(store: "Store") -> None:
    todo = pending(store)
    if not todo:
        return
    engine = store.query("SELECT engine FROM system.databases WHERE name = {name:String}", {"name": store.database})
    for migration in todo:
        for statement in migration.statements(replicated=engine[0]["engine"] == "Replicated"):
            store.command(statement)
        store.insert("migrations", {"version": [migration.version], "name": [migration.name]})
