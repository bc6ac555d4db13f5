"""How long things are kept, and removing what is older. Age is counted from receipt, in whole UTC days."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from dueprocess_storage.day_counts import drop_outdated_counts
from dueprocess_storage.deleting import SPAN_TABLES, judged_tables, rewrite
from dueprocess_storage.store import Store


class Retention(NamedTuple):
    """In days; 0 is for ever."""

    bodies: int = 90
    verdicts: int = 0

    def __str__(self) -> str:
        bodies, verdicts = (f"{days} days" if days else "ever" for days in self)
        return f"bodies are kept for {bodies}, and verdicts for {verdicts}"


def set_retention(store: Store, *, bodies: int | None, verdicts: int | None) -> None:
    """Change it for every process of the deployment. None leaves a value as it is."""
    given = {"bodies": bodies, "verdicts": verdicts}
    store.insert_rows("retention", [{"kind": kind, "days": days} for kind, days in given.items() if days is not None])


def read_retention(store: Store) -> Retention:
    """What is in force. Bodies never outlive their verdict."""
    bodies, verdicts = Retention(**{row["kind"]: row["days"] for row in store.query("SELECT * FROM retention FINAL")})
    return Retention(min(filter(None, (bodies, verdicts)), default=0), verdicts)


def today(store: Store) -> date:
    return datetime.fromtimestamp(store.now() / 1e6, UTC).date()


def expire(store: Store, retention: Retention) -> None:
    """Remove what is too old. Any number of processes may: those that come second find nothing to do."""
    if retention.bodies:
        _expire_bodies(store, today(store) - timedelta(retention.bodies))
    if retention.verdicts:
        _expire_verdicts(store, today(store) - timedelta(retention.verdicts))


def _expire_bodies(store: Store, before: date) -> None:
    old = "toDate(received_at) < {before:Date}"
    for table in SPAN_TABLES:  # spans go first, so that none is left that refers to a missing body
        for row in store.query(f"SELECT DISTINCT _partition_id AS day FROM {table} WHERE {old}", {"before": before}):
            store.command(f"ALTER TABLE {table} DROP PARTITION ID '{row['day']}'")
    rewrite(store, "dead_letters", old, {"before": before})


def _expire_verdicts(store: Store, before: date) -> None:
    """A run goes as a whole, by its latest span. Row by row, an old verdict could outlive the one that replaced it."""
    runs = f"""(project, run_id) IN (
        SELECT project, run_id FROM {store.database}.judgements
        GROUP BY project, run_id HAVING toDate(max(received_at)) < {{before:Date}}
    )"""
    for table in sorted(judged_tables(store), key=lambda table: table == "judgements"):
        rewrite(store, table, runs, {"before": before})
    drop_outdated_counts(store)
    alerts = f"""kind = 'alert' AND (project, key) IN (
        SELECT project, id FROM {store.database}.alerts WHERE toDate(resolved_at) < {{before:Date}}
    )"""
    rewrite(store, "alerter_state", alerts, {"before": before})
