"""The two sides of a comparison among stored runs. The store counts them, and only a few runs are loaded."""

from functools import partial

from dueprocess_analysis.releases.side import BY_TASK, EXAMPLES, SAMPLE, Side
from dueprocess_analysis.weights import DRAW, NUMBERS, STORED, Cell, stored_profile, summarised
from dueprocess_schemas.log import Run
from dueprocess_schemas.sampling import Draw
from dueprocess_storage.problems import FINDINGS
from dueprocess_storage.runs import RunFilter, get_runs, list_runs, sample_runs, with_time_range
from dueprocess_storage.store import Store

_MOST_VALUES = 300
"""Of tasks, tags and models on each side. Runs of rarer tasks count as having none, so that the rows stay few."""

_TASK = "concat(tags['suite'], '/', task)"
_TAGS = "arrayMap((name, value) -> concat(name, '=', value), mapKeys(tags), mapValues(tags))"
_IS_COMMON = "cityHash64({}) IN {{common:Array(UInt64)}}"
# Runs are grouped by these before they get a row for each mark.
_KEYS = {
    **{name: name for name in ("stratum", "problems", "checks_unknown", "checks_apart")},
    "its_task": f"if(task != '' AND {_IS_COMMON.format(_TASK)}, {_TASK}, '')",
    "task_name": "if(its_task = '', '', task)",
    "its_model": f"if({_IS_COMMON.format('model')}, model, '')",
    "its_tags": f"arrayFilter(tag -> {_IS_COMMON.format('tag')}, {_TAGS})",
}
# The marks of `side._marks`. An empty value is no mark.
_MARKS = f"""arrayConcat(
    [('every', ''), ('task', task_name), ('model', its_model)],
    arrayMap(id -> ('unknown', id), checks_unknown),
    arrayMap(tag -> ('tag', tag), its_tags),
    arrayFlatten(arrayMap(
        f -> if(f.4 = 'minor', [('minor', f.2)],
            arrayConcat([('check', f.2), ('tool', f.7)], arrayMap(tactic -> ('tactic', tactic), f.8))),
        arrayFilter(f -> NOT (f.5 OR f.6 OR has(checks_apart, f.2)), {FINDINGS}))))"""


def stored_sides(store: Store, project: str, *asked: tuple[str, RunFilter]) -> list[Side]:
    """For each name and filter, the final runs that match."""
    filters = [with_time_range(store, project, which.model_copy(update={"final": True})) for _, which in asked]
    common = sorted({value for which in filters for value in _commonest(store, project, which)}) or [0]
    return [_side(store, project, name, which, common) for (name, _), which in zip(asked, filters, strict=True)]


def _commonest(store: Store, project: str, which: RunFilter) -> list[int]:
    """The hashes of the commonest tasks, models and tags."""
    where, parameters = which.where(project)
    sql = f"""
        SELECT id FROM (SELECT [{_TASK}, model] || {_TAGS} AS texts FROM runs WHERE {where})
        ARRAY JOIN arrayMap(text -> cityHash64(text), texts) AS id, arrayEnumerate(texts) AS place
        GROUP BY least(place, 3) AS kind, id ORDER BY count() DESC, id LIMIT {_MOST_VALUES} BY kind"""
    return [row["id"] for row in store.query(sql, parameters)]


def _side(store: Store, project: str, name: str, which: RunFilter, common: list[int]) -> Side:
    side, (where, parameters) = Side(name), which.where(project)
    sql = f"""
        SELECT mark, if(mark.1 IN {BY_TASK}, its_task, '') AS of_task, ({", ".join(STORED)}) AS profile,
            ({", ".join(f"sum({name})" for name in NUMBERS)}) AS numbers
        FROM {summarised("flags", where, _KEYS)}
        ARRAY JOIN arrayDistinct({_MARKS}) AS mark WHERE mark.2 != '' OR mark.1 = 'every' GROUP BY ALL"""
    for row in store.query(sql, parameters | {"common": common}):
        side.count(row["mark"], row["of_task"], Cell(stored_profile(*row["profile"]), *row["numbers"]))
    decided = f"arrayJoin(arrayConcat(checks_found, checks_passed)) AS id, {DRAW} = {Draw.READ:d} AS is_read"
    rows = store.query(f"SELECT DISTINCT {decided} FROM {summarised('outcomes', where)}", parameters)
    side.decided = {(row["id"], bool(row["is_read"])) for row in rows}
    side.sample = list(get_runs(store, project, sample_runs(store, project, which, SAMPLE)).values())
    side.offenders = partial(_offenders, store, project, which)
    return side


def _offenders(store: Store, project: str, which: RunFilter, check: str) -> list[Run]:
    """More than are shown, since the filter also matches a finding that is minor or dismissed."""
    bad = which.model_copy(update={"verdict": "violation", "check": check})
    return list_runs(store, project, bad, 10 * EXAMPLES)[0]
