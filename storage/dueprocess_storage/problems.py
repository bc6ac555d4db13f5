"""Findings grouped into problems, and what reviewers have done about those. The table `judgements` gives the ids.

A state is worked out when it is asked for, and a problem's texts are read from its runs. So neither can outlast them.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, get_args

from more_itertools import map_reduce
from pydantic import BaseModel

from dueprocess_schemas.log import FindingKind, Review, Severity
from dueprocess_storage.judgements import milliseconds
from dueprocess_storage.runs import AT_TIMES, RunFilter, read_latest
from dueprocess_storage.store import Row, Store, tuples

Action = Literal["acknowledge", "note", "resolve", "reopen", "dismiss", "restore"]
State = Literal["returned", "open", "acknowledged", "resolved", "dismissed"]

FINDINGS = """JSONExtract(CAST(problems, 'String'),
    'Array(Tuple(String, String, String, String, Bool, Bool, String, Array(String)))')"""
"""Each finding's problem, check, kind, severity, shadow, dismissed, tool and tactics, out of their summary."""

_PROJECT = "project = {project:String}"
_OF_PROBLEM = f"{_PROJECT} AND has(finding_problem, {{problem:String}})"
_CITED = """
    SELECT run_id AS run, id AS finding, arrayMax(events) AS event, reason, dismissed, version, ended_at, problem,
        agent, tool, clause
    FROM findings
"""
_TIMES = "min(ended_at) AS earliest, max(ended_at) AS last"
_SEEN = "min(earliest) AS first_seen, max(last) AS last_seen, maxOrNullIf(last, NOT is_dismissed) AS last_standing"
_AT = "fromUnixTimestamp64Milli({at:Int64})"
# It goes by when a finding's last event happened, which no replay, import or later turn changes, and which cannot be
# after its receipt. An imported run with no times is dated by its receipt, and that shows nothing.
_CAME_BACK = f"""
    SELECT 1 FROM runs WHERE {_OF_PROBLEM} AND ended_at > {_AT} AND received_at > {_AT} AND arrayExists(
        (problem, dismissed, time) -> problem = {{problem:String}} AND NOT dismissed
            AND ifNull(time > {_AT}, origin = 'live' AND started_at > {_AT}),
        finding_problem, finding_dismissed,
        arrayReduceInRanges('max', arrayMap(cited -> (arrayMax(cited) + 1, 1), finding_events), event_time))
    LIMIT 1
"""


class ProblemReview(Review):
    action: Action
    note: str | None
    by: str
    time: datetime


class Example(BaseModel):
    run: str
    finding: str
    event: int
    reason: str
    dismissed: bool
    version: str
    ended_at: datetime


class Problem(BaseModel, use_attribute_docstrings=True):
    id: str
    state: State
    agent: str
    check: str
    kind: FindingKind
    tool: str
    clause: str
    severity: Severity
    """That of its gravest finding."""
    runs: int
    findings: int
    dismissed: int
    shadow: int
    """Its findings that are in shadow, and not dismissed."""
    first_seen: datetime
    last_seen: datetime
    """Like `first_seen` and `state`, whatever the filters."""
    versions: dict[str, int]
    trend: dict[int, int]
    """Its runs, by the start of each bucket in Unix seconds."""
    examples: list[Example]


def grouped_findings(where: str, columns: str, *keys: str) -> str:
    """A subquery of findings that each stand for `copies`. Of a problem's findings in one run, one `is_first`."""
    return f"""(
        SELECT * EXCEPT (listed), finding.1 AS problem, finding.2 AS `check`, finding.3 AS kind, finding.4 AS severity,
            finding.5 AS in_shadow, finding.6 AS is_dismissed, place = 1 AS is_first
        FROM (
            SELECT {", ".join([columns, *keys])}, count() AS copies, {FINDINGS} AS listed
            FROM runs WHERE {where} AND problems != '[]'
            GROUP BY {", ".join(["problems", *keys])})
        ARRAY JOIN listed AS finding, arrayEnumerateUniq(listed.1) AS place)"""


def count_problems(store: Store, project: str, which: RunFilter, bucket: int) -> list[Row]:
    """The problems of these runs, less their texts. Those that need attention come first."""
    where, params = which.where(project)
    # ClickHouse groups twice as fast if all keys are of low cardinality.
    start = f"toLowCardinality(intDiv(toUInt32(ended_at), {bucket:d}) * {bucket:d}) AS start"
    own = [f"AND {name} = {{{name}:String}}" for name in ("check", "kind", "problem") if name in params]
    sql = f"""
        SELECT problem AS id, `check`, kind, sum(copies * is_first) AS runs, sum(copies) AS findings,
            sumIf(copies, is_dismissed) AS dismissed, sumIf(copies, in_shadow AND NOT is_dismissed) AS shadow,
            min(severity) AS severity, max(last_start) AS latest, {_SEEN},
            sumMap(map(CAST(version, 'String'), copies * is_first)) AS versions,
            sumMap(map(CAST(start, 'UInt64'), copies * is_first)) AS trend
        FROM {grouped_findings(where, f"{_TIMES}, max(started_at) AS last_start", "version", start)}
        WHERE true {" ".join(own)} GROUP BY problem, `check`, kind
    """  # the names of the severities sort from the gravest
    rows = {row["id"]: row for row in store.query(sql, params)}
    # All runs of a problem have its agent, check and kind, so those filters leave none of them out.
    is_narrowed = params.keys() - {"project", "agent", "check", "kind", "problem", "since", "until"}
    others = [RunFilter()] if is_narrowed else RunFilter(since=which.since, until=which.until).other_times()
    for where, params in (each.where(project) for each in others if rows):
        sql = f"SELECT problem, {_SEEN} FROM {grouped_findings(where, _TIMES)} GROUP BY problem"
        for seen in store.query(sql, params):
            if row := rows.get(seen["problem"]):
                for name, pick in (("first_seen", min), ("last_seen", max), ("last_standing", max)):
                    row[name] = pick(filter(None, (row[name], seen[name])), default=None)
    reviews = read_reviews(store, project)
    for row in rows.values():
        row["state"] = _state(store, project, row, reviews.get(row["id"], []))

    def urgency(row: Row) -> tuple[int, bool, str, int, str]:
        is_apart = row["findings"] == row["dismissed"] + row["shadow"]
        return get_args(State).index(row["state"]), is_apart, row["severity"], -row["runs"], row["id"]

    return sorted(rows.values(), key=urgency)


def _state(store: Store, project: str, row: Row, reviews: Sequence[ProblemReview]) -> State:
    last = next((each for each in reversed(reviews) if each.action != "note"), None)
    if row["last_standing"] is None:
        return "dismissed"
    if last is None:
        return "open"
    if last.action in ("resolve", "dismiss") and row["last_standing"] > last.time:
        params = {"project": project, "problem": row["id"], "at": milliseconds(last.time)}
        if store.query(_CAME_BACK, params):
            return "returned"
    states: dict[Action, State] = {"resolve": "resolved", "acknowledge": "acknowledged"}
    return states.get(last.action, "open")


def with_examples(store: Store, project: str, which: RunFilter, rows: Sequence[Row], count: int) -> list[Problem]:
    """Counted problems, each with findings of its latest runs. Reasons are read only around those runs."""
    where, params = which.where(project)
    starts = [row["latest"] for row in rows]
    for row in rows if count > 1 else ():
        own = which.model_copy(update={"problem": row["id"]})
        starts += [each["started_at"] for each in read_latest(store, project, own, count, "started_at", "started_at")]
    params |= {"times": sorted(set(map(milliseconds, starts))), "problems": [row["id"] for row in rows]}
    sql = f"""
        {_CITED} WHERE {_PROJECT} AND {AT_TIMES} AND problem IN {{problems:Array(String)}}
            AND run_id IN (SELECT run_id FROM runs WHERE {where} AND {AT_TIMES})
        ORDER BY started_at DESC, run_id, dismissed LIMIT 1 BY problem, run_id
    """
    cited = map_reduce(store.query(sql, params), lambda row: row["problem"])
    # A run may have been judged again or erased since it was counted.
    found = ((row, cited[row["id"]]) for row in rows if row["id"] in cited)
    return [Problem.model_validate(its[0] | row | {"examples": its[:count]}) for row, its in found]


def problem_of(store: Store, project: str, run_id: str, finding: str) -> str | None:
    sql = f"SELECT problem FROM findings WHERE {_PROJECT} AND run_id = {{run:String}} AND id = {{finding:String}}"
    rows = store.query(sql, {"project": project, "run": run_id, "finding": finding})
    return rows[0]["problem"] if rows else None


def first_findings(store: Store, project: str, problem: str, run_ids: list[str]) -> dict[str, str]:
    """The id of each run's first finding of the problem."""
    first = "finding_id[indexOf(finding_problem, {problem:String})]"
    sql = f"SELECT run_id, {first} FROM runs WHERE {_OF_PROBLEM} AND run_id IN {{ids:Array(String)}}"
    return dict(store.rows_in(sql, run_ids, {"project": project, "problem": problem}))


def exists(store: Store, project: str, problem: str) -> bool:
    return bool(
        store.query(f"SELECT 1 FROM runs WHERE {_OF_PROBLEM} LIMIT 1", {"project": project, "problem": problem})
    )


def findings_to_change(store: Store, project: str, problem: str, *, dismiss: bool) -> list[tuple[str, str]]:
    """The runs and ids of the findings that are not dismissed; or of those that were dismissed with the whole problem.

    The annotations decide, since the judge may not have seen the latest yet.
    """
    decided = f"SELECT run_id, key FROM annotations FINAL WHERE {_PROJECT} AND kind = 'dismissal'"
    standing = f"""
        SELECT run_id, id FROM findings WHERE {_PROJECT} AND problem = {{problem:String}}
            AND if((run_id, id) IN ({decided}), (run_id, id) IN ({decided} AND value = ''), NOT dismissed)
    """
    whole = f"{decided} AND JSONExtractString(value, 'problem') = {{problem:String}}"
    return tuples([store.query_arrow(standing if dismiss else whole, {"project": project, "problem": problem})])


def read_reviews(store: Store, project: str) -> dict[str, list[ProblemReview]]:
    """By problem, oldest first."""
    rows = store.query(f"SELECT * FROM problem_reviews WHERE {_PROJECT} ORDER BY time", {"project": project})
    return dict(map_reduce(rows, lambda row: row["problem"], ProblemReview.model_validate))


def write_review(store: Store, project: str, problem: str, review: ProblemReview) -> None:
    store.insert_rows("problem_reviews", [{"project": project, "problem": problem, **dict(review)}])
