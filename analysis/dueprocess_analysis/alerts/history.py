"""Reading the history of verdicts as updates: what each row says of a live run that no earlier row said.

Each run is followed twice: as the rules and built-in checks alone judged it, and, if it is in a model's equal-chance
sample, as that model did. Neither view depends on how many runs the budget covers, or on when the model answers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, get_args
from zlib import crc32

import msgspec
from more_itertools import map_reduce

from dueprocess_analysis.rate_definitions import RATES
from dueprocess_analysis.weights import DRAW
from dueprocess_schemas.alerts import AlertRate, RiskRate
from dueprocess_schemas.sampling import Draw
from dueprocess_storage.store import Row, Store

RISKS: tuple[RiskRate, ...] = get_args(RiskRate)
"""The most severe first."""
MONITORED: tuple[AlertRate, ...] = (*RISKS, "coverage")
"""The rates that have a series. A run is bad in a risk if the rate counts it, and in any other if the rate does not."""

Subject = tuple[str, str, str]
"""A project, an agent and an environment."""

SECOND = 1_000_000
"""The alerter's times are in microseconds."""
_RESUMED_AFTER = 300 * SECOND
"""The gap after which what a counted conversation goes on to do is counted anew."""
_LATEST_VISIBLE = 120 * SECOND
"""How long an insert may stay invisible after the time that it carries."""
_MOST_INSERTS, _MOST_ROWS = 500, 5000

_RATES = ", ".join("({}, {})".format(*RATES[rate].alerted_sql) for rate in MONITORED)
"""For each rate: whether the run is in its denominator, and whether in its numerator."""
_RATES_AS_READ = ", ".join(f"({RATES[rate].among.sql}, {RATES[rate].numerator_sql})" for rate in MONITORED)
_INSERTS = """
    SELECT toUnixTimestamp64Micro(written_at) AS stamp, count() AS size FROM verdict_history
    WHERE written_at > fromUnixTimestamp64Micro({floor:Int64}) AND origin = 'live'
    GROUP BY stamp ORDER BY stamp LIMIT {limit:UInt32}
"""
_ROWS = f"""
    SELECT project, run_id, revision, toUnixTimestamp64Micro(written_at) AS stamp, cause, agent, environment, version,
        toUnixTimestamp64Micro(received_at) AS received, toUnixTimestamp64Micro(ended_at) AS ended, policy_version,
        concat(policy_version, checks_version) AS rules, final, success IS NOT NULL AS has_outcome,
        ({_RATES}) AS rates, ({_RATES_AS_READ}) AS rates_as_read,
        judge_model, judge_uniform, {DRAW} = {Draw.NO_CHANCE:d} AND judge_probability IS NULL AS waits,
        arrayConcat(checks_passed, checks_found) AS answered, checks_failed, checks_apart,
        arrayFilter((_, severity, shadow, dismissed) -> severity != 'minor' AND NOT shadow AND NOT dismissed,
            arrayZip(finding_id, finding_check, finding_severity, finding_events), finding_severity, finding_shadow,
            finding_dismissed) AS findings
    FROM verdict_history
    WHERE origin = 'live' AND withdrawn = 0 AND (project, run_id) IN (
        SELECT project, run_id FROM verdict_history
        WHERE written_at >= fromUnixTimestamp64Micro({{first:Int64}})
            AND toUnixTimestamp64Micro(written_at) IN {{stamps:Array(Int64)}})
    ORDER BY project, run_id, revision, stamp
"""
_IN_FORCE = """
    WITH JSONExtract(document, 'checks', 'Array(Tuple(check String, shadow Bool))') AS all
    SELECT run_id, toUnixTimestamp64Micro(written_at),
        arrayMap(each -> each.check, arrayFilter(each -> NOT each.shadow, all))
    FROM verdict_history WHERE project = {project:String} AND run_id IN {ids:Array(String)} AND final
"""


class Cursor(msgspec.Struct):
    """What has been read. The rows of one insert share their `written_at`, so that stamp stands for them all."""

    floor: int
    """All up to this microsecond, and beyond it the inserts in `seen`."""
    seen: set[int] = set()
    held: dict[int, set[int]] = {}
    """The rows that were read and not yet counted, and so must be read again: by stamp, a hash of each one's run."""

    def holding(self, updates: Iterable["Update"]) -> "Cursor":
        held = {stamp: set(hashes) for stamp, hashes in self.held.items()}
        for each in updates:
            held.setdefault(each.time, set()).add(_run_hash(each.subject[0], each.run))
        return Cursor(self.floor, self.seen, held)


Cited = dict[str, int | None]
"""Checks, each with the last event that its finding cites."""


class Update(NamedTuple):
    """What one row adds."""

    subject: Subject
    version: str
    run: str
    time: int
    """When the row was written, in microseconds like the next two."""
    received: int
    ended: int
    """By the sender's clock."""
    policy: str
    rules: str
    """The versions of the policy and the checks."""
    is_final: bool
    is_new: bool
    """The run is final for the first time, or for the first time since it was resumed."""
    is_resumed: bool
    has_new_outcome: bool
    counted: dict[str, bool]
    """The rates that the run now joins, and whether it is bad in each."""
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
    judge_model: str
    sample: "Update | None" = None
    """What the row adds to that model's equal-chance sample."""


def read_updates(store: Store, cursor: Cursor) -> tuple[list[Update], Cursor, bool]:
    """The next updates in the order of receipt, the cursor after it, and whether more is waiting."""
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
    stamps += cursor.held
    rows = store.query(_ROWS, {"first": min(stamps), "stamps": stamps}) if stamps else []
    rows = [row for row in rows if row["stamp"] <= cursor.floor or row["stamp"] in seen]
    _drop_failures_in_shadow(store, rows)
    found = []
    for key, of_run in groupby(rows, lambda row: (row["project"], row["run_id"])):
        history, sample = _RunHistory(), _SampleHistory()
        # What was read before comes first, even if a slower worker's earlier revision has only now appeared.
        for row in sorted(of_run, key=lambda row: _is_unread(row, cursor)):
            update = history.add(row)
            if row["judge_model"] and not update.is_new:
                update = update._replace(turned=[], newly_found=[])
            if sampled := sample.add(row):
                update = update._replace(sample=sampled)
            if _is_unread(row, cursor):
                found.append(update)
            elif _run_hash(*key) in cursor.held.get(row["stamp"], ()):
                found.append(update._replace(critical={}, cleared=[]))  # those are never held
    floor = max(floor, cursor.floor)
    found.sort(key=lambda update: (update.received, update.ended))
    return found, Cursor(floor, {stamp for stamp in seen if stamp > floor}), more


def checks_in_force(store: Store, project: str, runs: Iterable[str]) -> dict[tuple[str, int], set[str]]:
    """By run and stamp: the checks that could have made it a violation, whether or not they applied to it."""
    return {(run, stamp): set(checks) for run, stamp, checks in store.rows_in(_IN_FORCE, runs, {"project": project})}


def _run_hash(project: str, run: str) -> int:
    return crc32(f"{project} {run}".encode())


def _is_unread(row: Row, cursor: Cursor) -> bool:
    return row["stamp"] > cursor.floor and row["stamp"] not in cursor.seen


def _drop_failures_in_shadow(store: Store, rows: list[Row]) -> None:
    """Only the document tells shadow from sampled, and it is costly to read, so it is read only where that matters."""
    affected = [row for row in rows if row["final"] and set(row["checks_failed"]) & set(row["checks_apart"])]
    for project, of_project in map_reduce(affected, lambda row: row["project"]).items():
        in_force = checks_in_force(store, project, {row["run_id"] for row in of_project})
        for row in of_project:
            row["checks_failed"] = in_force.get((row["run_id"], row["stamp"]), set()) & set(row["checks_failed"])


@dataclass
class _RunHistory:
    """What the rows of one run have said so far. Most of it starts afresh when the run is resumed."""

    previous: Row | None = None
    rules: str | None = None
    """Those under which its latest spans were first judged, once it has been final."""
    counted_until: int | None = None
    """Its end when it was counted."""
    before: Row | None = None
    """Its last row before it was resumed."""
    old: frozenset[str] = frozenset()
    """The ids of the findings that it had had by then, which are not new."""
    finding_ids: set[str] = field(default_factory=set)
    had_outcome: bool = False
    counted: dict[str, bool] = field(default_factory=dict)
    found: set[str] = field(default_factory=set)
    critical: set[str] = field(default_factory=set)
    ran: set[str] = field(default_factory=set)

    def add(self, row: Row) -> Update:
        final, previous = row["final"], self.previous or row
        has_grown = row["received"] > previous["received"]
        if self.counted_until is not None and has_grown and row["ended"] - self.counted_until > _RESUMED_AFTER:
            self.before, self.counted_until, self.had_outcome = previous, None, False
            self.old = frozenset(self.finding_ids)
            self.counted, self.found, self.critical, self.ran = {}, set(), set(), set()
        is_new = final and self.counted_until is None
        has_new_outcome = final and bool(row["has_outcome"]) and not self.had_outcome
        self.had_outcome |= has_new_outcome
        if is_new:
            self.counted_until = row["ended"]
        if is_new or has_grown:
            self.rules = row["rules"]
        # A change that a reviewer, a replay or a new policy made is noted, so that it is not new later either.
        is_rejudged = row["cause"] in ("review", "replay") or (final and row["rules"] != self.rules)
        is_live = is_new or not is_rejudged

        findings: Cited = {}
        critical: Cited = {}
        for _, check, severity, events in (each for each in row["findings"] if each[0] not in self.old):
            findings.setdefault(check, max(events, default=None))
            if severity == "critical":
                critical.setdefault(check, max(events, default=None))

        counted, turned = {}, []
        for rate, bad in self._rates(row, has_new_outcome, findings) if final else ():
            if rate not in self.counted:
                if is_live or rate == "corrupt_success":
                    counted[rate] = bad
            elif bad and not self.counted[rate] and is_live:
                turned.append(rate)
            self.counted[rate] = bad or self.counted.get(rate, False)

        ran = dict.fromkeys(row["answered"], False) | dict.fromkeys(row["checks_failed"], True) if final else {}
        update = Update(
            (row["project"], row["agent"], row["environment"]),
            *(row["version"], row["run_id"], row["stamp"], row["received"], row["ended"], row["policy_version"]),
            rules=row["rules"],
            is_final=final,
            is_new=is_new,
            is_resumed=is_new and self.before is not None,
            has_new_outcome=has_new_outcome,
            counted=counted,
            turned=turned,
            findings=findings,
            newly_found=[check for check in findings if check not in self.found] if final and is_live else [],
            critical={check: at for check, at in critical.items() if check not in self.critical and not is_rejudged},
            cleared=list(_critical(previous) - _critical(row)) if previous["findings"] else [],
            failures={check: failed for check, failed in ran.items() if check not in self.ran} if is_live else {},
            judge_model=row["judge_model"],
        )
        self.previous = row
        self.finding_ids.update(finding[0] for finding in row["findings"])
        self.found.update(findings if final else ())
        self.critical.update(critical)
        self.ran.update(ran)
        return update

    def _rates(self, row: Row, has_new_outcome: bool, findings: Cited) -> Iterator[tuple[str, bool]]:
        for number, (rate, (among, counts)) in enumerate(zip(MONITORED, row["rates"], strict=True)):
            is_later_outcome = rate == "corrupt_success" and not (has_new_outcome or rate in self.counted)
            if among and not is_later_outcome:
                is_old = self.before and self.before["rates"][number][1] and not findings
                yield rate, bool(counts and not is_old) if rate in RISKS else not counts


@dataclass
class _SampleHistory:
    """Here a run is final only once a model has read it in the sample. One that a replay got read is never."""

    history: _RunHistory = field(default_factory=_RunHistory)
    passed_over: int | None = None
    """Its `received` when it was left out."""

    def add(self, row: Row) -> Update | None:
        is_sampled = bool(row["judge_model"] and row["judge_uniform"]) and row["received"] != self.passed_over
        if row["final"] and not (is_sampled or row["waits"]):
            self.passed_over = row["received"]
        if not (is_sampled or self.history.previous):
            return None
        update = self.history.add(row | {"final": is_sampled, "rates": row["rates_as_read"]})
        return update._replace(failures={}) if is_sampled else None


def _critical(row: Row) -> set[str]:
    return {check for _, check, severity, _ in row["findings"] if severity == "critical"}
