"""Counts of each busy day's runs, which stand in for its judgements for as long as those have not changed.

A part never changes, and any insert, merge or deletion changes the names of a day's parts. A day's counts carry a
stamp of the names that they were made from, and a reader compares it with the present ones in the statement that
counts. A day that differs, or has no counts, is read from the judgements. So counts can be missing, but never stale.
"""

import json
import secrets
from collections.abc import Mapping
from datetime import date
from typing import Any, Literal

from dueprocess_storage.deleting import rewrite
from dueprocess_storage.runs import RunFilter
from dueprocess_storage.store import Store

Facet = Literal["tags", "outcomes", "sight", "tools_called", "flags"]

DIMENSIONS = ("agent", "version", "environment", "model", "origin")
"""What every facet can be narrowed and grouped by."""
_HOUR, _DAY = 3600, 86400
# Each facet's own columns, and the seconds that a row covers. `flags` is written last, and marks a day as done.
_FACETS: dict[Facet, tuple[str, int]] = {
    "tags": ("flags, tags", _DAY),
    "outcomes": ("outcomes", _DAY),
    "sight": ("sight", _DAY),
    "tools_called": ("tools_called", _DAY),
    "flags": ("flags", _HOUR),
}
_FEWEST_RUNS = 10_000
# A tag with a value for each run would make a copy of the day. Such a facet is left to the judgements.
_MOST_ROWS = 100_000
_BUILDS_AT_ONCE = 2000

# ClickHouse answers this from its list of parts. `system.parts` would need a grant, and is not in a query's snapshot.
_PARTS = "SELECT _partition_id AS partition, _part AS name, count() AS rows FROM judgements GROUP BY partition, name"
_STAMPS = f"""
    SELECT YYYYMMDDToDate(toUInt32(partition)) AS day, sum(cityHash64(name, rows)) AS stamp
    FROM ({_PARTS}) GROUP BY day"""
_IN_RANGE = """facet = {facet:String} AND project = {project:String}
    AND toInt64(day) BETWEEN {first_day:Int64} AND {last_day:Int64}"""
# One whole build for each day that lies within the range. Keepers that race may each have left one.
_USABLE = f"""
    SELECT its_day, any(build) AS chosen FROM (
        SELECT any(day) AS its_day, build FROM day_counts
        WHERE {_IN_RANGE}
        GROUP BY build HAVING count() = any(size) AND (its_day, any(stamp)) IN ({_STAMPS}))
    GROUP BY its_day"""
_ONE_SNAPSHOT = "SETTINGS enable_shared_storage_snapshot_in_query = 1"


def from_day_counts(
    store: Store, project: str, which: RunFilter, facet: Facet, keys: Mapping[str, str], bucket: int | None = None
) -> tuple[str, dict[str, Any]] | None:
    """A query of the runs that match, in groups, and its parameters; or None if no day's counts can help.

    `keys` names expressions of `final`, the dimensions, the facet's columns, and the time in steps of `bucket`
    seconds. The query gives those, `alike` for the number of runs, and the `latest` start.
    """
    narrowed_by = {name for name in RunFilter.model_fields if getattr(which, name) not in (None, [])}
    first_day = -int(-which.since.timestamp() // _DAY) if which.since else 0
    last_day = int((which.until.timestamp() if which.until else store.now() / 1e6) // _DAY) - 1
    if narrowed_by - {*DIMENSIONS, "final", "since", "until"} or (bucket or 0) % _FACETS[facet][1]:
        return None
    where, params = which.where(project)
    params |= {"facet": facet, "first_day": first_day, "last_day": last_day}
    if first_day > last_day or not store.query(f"SELECT 1 FROM day_counts WHERE {_IN_RANGE} LIMIT 1", params):
        return None
    selected, names = (
        ", ".join(sql if sql == name else f"{sql} AS {name}" for name, sql in keys.items()),
        ", ".join(keys),
    )
    sql = f"""
        WITH (SELECT groupArray((its_day, chosen)) FROM ({_USABLE})) AS usable
        SELECT {names}, sum(some) AS alike, max(last) AS latest FROM (
            SELECT {selected}, sum(runs) AS some, max(started_at) AS last FROM day_counts
            WHERE {_IN_RANGE} AND {where} AND build IN (SELECT arrayJoin(usable).2) GROUP BY {names}
            UNION ALL
            SELECT {selected}, count() AS some, max(started_at) AS last FROM runs
            WHERE {where} AND toDate(started_at) NOT IN (SELECT arrayJoin(usable).1) GROUP BY {names})
        GROUP BY {names} {_ONE_SNAPSHOT}"""
    return sql, params


def called_tools(store: Store, project: str, which: RunFilter) -> set[str]:
    """The tools that these runs called."""
    where, params = which.where(project)
    scan = f"SELECT tools_called FROM runs WHERE {where} GROUP BY tools_called", params
    rows = store.query(
        *from_day_counts(store, project, which, "tools_called", {"tools_called": "tools_called"}) or scan
    )
    return {tool for row in rows for tool in json.loads(row["tools_called"])} - {""}


def uncounted_days(store: Store) -> dict[date, int]:
    """The busy past days that have no counts, latest first, each with a number that changes whenever the day does."""
    sql = f"""
        {_STAMPS}
        HAVING day < toDate(now('UTC')) AND sum(rows) >= {_FEWEST_RUNS}
            AND (day, stamp) NOT IN (SELECT any(day), any(stamp) FROM day_counts WHERE facet = 'flags' GROUP BY build)
        ORDER BY day DESC"""
    return {row["day"]: row["stamp"] for row in store.query(sql)}


def count_day(store: Store, day: date) -> None:
    """Any number of processes may at once."""
    dimensions = ", ".join(["project", "final", *DIMENSIONS])
    for facet, (columns, seconds) in _FACETS.items():
        # The stamp is of the parts that this very statement reads.
        sql = f"""
            INSERT INTO day_counts (facet, day, build, stamp, size, started_at, runs, {dimensions}, {columns})
            SELECT {{facet:String}}, {{day:Date}}, {{build:UInt64}},
                (SELECT stamp FROM ({_STAMPS}) WHERE day = {{day:Date}}),
                count() OVER (PARTITION BY project) AS size, max(started_at), count(), {dimensions}, {columns}
            FROM runs WHERE toDate(started_at) = {{day:Date}}
            GROUP BY intDiv(toUnixTimestamp64Second(started_at), {seconds}), {dimensions}, {columns}
            QUALIFY {"true" if facet == "flags" else f"size <= {_MOST_ROWS}"}
            {_ONE_SNAPSHOT}"""
        store.command(sql, {"facet": facet, "day": day, "build": secrets.randbits(64)})


def drop_outdated_counts(store: Store) -> None:
    """No reader uses them, but they may hold the tags of a run that is gone."""
    builds = "SELECT build, any(day) AS its_day, any(stamp) AS its_stamp FROM day_counts GROUP BY build"
    rows = store.query(f"{builds} HAVING (its_day, its_stamp) NOT IN ({_STAMPS})")
    for start in range(0, len(rows), _BUILDS_AT_ONCE):
        some = [row["build"] for row in rows[start : start + _BUILDS_AT_ONCE]]
        rewrite(store, "day_counts", "build IN {builds:Array(UInt64)}", {"builds": some})
