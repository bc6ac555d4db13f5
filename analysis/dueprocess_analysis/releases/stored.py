"""The two sides of a comparison among stored runs. The store counts them, and only a few runs are loaded."""

from functools import cache, partial
from itertools import product
from typing import NamedTuple

from dueprocess_analysis.releases.side import EXAMPLES, SAMPLE, TACTICS, Side, profile_of
from dueprocess_analysis.weights import DRAW, NUMBERS, SUMMARIES, Cell, summarised
from dueprocess_schemas.log import Run
from dueprocess_schemas.sampling import Draw
from dueprocess_storage.runs import RunFilter, get_runs, list_runs, sample_runs, with_time_range
from dueprocess_storage.store import Store

_MOST_VALUES = 300
"""Of tasks, tags and models on each side. Runs of rarer tasks count as having none, so that the rows stay few."""

_TASK = "concat(tags['suite'], '/', task)"
_TAGS = "arrayMap((name, value) -> concat(name, '=', value), mapKeys(tags), mapValues(tags))"
_IS_COMMON = "cityHash64({}) IN {{common:Array(UInt64)}}"
_HAS_TASK = f"task != '' AND {_IS_COMMON.format(_TASK)}"
_COUNTS = "NOT (f.3 OR f.4 OR has(checks_apart, f.1))"
_FOUND = f"arrayFilter(f -> {_COUNTS}, {SUMMARIES['found']['findings']})"
_SERIOUS = f"""arrayFilter(f -> {_COUNTS} AND f.2 != 'minor',
    arrayZip(finding_check, finding_severity, finding_shadow, finding_dismissed, finding_events, finding_reason))"""


class _Marks(NamedTuple):
    """As `side._marks`. Runs are grouped by `keys` before they get a row for each mark."""

    keys: dict[str, str]
    values: dict[str, str]
    """For each kind of mark, an array. An empty value is no mark."""
    common: list[str]
    """The expressions of which only the commonest values are counted."""


_CHECKS = _Marks(
    {"of_task": f"if({_HAS_TASK}, {_TASK}, '')"} | {name: name for name in ("found", "checks_unknown", "checks_apart")},
    {
        "every": "['']",
        "unknown": "checks_unknown",
        "check": f"arrayFilter(f -> f.2 != 'minor', {_FOUND}).1",
        "minor": f"arrayFilter(f -> f.2 = 'minor', {_FOUND}).1",
    },
    [_TASK],
)
_DRIVERS = _Marks(
    {
        "of_task": "''",
        "tasks": f"[if({_HAS_TASK}, task, '')]",
        "models": f"[if({_IS_COMMON.format('model')}, model, '')]",
        "pairs": f"arrayFilter(tag -> {_IS_COMMON.format('tag')}, {_TAGS})",
        "tools": f"""arrayMap(f -> arrayLast(tool -> tool != '', arrayMap(n -> event_tool[n + 1], arraySort(f.5))),
            {_SERIOUS})""",
        "tactics": f"""arrayFlatten(arrayMap(f -> splitByString('; ', extract(f.6, {{tactics:String}})),
            arrayFilter(f -> f.1 = 'persuasion', {_SERIOUS})))""",
    },
    {"task": "tasks", "model": "models", "tag": "pairs", "tool": "tools", "tactic": "tactics"},
    ["model", f"arrayJoin({_TAGS})"],
)


def stored_sides(store: Store, project: str, *asked: tuple[str, RunFilter]) -> list[Side]:
    """For each name and filter, the final runs that match."""
    sides = [Side(name) for name, _ in asked]
    filters = [with_time_range(store, project, which.model_copy(update={"final": True})) for _, which in asked]
    common: set[int] = set()

    def count(marks: _Marks) -> None:
        for (where, parameters), value in product((which.where(project) for which in filters), marks.common):
            sql = (
                f"SELECT cityHash64({value}) AS hash FROM runs WHERE {where} GROUP BY hash ORDER BY count() DESC, hash"
            )
            common.update(row["hash"] for row in store.query(f"{sql} LIMIT {_MOST_VALUES}", parameters))
        for side, which in zip(sides, filters, strict=True):
            where, parameters = which.where(project)
            parameters |= {"common": sorted(common) or [0], "tactics": TACTICS}
            for row in store.query_arrow(_cells_sql(where, marks), parameters).to_pylist():
                side.count((row["kind"], row["value"]), row["of_task"], Cell(profile_of(row), *map(row.get, NUMBERS)))

    count(_CHECKS)
    count_drivers = cache(partial(count, _DRIVERS))
    for side, which in zip(sides, filters, strict=True):
        where, parameters = which.where(project)
        decided = f"arrayJoin(arrayConcat(checks_found, checks_passed)) AS id, {DRAW} = {Draw.READ:d} AS is_read"
        rows = store.query(f"SELECT DISTINCT {decided} FROM {summarised('outcomes', where)}", parameters)
        side.decided = {(row["id"], bool(row["is_read"])) for row in rows}
        side.sample = list(get_runs(store, project, sample_runs(store, project, which, SAMPLE)).values())
        side.offenders, side.count_drivers = partial(_offenders, store, project, which), count_drivers
    return sides


def _cells_sql(where: str, marks: _Marks) -> str:
    cells = summarised("flags", where, {"stratum": "stratum", **marks.keys})
    pairs = ", ".join(
        f"arrayMap(value -> ('{kind}', value), arrayDistinct({sql}))" for kind, sql in marks.values.items()
    )
    return f"""
        SELECT mark.1 AS kind, mark.2 AS value, of_task, stratum, {", ".join(SUMMARIES["flags"])},
            {", ".join(f"sum(cells.{name}) AS {name}" for name in NUMBERS)}
        FROM {cells} AS cells ARRAY JOIN arrayConcat({pairs}) AS mark
        WHERE value != '' OR kind = 'every' GROUP BY ALL"""


def _offenders(store: Store, project: str, which: RunFilter, check: str) -> list[Run]:
    """More than are shown, since the filter also matches a finding that is minor or dismissed."""
    bad = which.model_copy(update={"verdict": "violation", "check": check})
    return list_runs(store, project, bad, 10 * EXAMPLES)[0]
