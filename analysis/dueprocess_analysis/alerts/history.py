"""Reading the history of verdicts as news: what each row says of a live run that no earlier row said."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import msgspec

from dueprocess_analysis.rates import RATES
from dueprocess_schemas.alerts import RiskRate
from dueprocess_storage.store import Row, Store

RISKS: tuple[RiskRate, ...] = ("corrupt_success", "violation", "persuasion")

_LATEST_VISIBLE = 120_000_000
"""Microseconds by which an insert may become visible after the time that it carries."""
_MOST_INSERTS, _MOST_ROWS = 500, 5000

_INSERTS = """
    SELECT toUnixTimestamp64Micro(written_at) AS stamp, count() AS size FROM verdict_history
    WHERE written_at > fromUnixTimestamp64Micro({floor:Int64}) AND origin = 'live'
    GROUP BY stamp ORDER BY stamp LIMIT {limit:UInt32}
"""
_ROWS = f"""
    SELECT project, run_id, revision, toUnixTimestamp64Micro(written_at) AS stamp, cause, agent, environment, version,
        toUnixTimestamp64Milli(received_at) AS received, toUnixTimestamp64Milli(started_at) AS started,
        concat(policy_version, checks_version) AS rules, final, success IS NOT NULL AS has_outcome,
        {", ".join(f"{RATES[r].among} AS among_{r}, {RATES[r].counted} AS is_{r}" for r in (*RISKS, "coverage"))},
        arrayConcat(checks_passed, checks_found) AS answered, checks_failed, checks_apart,
        arrayFilter((_, severity, shadow, dismissed) -> severity != 'minor' AND NOT shadow AND NOT dismissed,
            arrayZip(finding_check, finding_severity, finding_events), finding_severity, finding_shadow,
            finding_dismissed) AS findings
    FROM verdict_history
    WHERE origin = 'live' AND withdrawn = 0 AND (project, run_id) IN (
        SELECT project, run_id FROM verdict_history
        WHERE written_at >= fromUnixTimestamp64Micro({{first:Int64}})
            AND toUnixTimestamp64Micro(written_at) IN {{stamps:Array(Int64)}})
    ORDER BY project, run_id, revision, stamp
"""
_DOUBTS = """
    WITH JSONExtract(document, 'checks', 'Array(Tuple(check String, status String, shadow Bool, blocks Bool))') AS all
    SELECT run_id, revision, arrayExists(each -> each.blocks AND each.status = 'not_checked', all),
        arrayMap(each -> each.check, arrayFilter(each -> each.shadow, all))
    FROM verdict_history WHERE project = {project:String} AND run_id IN {ids:Array(String)} AND final
"""


class Cursor(msgspec.Struct):
    """What has been read. The rows of one insert share their `written_at`, so that stamp stands for them all."""

    floor: int
    """All up to this microsecond, and beyond it the inserts in `seen`."""
    seen: set[int] = set()


Cited = dict[str, int | None]
"""Checks, each with the last event that its finding cites."""


class News(NamedTuple):
    """What one row adds."""

    project: str
    agent: str
    environment: str
    version: str
    run: str
    time: int
    rules: str
    """The versions of the policy and the checks."""
    is_new: bool
    """The run is final for the first time."""
    has_new_outcome: bool
    counted: dict[str, bool]
    """The rates that the run now joins, and whether it is bad in each. For `coverage`, bad is not covered."""
    turned: list[str]
    """The rates in which it was counted as good, and is now bad."""
    findings: Cited
    """Its major and critical findings."""
    newly_found: list[str]
    critical: Cited
    """Its new critical findings, even while it is open."""
    cleared: list[str]
    """The checks whose critical findings were dismissed or withdrawn."""
    failures: dict[str, bool]
    """The checks that have newly run on it, and whether each failed."""


def read_news(store: Store, cursor: Cursor) -> tuple[list[News], Cursor, bool]:
    """The next news in the order of receipt, the cursor after it, and whether more is waiting."""
    floor = store.now() - _LATEST_VISIBLE
    inserts = store.query(_INSERTS, {"floor": cursor.floor, "limit": len(cursor.seen) + _MOST_INSERTS + 1})
    stamps: list[int] = []
    size, more = 0, False
    for insert in (each for each in inserts if each["stamp"] not in cursor.seen):
        if size >= _MOST_ROWS or len(stamps) == _MOST_INSERTS:
            floor, more = min(floor, stamps[-1]), True
            break
        stamps.append(insert["stamp"])
        size += insert["size"]

    seen = cursor.seen | set(stamps)
    rows = store.query(_ROWS, {"first": stamps[0], "stamps": stamps}) if stamps else []
    rows = [row for row in rows if row["stamp"] <= cursor.floor or row["stamp"] in seen]
    _add_doubts(store, rows)
    found = []
    for _, of_run in groupby(rows, lambda row: (row["project"], row["run_id"])):
        story = _Story()
        # What was read before comes first, even if a slower worker's earlier revision has only now appeared.
        for row in sorted(of_run, key=lambda row: _is_unread(row, cursor)):
            news = story.tell(row)
            if _is_unread(row, cursor):
                found.append(((row["received"], row["started"] if row["final"] else 0), news))
    floor = max(floor, cursor.floor)
    found.sort(key=lambda pair: pair[0])
    return [news for _, news in found], Cursor(floor, {stamp for stamp in seen if stamp > floor}), more


def _is_unread(row: Row, cursor: Cursor) -> bool:
    return row["stamp"] > cursor.floor and row["stamp"] not in cursor.seen


def _add_doubts(store: Store, rows: list[Row]) -> None:
    """Two things are only in the document, which is costly to read, so it is read only where they could matter."""
    doubtful = [
        row
        for row in rows
        if row["final"] and (not row["is_coverage"] or set(row["checks_failed"]) & set(row["checks_apart"]))
    ]
    for project, grouped in groupby(doubtful, lambda row: row["project"]):
        of_project = list(grouped)
        found = store.rows_in(_DOUBTS, {row["run_id"] for row in of_project}, {"project": project})
        doubts = {(run, revision): rest for run, revision, *rest in found}
        for row in of_project:
            waits_for_a_rubric, shadow = doubts.get((row["run_id"], row["revision"]), (False, ()))
            row["among_coverage"] = row["is_coverage"] or not waits_for_a_rubric
            row["checks_failed"] = [check for check in row["checks_failed"] if check not in shadow]


@dataclass
class _Story:
    """What the rows of one run have said so far."""

    rules: str | None = None
    """Those under which it first became final."""
    had_outcome: bool = False
    counted: dict[str, bool] = field(default_factory=dict)
    found: set[str] = field(default_factory=set)
    critical: set[str] = field(default_factory=set)
    ran: set[str] = field(default_factory=set)

    def tell(self, row: Row) -> News:
        final = row["final"]
        is_new = final and self.rules is None
        has_new_outcome = final and bool(row["has_outcome"]) and not self.had_outcome
        self.had_outcome |= has_new_outcome
        if is_new:
            self.rules = row["rules"]
        # A change that a reviewer, a replay or a new policy made is noted, so that it is not news later either.
        is_ours = row["cause"] in ("review", "replay") or (final and row["rules"] != self.rules)
        is_live = is_new or not is_ours

        counted, turned = {}, []
        for rate, bad in self._rates(row, has_new_outcome) if final else ():
            if rate not in self.counted:
                if is_live or rate == "corrupt_success":
                    counted[rate] = bad
            elif bad and not self.counted[rate] and is_live:
                turned.append(rate)
            self.counted[rate] = bad or self.counted.get(rate, False)

        findings: Cited = {}
        critical: Cited = {}
        for check, severity, events in row["findings"]:
            findings.setdefault(check, max(events, default=None))
            if severity == "critical":
                critical.setdefault(check, max(events, default=None))
        ran = dict.fromkeys(row["answered"], False) | dict.fromkeys(row["checks_failed"], True) if final else {}
        news = News(
            *(row["project"], row["agent"], row["environment"], row["version"], row["run_id"], row["stamp"]),
            rules=row["rules"],
            is_new=is_new,
            has_new_outcome=has_new_outcome,
            counted=counted,
            turned=turned,
            findings=findings,
            newly_found=[check for check in findings if check not in self.found] if final and is_live else [],
            critical={check: at for check, at in critical.items() if check not in self.critical and not is_ours},
            cleared=[check for check in self.critical if check not in critical],
            failures={check: failed for check, failed in ran.items() if check not in self.ran} if is_live else {},
        )
        self.found.update(findings if final else ())
        self.critical.update(critical)
        self.ran.update(ran)
        return news

    def _rates(self, row: Row, has_new_outcome: bool) -> Iterator[tuple[str, bool]]:
        for rate in RISKS:
            is_later_outcome = rate == "corrupt_success" and not (has_new_outcome or rate in self.counted)
            if row[f"among_{rate}"] and not is_later_outcome:
                yield rate, bool(row[f"is_{rate}"])
        if row["among_coverage"]:
            yield "coverage", not row["is_coverage"]
