"""Requests to erase, finding what they cover, and deleting all that has a tombstone."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import IntEnum

import msgspec

from dueprocess_schemas.observation import Facts, Observation
from dueprocess_storage.deleting import Job, await_mutations, delete_found, find_keys, hashed, judged_tables, mutate
from dueprocess_storage.store import Row, Store
from dueprocess_storage.tombstones import erased_sql, tombstone

_PROJECT = "project = {project:String}"
# By then, a write that no stream could show to be in flight, such as a stalled worker's, has landed.
_CHECK_AGAIN_SECONDS = 600
# By then, Kafka can close the segment that holds the deleted records.
_SEGMENT_SECONDS = 3600
_BEFORE_SETTLED = "received_at < fromUnixTimestamp64Milli({settled:Int64})"
_SPAN_DIGESTS = "SELECT run_id, arrayJoin(arrayConcat(inputs, outputs)) FROM spans"
_USER = "if(JSONHas(facts, 'header'), JSONExtractString(facts, 'header', 'user'), JSONExtractString(facts, 'user'))"
"""The expression of the index `by_user`."""
_REVISED = f"""
    SELECT DISTINCT run_id FROM verdict_history
    WHERE {_PROJECT} AND {erased_sql("revision", "concat(run_id, ' ', toString(revision))")}
"""


class Stage(IntEnum):
    REQUESTED = 0
    DONE = 1
    CHECKED = 2
    CLOSED = 3


def request_erasure(store: Store, project: str) -> str:
    """Ask that all that has a tombstone be deleted, and return the request's id."""
    erasure = uuid.uuid4().hex
    set_stages(store, project, {erasure: Stage.REQUESTED})
    return erasure


def request_stream_deletion(store: Store, project: str) -> None:
    """Ask for an erasure's last stage alone, which reads no table: at once, and when its segments can close."""
    request = {"project": project, "stage": Stage.CHECKED}
    times = (0, store.now() // 1000)
    store.insert_rows("erasures", [request | {"id": uuid.uuid4().hex, "written_at": time} for time in times])


def set_stages(store: Store, project: str, stages: dict[str, Stage], reason: str = "") -> None:
    """`reason` says why they are no further."""
    rows = [{"project": project, "id": id_, "stage": stage, "reason": reason} for id_, stage in stages.items()]
    store.insert_rows("erasures", rows)


def read_progress(store: Store, project: str, erasure: str) -> Row | None:
    """Whether it is `done`. The `reason` is the project's, since a request waits for those before it."""
    sql = f"""
        SELECT stage >= {Stage.DONE:d} AS done,
            (SELECT argMax(reason, written_at) FROM erasures FINAL WHERE {_PROJECT} AND reason != '') AS reason
        FROM erasures FINAL WHERE {_PROJECT} AND id = {{id:String}}
    """
    return next(iter(store.query(sql, {"project": project, "id": erasure})), None)


def is_erasing(store: Store, project: str, seconds: int) -> bool:
    """Whether an erasure is under way, or was within that many seconds."""
    recent = f"stage = {Stage.REQUESTED:d} OR written_at >= now() - {seconds:d}"
    return bool(store.query(f"SELECT 1 FROM erasures FINAL WHERE {_PROJECT} AND ({recent})", {"project": project}))


def due_erasures(store: Store) -> dict[str, dict[str, Stage]]:
    """By project and id, the stage that each request reaches when the project is next purged."""
    sql = f"""
        SELECT project, id, stage FROM erasures FINAL WHERE stage = {Stage.REQUESTED:d}
            OR (stage = {Stage.DONE:d} AND written_at < now() - {_CHECK_AGAIN_SECONDS})
            OR (stage = {Stage.CHECKED:d} AND written_at < now() - {_SEGMENT_SECONDS})
    """
    due: dict[str, dict[str, Stage]] = defaultdict(dict)
    for row in store.query(sql):
        due[row["project"]][row["id"]] = Stage(row["stage"] + 1)
    return due


def ids_cut_before(store: Store) -> int:
    """Until this time, in Unix milliseconds, a long id was stored as its start alone, with no hash of the rest."""
    sql = "SELECT toUnixTimestamp(min(applied_at)) AS second FROM migrations WHERE version = 8"
    return int(store.query(sql)[0]["second"]) * 1000


def runs_of_users(store: Store, project: str, names: Collection[str]) -> list[tuple[str, str, int]]:
    """The judged runs that show one of these users, each with the user and its time of receipt."""
    sql = f"""
        SELECT run_id, user, toUnixTimestamp64Milli(received_at) FROM runs
        WHERE {_PROJECT} AND user IN {{ids:Array(String)}}
    """
    return store.rows_in(sql, names, {"project": project})


def spans_of_users(store: Store, project: str, names: Collection[str]) -> list[Observation]:
    """The outline of each span that names one of these users. A run has one user, but its spans may name more."""
    return _outlines(store, project, _USER, names)


def read_outlines(store: Store, project: str, run_ids: Iterable[str]) -> list[Observation]:
    """The spans stored under these ids, with no more than their places in their traces and their users."""
    return _outlines(store, project, "run_id", run_ids)


def _outlines(store: Store, project: str, column: str, values: Iterable[str]) -> list[Observation]:
    sql = f"""
        SELECT {_USER}, trace_id, span_id, record, parent_id, if(named, run_id, ''), start_ns, end_ns,
            toUnixTimestamp64Milli(received_at)
        FROM spans WHERE {_PROJECT} AND {column} IN {{ids:Array(String)}}
    """
    rows = store.rows_in(sql, values, {"project": project})
    return [msgspec.structs.replace(Observation(*place), facts=Facts(user=user)) for user, *place in rows]


def traces_of_erased_runs(store: Store, project: str) -> set[str]:
    """The history is asked too, because links expire with the bodies."""
    erased = f"{_PROJECT} AND {erased_sql('run', 'run_id')}"
    sql = f"""
        SELECT trace_id FROM trace_links WHERE {erased}
        UNION DISTINCT
        SELECT arrayJoin(JSONExtract(document, 'trace_ids', 'Array(String)')) FROM verdict_history WHERE {erased}
    """
    return {row["trace_id"] for row in store.query(sql, {"project": project})}


def purge(store: Store, project: str, settled: int) -> Job:
    """Delete what has a tombstone. Every record received before `settled`, in Unix milliseconds, must be stored."""
    run, trace = erased_sql("run", "run_id"), erased_sql("trace", "run_id")
    span = erased_sql("span", "concat(trace_id, ' ', span_id)")
    shared = f"run_id IN (SELECT run_id FROM spans WHERE {_PROJECT} AND NOT named AND {trace})"
    # In a shared trace, a body stays if a span that stays has it too.
    unused = f"(run_id, digest) NOT IN ({_SPAN_DIGESTS} WHERE {_PROJECT} AND {trace})"
    deletions = [
        # A trace may have been judged as a run of its own before a span named its conversation.
        *((table, "run_id", f"{run} OR {trace}", "true") for table in judged_tables(store)),
        # An outline or a link that came since is how the next purge finds its trace.
        ("spans", "run_id", run, f"({_BEFORE_SETTLED} OR NOT named OR facts != '{{}}')"),
        ("spans", "run_id, span_id", f"{shared} AND {span}", "NOT named"),
        ("bodies", "run_id", run, "true"),
        ("bodies", "run_id, digest", f"{trace} AND {unused}", _BEFORE_SETTLED),
        ("trace_links", "run_id", run, _BEFORE_SETTLED),
        ("dead_letters", "id", erased_sql("letter", "id"), "true"),
        # Notes on a problem that no other run has can only be about these.
        ("problem_reviews", "problem", f"problem NOT IN (SELECT problem FROM findings WHERE {_PROJECT})", "true"),
    ]
    params = {"project": project, "settled": settled}
    for table, key, found, within in deletions:
        yield from delete_found(store, table, key, found, params, f"{_PROJECT} AND {within}")
    yield from await_mutations(store, "access_log")
    logged = f"FROM access_log ARRAY JOIN runs AS run_id WHERE {_PROJECT} AND {run}"
    for _, keys in find_keys(store, logged, "run_id", params):
        erased = f"{hashed('run')} IN {keys}"
        forget = f"UPDATE runs = arrayFilter(run -> NOT ({erased}), runs)"
        yield from mutate(store, "access_log", f"{_PROJECT} AND arrayExists(run -> {erased}, runs)", params, forget)


def revision_tombstones(store: Store, project: str, run_ids: Iterable[str]) -> set[str]:
    sql = f"SELECT run_id, revision FROM verdict_history WHERE {_PROJECT} AND run_id IN {{ids:Array(String)}}"
    return {
        tombstone("revision", f"{run} {number}") for run, number in store.rows_in(sql, run_ids, {"project": project})
    }


def runs_to_judge_again(store: Store, project: str) -> list[str]:
    """Those that have a revision with a tombstone."""
    return [row["run_id"] for row in store.query(_REVISED, {"project": project})]


def purge_revisions(store: Store, project: str, settled: int) -> Job:
    """Once those runs are judged again, delete their judgements from before `settled`, and what only they showed."""
    params, runs = {"project": project, "settled": settled}, f"run_id IN ({_REVISED})"
    earlier = f"{_PROJECT} AND revision < {{settled:Int64}} * 1000"
    unused = f"""(run_id, digest) NOT IN (
        {_SPAN_DIGESTS} WHERE {_PROJECT} AND {runs}
        UNION ALL SELECT run_id, arrayJoin(arrayPushBack(event_body, tools_body)) FROM runs WHERE {_PROJECT} AND {runs}
    )"""
    yield from delete_found(store, "judgements", "run_id", runs, params, earlier)
    within = f"{_PROJECT} AND {_BEFORE_SETTLED}"
    yield from delete_found(store, "bodies", "run_id, digest", f"{runs} AND {unused}", params, within)
    yield from delete_found(store, "verdict_history", "run_id", runs, params, earlier)
