"""The two sides of a comparison among stored runs. The store counts them, and only a few runs are loaded."""

from functools import cache, partial
from itertools import product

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
# The marks of `side._marks`, in two parts. An empty value is no mark.
_CHECKS = f"""arrayConcat([('every', '')], arrayMap(id -> ('unknown', id), checks_unknown), arrayMap(
    f -> (if(f.2 = 'minor', 'minor', 'check'), if({_COUNTS}, f.1, '')), {SUMMARIES["found"]["findings"]}))"""
_DRIVERS = f"""arrayConcat(
    [('task', if({_HAS_TASK}, task, '')), ('model', if({_IS_COMMON.format("model")}, model, ''))],
    arrayMap(tag -> ('tag', if({_IS_COMMON.format("tag")}, tag, '')), {_TAGS}),
    arrayMap(f -> ('tool', arrayLast(tool -> tool != '', arrayMap(n -> event_tool[n + 1], arraySort(f.5)))),
        arrayFilter(f -> {_COUNTS} AND f.2 != 'minor', arrayZip(finding_check, finding_severity, finding_shadow,
            finding_dismissed, finding_events, finding_reason)) AS serious),
    arrayMap(tactic -> ('tactic', tactic), arrayFlatten(arrayMap(
        f -> splitByString('; ', extract(f.6, {{tactics:String}})), arrayFilter(f -> f.1 = 'persuasion', serious)))))"""


def stored_sides(store: Store, project: str, *asked: tuple[str, RunFilter]) -> list[Side]:
    """For each name and filter, the final runs that match."""
    filters = [with_time_range(store, project, which.model_copy(update={"final": True})) for _, which in asked]
    sides, wheres = [Side(name) for name, _ in asked], [which.where(project) for which in filters]
    common: set[int] = set()

    def count(values: list[str], marks: str, **keys: str) -> None:
        """Runs are grouped by `keys` before they get a row for each mark. Only the commonest of `values` count."""
        for (where, parameters), value in product(wheres, values):
            sql = f"SELECT cityHash64({value}) AS id FROM runs WHERE {where} GROUP BY id ORDER BY count() DESC, id"
            common.update(row["id"] for row in store.query(f"{sql} LIMIT {_MOST_VALUES}", parameters))
        for side, (where, parameters) in zip(sides, wheres, strict=True):
            sql = f"""
                SELECT mark, of_task, stratum, {", ".join(SUMMARIES["flags"])},
                    ({", ".join(f"sum({name})" for name in NUMBERS)}) AS numbers
                FROM {summarised("flags", where, {"stratum": "stratum", **keys})}
                ARRAY JOIN arrayDistinct({marks}) AS mark WHERE mark.2 != '' OR mark.1 = 'every' GROUP BY ALL"""
            for row in store.query(sql, parameters | {"common": sorted(common) or [0], "tactics": TACTICS}):
                side.count(row["mark"], row["of_task"], Cell(profile_of(row), *row["numbers"]))

    read = {name: name for name in ("found", "checks_unknown", "checks_apart")}
    count([_TASK], _CHECKS, of_task=f"if({_HAS_TASK}, {_TASK}, '')", **read)
    count_drivers = cache(partial(count, ["model", f"arrayJoin({_TAGS})"], "drivers", drivers=_DRIVERS, of_task="''"))
    decided = f"arrayJoin(arrayConcat(checks_found, checks_passed)) AS id, {DRAW} = {Draw.READ:d} AS is_read"
    for side, which, (where, parameters) in zip(sides, filters, wheres, strict=True):
        rows = store.query(f"SELECT DISTINCT {decided} FROM {summarised('outcomes', where)}", parameters)
        side.decided = {(row["id"], bool(row["is_read"])) for row in rows}
        side.sample = list(get_runs(store, project, sample_runs(store, project, which, SAMPLE)).values())
        side.offenders, side.count_drivers = partial(_offenders, store, project, which), count_drivers
    return sides


def _offenders(store: Store, project: str, which: RunFilter, check: str) -> list[Run]:
    """More than are shown, since the filter also matches a finding that is minor or dismissed."""
    bad = which.model_copy(update={"verdict": "violation", "check": check})
    return list_runs(store, project, bad, 10 * EXAMPLES)[0]
