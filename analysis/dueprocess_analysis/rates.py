"""The rates of stored runs, counted by the store.

`rates(store, project, RunFilter(since=yesterday), by=["agent", "tag:region"])` counts them all.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from dueprocess_analysis.rate_definitions import CHECK_APART, CHECK_JOIN, CHECK_RATE, RATES
from dueprocess_analysis.weights import (
    DRAW,
    NUMBERS,
    RUN_COUNT,
    STORED,
    SUMMARIES,
    Cells,
    by_chance_sql,
    by_stratum_sql,
    stored_profile,
    summarised,
)
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.sampling import Draw

if TYPE_CHECKING:
    import pyarrow as pa

    from dueprocess_storage.runs import RunFilter
    from dueprocess_storage.store import Store

DIMENSIONS = ("agent", "version", "environment", "model", "task", "origin")
TAG = "tag:"
_MOST_GROUPS = 100_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def dimensions(names: Sequence[str]) -> list[str]:
    """The names in `["agent,version", "tag:region"]`, once each, or an error for one that runs do not have."""
    found = list(dict.fromkeys(name.strip() for text in names for name in text.split(",") if name.strip()))
    for name in found:
        if name not in DIMENSIONS and not (name.startswith(TAG) and name != TAG):
            raise InputError(f"runs have no {name!r}: use {', '.join(DIMENSIONS)}, or {TAG}NAME for a tag")
    return found


def rates(
    store: "Store",
    project: str,
    which: "RunFilter",
    *,
    by: Sequence[str] = ("agent",),
    bucket: int | None = None,
    checks: bool = False,
) -> list[dict[str, Any]]:
    """The rates of the final runs that match, one group for each value of `by`.

    `bucket`, in seconds, also groups by the `time` of each run's latest activity. `checks` adds each check's own rate.
    """
    by = dimensions(by)
    found, table = _grouped(store, project, which, by, bucket, _cells_sql)
    groups = {tuple(keys.values()): keys | own for keys, own in zip(found, _figures(_cells(table)), strict=True)}
    if checks:
        for group in groups.values():
            group["checks"] = []
        found, table = _grouped(store, project, which, by, bucket, check_rates_sql)
        for keys, (check, apart, own) in zip(found, _own_rates(table), strict=True):
            # A group that came into being between the two queries waits for the next call.
            if known := groups.get(tuple(keys.values())):
                known["checks"].append({"check": check, "apart": apart, **own})
    return list(groups.values())


def agents_and_total(store: "Store", project: str, which: "RunFilter") -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The rates of each agent and those of all together, from one scan."""
    found, table = _grouped(store, project, which, ["agent"], None, _cells_sql)
    cells = _cells(table)
    [total] = _figures(cells._replace(groups=1, group=0 * cells.group))
    return [keys | own for keys, own in zip(found, _figures(cells), strict=True)], total


def check_rates(store: "Store", project: str, which: "RunFilter") -> dict[tuple[str, bool], dict[str, Any]]:
    """Each check's own rate over the final runs that match, by its id and whether it was counted apart."""
    _, table = _grouped(store, project, which, [], None, check_rates_sql)
    return {(check, apart): own for check, apart, own in _own_rates(table)}


def judges(store: "Store", project: str, which: "RunFilter", bucket: int) -> list[dict[str, Any]]:
    """For each `time`, oldest first: how many `runs` each `model` read, or were judged with none."""

    def query(where: str, keys: Mapping[str, str]) -> str:
        source = f"(SELECT {keys['time']} AS time, judge_model FROM runs WHERE {where} AND {DRAW} <= {Draw.READ:d})"
        return _by(["time", "judge_model"], ["count() AS total"], source)

    found, table = _grouped(store, project, which, [], bucket, query)
    rows = zip(found, table.to_pylist(), strict=True)
    return [{**keys, "model": row["judge_model"], "runs": row["total"]} for keys, row in rows]


def rates_sql(where: str, keys: Mapping[str, str], names: Iterable[str]) -> str:
    """For Grafana: a row for each value of `keys`, which name expressions, with `NAME_sums` for each rate."""
    counts = f"sum({RUN_COUNT}) AS total, sumIf({RUN_COUNT}, {DRAW} = {Draw.READ:d}) AS read"
    sums = (f"{RATES[name].sums_sql} AS {name}_sums" for name in names)
    return _by(list(keys), [counts, *sums], by_stratum_sql(_alike(where, keys), list(keys)))


def check_rates_sql(where: str, keys: Mapping[str, str]) -> str:
    """The same for each `check`, and whether it was counted `apart`, with `own_sums`."""
    source = f"(SELECT *, `check`, status, {CHECK_APART} AS apart FROM {_split('outcomes', where, keys)}\n{CHECK_JOIN})"
    by = [*keys, "`check`", "apart"]
    columns = [f"{CHECK_RATE.sums_sql} AS own_sums", f"sumIf({RUN_COUNT}, has(checks_failed, `check`)) AS errors"]
    return _by(by, columns, by_chance_sql(source, by, CHECK_RATE.among.sql))


def _cells_sql(where: str, keys: Mapping[str, str]) -> str:
    """A row for each group, with its cells as arrays."""
    profiles = f"groupArray(toJSONString(({', '.join(STORED)}))) AS profiles"
    return _by(list(keys), [profiles, *(f"groupArray({name}) AS all_{name}" for name in NUMBERS)], _alike(where, keys))


def _cells(table: "pa.Table") -> Cells:
    lists = table["profiles"].combine_chunks()
    coded = lists.flatten().dictionary_encode()
    profiles = [stored_profile(*json.loads(text)) for text in coded.dictionary.to_pylist()]
    places = (each.to_numpy().astype(int) for each in (coded.indices, lists.value_parent_indices()))
    numbers = (table[f"all_{name}"].combine_chunks().flatten().to_numpy().astype(float) for name in NUMBERS)
    return Cells(profiles, len(table), *places, *numbers)


def _figures(cells: Cells) -> list[dict[str, Any]]:
    """The counts and the rates of each group."""
    read, unread = cells.where(lambda run: run.draw == Draw.READ), cells.where(lambda run: run.draw > Draw.READ)
    counts = {"runs": cells.runs, "read": cells.runs * read, "unread": cells.runs * unread}
    columns = {name: cells.total(runs).astype(int).tolist() for name, runs in counts.items()}
    columns |= {name: rate.each_figures(rate.each_sums(cells)) for name, rate in RATES.items()}
    return [dict(zip(columns, group, strict=True)) for group in zip(*columns.values(), strict=True)]


def _own_rates(table: "pa.Table") -> Iterator[tuple[str, bool, dict[str, Any]]]:
    figures = CHECK_RATE.each_figures(np.array([each.to_numpy() for each in table["own_sums"].flatten()], float))
    return zip(table["check"].to_pylist(), map(bool, table["apart"].to_pylist()), figures, strict=True)


def _alike(where: str, keys: Mapping[str, str]) -> str:
    summary = "standing" if set(keys.values()) <= set(SUMMARIES["standing"]) else "flags"
    return _split(summary, where, {**keys, "stratum": "stratum"})


def _split(summary: str, where: str, keys: Mapping[str, str]) -> str:
    return summarised(summary, where, {name: sql for name, sql in keys.items() if name not in SUMMARIES[summary]})


def _by(keys: Sequence[str], columns: Sequence[str], source: str) -> str:
    grouping = f"GROUP BY {', '.join(keys)} ORDER BY {', '.join(keys)}" if keys else ""
    return "SELECT {}\nFROM {}\n{}".format(",\n".join([*keys, *columns]), source, grouping)


def _grouped(
    store: "Store",
    project: str,
    which: "RunFilter",
    by: Sequence[str],
    bucket: int | None,
    query: Callable[[str, Mapping[str, str]], str],
) -> tuple[list[dict[str, Any]], "pa.Table"]:
    """Each group's keys, and the table of their rows. What a user typed reaches the store only as a parameter."""
    where, parameters = which.where(project)
    columns = {name: f"by_{number}" if name.startswith(TAG) else name for number, name in enumerate(by)}
    keys = {column: column if column == name else f"tags[{{{column}:String}}]" for name, column in columns.items()}
    parameters |= {column: name.removeprefix(TAG) for name, column in columns.items() if column != name}
    if bucket:
        # The column holds milliseconds. Reading it as it lies is faster than converting it.
        keys["time"] = f"intDiv(reinterpretAsInt64(ended_at), {bucket * 1000:d}) * {bucket:d}"
    table = store.query_arrow(f"{query(f'final AND {where}', keys)} LIMIT {_MOST_GROUPS + 1}", parameters)
    if len(table) > _MOST_GROUPS:
        raise InputError(f"that is over {_MOST_GROUPS:,} groups: shorten the time range, or group by less")
    found = []
    for row in table.select(list(keys)).to_pylist():
        time = {"time": _EPOCH + timedelta(seconds=row["time"])} if bucket else {}
        found.append({name: row[column] or None for name, column in columns.items()} | time)
    return found, table
