"""Writing judged runs: a row for each judgement, a history of changes, the open runs, and the policies' texts."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
import pyarrow as pa
from pydantic import TypeAdapter

from dueprocess_schemas.log import CheckResult, Run
from dueprocess_schemas.observation import Part, dump_json, part, part_of
from dueprocess_schemas.sampling import odds, stratum
from dueprocess_storage.announcements import Cause
from dueprocess_storage.spans import body_row
from dueprocess_storage.store import LOOK_UP, Row, Store, columns_of, to_arrow

TABLES = ("bodies", "verdict_history", "judgements", "open_runs")
"""The history goes before the judgements: it is how the next judgement learns which keys to withdraw."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_CHECKS = TypeAdapter(list[CheckResult])
# The fields that have a column of their own name. A text that is None is stored as empty.
_VALUES = (
    *("origin", "agent", "trial", "final", "success", "verdict", "corrupt_success", "pressured", "persuaded", "denied"),
    *("judge_uniform", "input_tokens", "output_tokens", "evidence"),
)
_TEXTS = ("version", "environment", "model", "task", "user", "judge_model", "policy_version", "checks_version")
_OF_FINDINGS = ("id", "check", "kind", "severity", "events", "reason", "clause", "tactics", "price", "shadow")
_OF_EVENTS = ("kind", "time", "call", "is_error", "denied", "by_user")


class Head(NamedTuple):
    """What the history says of a run that was judged before."""

    revision: int
    fingerprint: int
    withdrawn: int
    final: bool
    received: int
    starts: list[int]
    """Every `started_at` under which it was stored, in milliseconds."""
    was_final: bool
    had_outcome: bool
    was_open: bool
    first_received: int


@dataclass(slots=True)
class Judgement:
    run_id: str
    run: Run | None
    """None withdraws it: a trace has turned out to be part of a conversation."""
    received: int
    """When its latest span was first received, in Unix milliseconds."""
    head: Head | None = None
    cause: Cause = "spans"
    stored_bodies: Collection[int] = ()
    first_received: int | None = None
    """When its earliest span was, if not at the same time."""


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def from_milliseconds(time: int) -> datetime:
    return _EPOCH + time * _MILLISECOND


def read_heads(store: Store, project: str, run_ids: Iterable[str]) -> dict[str, Head]:
    sql = f"""
        SELECT run_id, max(revision), argMax(fingerprint, revision), argMax(withdrawn, revision),
            argMax(final, revision), toUnixTimestamp64Milli(argMax(received_at, revision)),
            groupUniqArray(toUnixTimestamp64Milli(started_at)), max(first_final), max(first_outcome), NOT min(final),
            toUnixTimestamp64Milli(argMax(first_received_at, revision))
        FROM verdict_history WHERE project = {{project:String}} AND run_id IN {{ids:Array(String)}} GROUP BY run_id
        {LOOK_UP}
    """
    return {run_id: Head(*fields) for run_id, *fields in store.rows_in(sql, run_ids, {"project": project})}


def write_judgements(store: Store, project: str, judgements: Iterable[Judgement], revision: int) -> None:
    """`revision` is the store's clock, read before the runs were loaded. Safe to repeat after a crash."""
    schemas = {table: store.schema(table) for table in TABLES}
    for table, rows in judgement_tables(schemas, project, judgements, revision).items():
        store.insert_arrow(table, rows)


def judgement_tables(
    schemas: Mapping[str, pa.Schema], project: str, judgements: Iterable[Judgement], revision: int
) -> dict[str, pa.Table]:
    """The rows for each of `TABLES` that gets any, ready to be inserted in this order."""
    bodies, history, rows, opened = [], [], [], []
    # The history takes `ended_at` from the document, which has it in microseconds.
    in_history = set(schemas["verdict_history"].names) - {"ended_at"}
    for judgement in judgements:
        run, head = judgement.run, judgement.head
        # A clock that stepped back must not make a later judgement lose.
        key = {
            "project": project,
            "run_id": judgement.run_id,
            "revision": max(revision, head.revision + 1 if head else 0),
        }
        row, parts = _row(run or Run(id=judgement.run_id), judgement.received)
        row |= key
        if run is None and head:
            row |= {"withdrawn": 1, "started_at": head.starts[0]}
        rows.append(row)
        withdrawal = {"withdrawn": 1, "received_at": judgement.received}
        for start in head.starts if head else ():
            if start != row["started_at"]:
                rows.append(_row(Run(id=judgement.run_id), start)[0] | key | withdrawal)

        missing = {each.digest: each for each in parts if each.digest not in judgement.stored_bodies}
        bodies += [body_row(project, judgement.run_id, each, judgement.received) for each in missing.values()]
        if change := _change(row, judgement):
            history.append({name: row[name] for name in row.keys() & in_history} | change)
        is_open = run is not None and not run.final
        if is_open or (head and head.was_open):
            opened.append(key | {"closed": int(not is_open), "received_at": judgement.received})

    tables = zip(TABLES, (bodies, history, rows, opened), strict=True)
    return {table: to_arrow(schemas[table], columns_of(its)) for table, its in tables if its}


def runs_in(tables: Mapping[str, pa.Table]) -> list[Run]:
    """The runs that `judgement_tables` made into rows, as a list would give them once those are stored."""
    rows = tables["judgements"].select(["withdrawn", "document"]).to_pylist() if "judgements" in tables else []
    return [Run.model_validate_json(row["document"]) for row in rows if not row["withdrawn"]]


def idle_runs(store: Store, before: int) -> list[tuple[str, str]]:
    """The projects and ids of open runs that have received nothing since `before`, oldest first."""
    sql = """
        SELECT project, run_id FROM open_runs FINAL
        WHERE closed = 0 AND received_at <= fromUnixTimestamp64Milli({before:Int64}) ORDER BY received_at LIMIT 20000
    """
    return [(row["project"], row["run_id"]) for row in store.query(sql, {"before": before})]


def save_policy_texts(store: Store, version: str, texts: Mapping[str, str]) -> None:
    store.insert_rows("policy_texts", [{"policy_version": version, "name": n, "text": t} for n, t in texts.items()])


def read_policy_texts(store: Store, version: str) -> dict[str, str]:
    sql = "SELECT name, text FROM policy_texts FINAL WHERE policy_version = {version:String} ORDER BY name"
    return {row["name"]: row["text"] for row in store.query(sql, {"version": version})}


def _change(row: Row, judgement: Judgement) -> Row | None:
    """What the history adds to the row, if anything changed. An open run's mere growth is no change."""
    names = ("document", "received_at") if row["final"] else ("withdrawn", "started_at", "verdict", "finding_id")
    fingerprint = int.from_bytes(hashlib.sha256(msgspec.msgpack.encode([row[name] for name in names])).digest()[:8])
    head = judgement.head
    if head and head.fingerprint == fingerprint:
        return None
    return {
        "cause": judgement.cause,
        "first_received_at": judgement.first_received or judgement.received,
        "fingerprint": fingerprint,
        "judge_probability": judgement.run and judgement.run.judge_probability,
        "first_final": row["final"] and not (head and head.was_final),
        "first_outcome": row["final"] and row["success"] is not None and not (head and head.had_outcome),
    }


def _row(run: Run, received: int) -> tuple[Row, list[Part]]:
    """A run's columns, and the bodies that they refer to."""
    events, findings, checks = run.events, run.findings, run.checks
    parts = [part_of(event) for event in events]
    tools = [part("tools", dump_json([tool.model_dump() for tool in run.tools]))] if run.tools else []
    started = milliseconds(run.started_at) if run.started_at else received
    without_model = run.without_model or run
    row = {
        **{name: getattr(run, name) for name in _VALUES},
        **{name: getattr(run, name) or "" for name in _TEXTS},
        "withdrawn": 0,
        "started_at": started,
        "ended_at": milliseconds(run.ended_at) if run.ended_at else started,
        "received_at": received,
        "tags": list(run.tags.items()),
        **{f"without_model_{name}": getattr(without_model, name) for name in ("verdict", "pressured", "persuaded")},
        "needs_reading": bool(run.without_model and run.without_model.needs_reading),
        "stratum": int(stratum(run)),
        "odds": odds(run),
        "metrics": list(run.metrics.items()),
        "gaps": [gap.kind for gap in run.gaps],
        "checks_passed": [each.check for each in checks if each.status == "passed"],
        "checks_found": [each.check for each in checks if each.status == "found"],
        "checks_unknown": [each.check for each in checks if each.status == "unknown"],
        "checks_failed": [each.check for each in checks if each.failed],
        "checks_apart": [each.check for each in checks if each.shadow or each.sampled],
        "rubric_cost": sum(each.cost for each in checks if each.cost),
        **{f"finding_{name}": [getattr(each, name) for each in findings] for name in _OF_FINDINGS},
        "finding_dismissed": [each.dismissal is not None for each in findings],
        **{f"event_{name}": [getattr(each, name) for each in events] for name in _OF_EVENTS},
        "event_tool": [each.tool or "" for each in events],
        "event_body": [each.digest for each in parts],
        "event_agent": [each.agent or "" for each in events],
        "tools_body": tools[0].digest if tools else 0,
        "document": _document(run),
    }
    return row, parts + tools


def _document(run: Run) -> str:
    """The run as JSON, less its bodies. A check's result leaves out its defaults, which would be half of the whole."""
    rest = run.model_dump_json(exclude={"events", "system_prompt", "tools", "checks"})
    return f'{rest[:-1]},"checks":{_CHECKS.dump_json(run.checks, exclude_defaults=True).decode()}}}'
