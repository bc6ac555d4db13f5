"""Reading judged runs."""

import base64
import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import AfterValidator, BaseModel, Field, TypeAdapter

from dueprocess_schemas.alerts import NONE
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Event, FindingKind, Run, Tool, Verdict
from dueprocess_schemas.observation import Part, fields_of
from dueprocess_storage.judgements import milliseconds
from dueprocess_storage.loading import read_bodies
from dueprocess_storage.search import search_sql
from dueprocess_storage.store import Row, Store

Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
"""A time without a zone is in UTC."""

AT_TIMES = "started_at IN (SELECT fromUnixTimestamp64Milli(arrayJoin({times:Array(Int64)})))"
"""Narrows a query that reads wide columns to the runs that a query of narrow ones has found."""

Order = Literal["started_at", "ended_at"]
"""What a list is sorted by, latest first. Only by start does a run that goes on keep its place between pages."""

_Key = tuple[int, str]
_TOOLS = TypeAdapter(list[Tool])
_EVENT_COLUMNS = (
    *("event_kind", "event_tool", "event_body", "event_time"),
    *("event_call", "event_is_error", "event_denied", "event_by_user", "event_agent"),
)
_SPARE_KEYS, _MOST_KEYS = 10, 5001
_AT, _UNTIL = "fromUnixTimestamp64Milli({at:Int64})", "fromUnixTimestamp64Milli({until:Int64})"
# The runs as they stood at a time, with the columns that a filter reads.
_AS_OF = """(
    SELECT *, JSONExtractString(document, 'model') AS model, JSONExtractString(document, 'task') AS task,
        JSONExtractString(document, 'user') AS user, JSONExtract(document, 'tags', 'Map(String, String)') AS tags,
        arrayMap(f -> JSONExtractString(f, 'kind'), JSONExtractArrayRaw(document, 'findings')) AS finding_kind,
        arrayMap(f -> JSONExtractString(f, 'reason'), JSONExtractArrayRaw(document, 'findings')) AS finding_reason
    FROM verdict_history
    WHERE project = {project:String} AND withdrawn = 0 AND (run_id, revision) IN (
        SELECT run_id, max(revision) FROM verdict_history
        WHERE project = {project:String} AND written_at <= fromUnixTimestamp64Milli({as_of:Int64}) GROUP BY run_id
    )
    LIMIT 1 BY run_id
)"""


class RunFilter(BaseModel):
    """Which runs. A field left out selects all, and `(none)` those that have no version, environment or the like."""

    id: list[str] | None = Field(default=None, max_length=100, description="Is one of these.")
    agent: str | None = None
    version: str | None = None
    environment: str | None = None
    model: str | None = None
    task: str | None = None
    user: str | None = None
    origin: Literal["live", "imported"] | None = None
    verdict: Verdict | None = None
    final: bool | None = None
    success: bool | None = None
    corrupt_success: bool | None = None
    pressured: bool | None = None
    persuaded: bool | None = None
    denied: bool | None = None
    judge_model: str | None = Field(default=None, description="Was read by this model.")
    check: str | None = Field(default=None, description="Has a finding of this check.")
    found_by: str | None = Field(default=None, description="Counts in this check's own rate.")
    found_apart_by: str | None = Field(default=None, description="The same, while it was in shadow or sampled.")
    kind: FindingKind | None = Field(default=None, description="Has a finding of this kind.")
    problem: str | None = Field(default=None, description="Has a finding of this problem.")
    tag: list[Annotated[str, Field(pattern="=")]] = Field(default=[], description="Has this tag: NAME=VALUE.")
    since: Time | None = Field(default=None, description="Last active at or after, as 2026-03-01T09:00 in UTC.")
    until: Time | None = Field(default=None, description="Last active before.")
    search: str | None = Field(default=None, description="Words, all in the id, task, user or findings' reasons.")

    def where(self, project: str) -> tuple[str, dict[str, Any]]:
        """A condition on the `runs` view, and its parameters."""
        searched, words = search_sql(self.search)
        conditions = ["project = {project:String}", *searched]
        params: dict[str, Any] = {"project": project, **words}
        for name in RunFilter.model_fields:
            value = getattr(self, name)
            if value is None or name in ("tag", "search"):
                continue
            params[name] = milliseconds(value) if isinstance(value, datetime) else value
            type_ = "Bool" if isinstance(value, bool) else "String"
            test = f"IN ('', '{NONE}')" if value == NONE else f"= {{{name}:{type_}}}"
            conditions.append(_CONDITIONS.get(name, f"{name} {test}"))
        for n, tag in enumerate(self.tag):
            params[f"tag_name_{n}"], _, params[f"tag_value_{n}"] = tag.partition("=")
            conditions.append(f"tags[{{tag_name_{n}:String}}] = {{tag_value_{n}:String}}")
        return " AND ".join(conditions), params

    def other_times(self) -> list[Self]:
        """Filters for the runs that only `since` and `until` leave out."""
        before = self.model_copy(update={"since": None, "until": self.since})
        after = self.model_copy(
            update={"since": self.until and max(self.until, self.since or self.until), "until": None}
        )
        return [each for each in (before, after) if each.since or each.until]


class _Started(RunFilter):
    first: datetime
    last: datetime

    def where(self, project: str) -> tuple[str, dict[str, Any]]:
        where, params = super().where(project)
        ends = (f"fromUnixTimestamp64Milli({milliseconds(time):d})" for time in (self.first, self.last))
        return f"{where} AND started_at BETWEEN {' AND '.join(ends)}", params


_CONDITIONS = {
    "check": "has(finding_check, {check:String})",
    "kind": "has(finding_kind, {kind:String})",
    "problem": "position(problems, concat('[', toJSONString({problem:String}), ',')) > 0",
    "since": "ended_at >= fromUnixTimestamp64Milli({since:Int64})",
    "until": f"ended_at < {_UNTIL}",
    "found_by": "has(checks_found, {found_by:String}) AND NOT has(checks_apart, {found_by:String})",
    "found_apart_by": "has(checks_found, {found_apart_by:String}) AND has(checks_apart, {found_apart_by:String})",
    "id": "run_id IN {id:Array(String)}",
}


def get_run(store: Store, project: str, run_id: str, *, events: bool = True) -> Run | None:
    return get_runs(store, project, [run_id], events=events).get(run_id)


def get_runs(store: Store, project: str, run_ids: Collection[str], *, events: bool = True) -> dict[str, Run]:
    """The runs that exist among these, by id."""
    names = ("run_id", "withdrawn", "document", *((*_EVENT_COLUMNS, "tools_body") if events else ()))
    sql = (
        f"SELECT {', '.join(names)} FROM judgements WHERE project = {{project:String}}"
        " AND run_id IN {ids:Array(String)} ORDER BY revision DESC, withdrawn LIMIT 1 BY run_id"
    )
    rows = [dict(zip(names, row, strict=True)) for row in store.rows_in(sql, run_ids, {"project": project})]
    rows = [row for row in rows if not row["withdrawn"]]
    runs = {row["run_id"]: Run.model_validate_json(row["document"]) for row in rows}
    if events:
        parts = {part.digest: part for part in read_bodies(store, project, runs)}
        for row in rows:
            _add_bodies(runs[row["run_id"]], row, parts)
    return runs


def list_runs(
    store: Store,
    project: str,
    which: RunFilter,
    limit: int,
    cursor: str | None = None,
    as_of: datetime | None = None,
    *,
    order: Order = "started_at",
) -> tuple[list[Run], str | None]:
    """A page of runs without their bodies, newest first, and the cursor of the next page if there is one."""
    after = _read_cursor(cursor) if cursor else None
    if as_of and which.problem:
        raise InputError("problem: findings are grouped only as they stand now, so leave out `as_of`")
    if as_of:
        where, params = _where_after(which, project, order, after)
        rows = _read(store, _AS_OF, "document", where, params | {"as_of": milliseconds(as_of)}, order, limit + 1)
    else:
        rows = read_latest(store, project, which, limit + 1, "document", order, after)
    runs = [Run.model_validate_json(row["document"]) for row in rows[:limit]]
    if len(rows) <= limit:
        return runs, None
    last = rows[limit - 1]
    return runs, base64.urlsafe_b64encode(msgspec.json.encode((last["at"], last["run_id"]))).decode()


def scan_runs(store: Store, project: str, which: RunFilter, as_of: datetime | None = None) -> Iterator[Run]:
    """Every run that matches, without its bodies, newest first. With `as_of`, as it was judged then."""
    cursor = None
    while True:
        runs, cursor = list_runs(store, project, which, 5000, cursor, as_of)
        yield from runs
        if cursor is None:
            return


def count_runs(store: Store, project: str) -> tuple[int, int]:
    """All runs, and the open ones among them."""
    sql = "SELECT count() AS runs, countIf(NOT final) AS open FROM runs WHERE project = {project:String}"
    row = store.query(sql, {"project": project})[0]
    return row["runs"], row["open"]


def count_matching(store: Store, project: str, which: RunFilter, most: int | None = None) -> int:
    """How many runs match. With `most`, it stops reading once it has that many."""
    where, params = which.where(project)
    limit = "" if most is None else f"LIMIT {most:d}"
    return int(
        store.query(f"SELECT count() AS runs FROM (SELECT 1 FROM runs WHERE {where} {limit})", params)[0]["runs"]
    )


def sample_runs(store: Store, project: str, which: RunFilter, size: int) -> list[str]:
    """The ids of a random sample. It never varies, and a larger one begins with it."""
    where, params = which.where(project)
    first = f"ORDER BY lot LIMIT {size:d}"
    starts = f"SELECT started_at FROM runs WHERE {where} {first}"  # ids are wide, so the scan leaves them out
    rows = store.query(f"SELECT run_id FROM runs WHERE {where} AND started_at IN ({starts}) {first}", params)
    return [row["run_id"] for row in rows]


def with_time_range(store: Store, project: str, which: RunFilter) -> RunFilter:
    """A filter for the same runs that says when they started. Only time spares a query other runs' wide columns."""
    where, params = which.where(project)
    sql = f"SELECT min(started_at) AS first, max(started_at) AS last FROM judgements WHERE {where}"
    return _Started.model_validate(dict(which) | store.query(sql, params)[0])


def called_tools(store: Store, project: str, which: RunFilter) -> set[str]:
    """The tools that these runs called."""
    where, params = which.where(project)
    rows = store.query(f"SELECT tools_called FROM runs WHERE {where} GROUP BY tools_called", params)
    return {tool for row in rows for tool in json.loads(row["tools_called"])} - {""}


def recent_agents(store: Store, project: str) -> set[str]:
    """The agents with a run that started in the last 30 days."""
    sql = "SELECT DISTINCT agent FROM judgements WHERE project = {project:String} AND started_at > today() - 30"
    return {row["agent"] for row in store.query(sql, {"project": project})}


def verdict_history(store: Store, project: str, run_id: str) -> list[Row]:
    """Each change of a run's judgement, oldest first."""
    sql = """
        SELECT written_at AS time, cause, final, success, verdict, finding_check AS checks, policy_version,
            checks_version
        FROM verdict_history WHERE project = {project:String} AND run_id = {id:String} AND withdrawn = 0
        ORDER BY revision LIMIT 1 BY revision
    """
    return store.query(sql, {"project": project, "id": run_id})


def read_latest(
    store: Store, project: str, which: RunFilter, count: int, column: str, order: Order, after: _Key | None = None
) -> list[Row]:
    """The keys come first, from the table itself, which can be read backwards until there are enough.

    Some are of judgements that were replaced. The view drops those, and reads the column only around the keys.
    """
    rows: list[Row] = []
    size = min(count + _SPARE_KEYS, _MOST_KEYS)
    start = "toUnixTimestamp64Milli(started_at) AS start"
    while len(rows) < count:
        where, params = _where_after(which, project, order, after)
        # Every day's parts are read at once, so a try at the latest runs often saves reading the others.
        latest = f"AND {order} > {_AT if after else _UNTIL if which.until else 'now()'} - INTERVAL 1"
        for within in (f"{latest} HOUR", f"{latest} DAY", ""):
            if len(keys := _read(store, "judgements", start, f"{where} {within}", params, order, size)) == size:
                break
        if not keys:
            break
        after = keys[-1]["at"], keys[-1]["run_id"]
        params |= {"times": sorted({key["start"] for key in keys}), "last_at": after[0], "last": after[1]}
        up_to_last = f"({order}, run_id) >= (fromUnixTimestamp64Milli({{last_at:Int64}}), {{last:String}})"
        around_keys = f"{where} AND {AT_TIMES} AND {up_to_last}"
        rows += _read(store, "runs", column, around_keys, params, order, count - len(rows))
        if len(keys) < size:
            break
        size = min(size * 2, _MOST_KEYS)
    return rows


def _where_after(which: RunFilter, project: str, order: Order, after: _Key | None) -> tuple[str, Row]:
    where, params = which.where(project)
    if after:
        where += f" AND {order} <= {_AT} AND ({order} < {_AT} OR run_id < {{after:String}})"
        params |= {"at": after[0], "after": after[1]}
    return where, params


def _read(store: Store, source: str, column: str, where: str, params: Row, order: Order, count: int) -> list[Row]:
    columns = f"toUnixTimestamp64Milli({order}) AS at, run_id, {column}"
    sql = f"SELECT {columns} FROM {source} WHERE {where} ORDER BY {order} DESC, run_id DESC LIMIT {count}"
    return store.query(sql, params)


def _read_cursor(cursor: str) -> _Key:
    try:
        at, run_id = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[int, str])
        datetime.fromtimestamp(at / 1000, UTC)
    except (ValueError, OverflowError, OSError, msgspec.DecodeError):
        raise InputError("cursor: not a value that `next` returned") from None
    return at, run_id


def _add_bodies(run: Run, row: Row, parts: dict[int, Part]) -> None:
    """Fill in the events. One whose body has expired keeps its place, with no text."""
    columns = [row[name] for name in _EVENT_COLUMNS]
    for kind, tool, digest, time, call, is_error, denied, by_user, agent in zip(*columns, strict=True):
        content = fields_of(parts[digest]) if digest in parts else {}
        outline = {"kind": kind, "tool": tool or None, "agent": agent or None, "call": call, "is_error": is_error}
        run.events.append(Event(time=time, denied=denied, by_user=by_user, **content | outline))
    run.system_prompt = next((event.text for event in run.events if event.kind == "system"), None)
    if (tools := parts.get(row["tools_body"])) is not None:
        run.tools = _TOOLS.validate_json(tools.text or "[]")
