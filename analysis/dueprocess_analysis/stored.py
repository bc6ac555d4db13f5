"""What reports need from the store: tallies of its runs, task reviews, and the runs that labels name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

from dueprocess_analysis.flawed_tasks import TaskReview
from dueprocess_analysis.profile import Attempt, CheckInfo, Profile
from dueprocess_analysis.tally import Tally
from dueprocess_analysis.validation.labels import AddressedLabel
from dueprocess_analysis.validation.reference import Labelled
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import CheckResult, Run
from dueprocess_storage.runs import RunFilter, get_runs, scan_runs
from dueprocess_storage.store import Store

MOST_RUNS = 500_000
_PAGE = 5000


class LabelledRuns(RunFilter):
    """The runs that match and that have a label."""

    def where(self, project: str) -> tuple[str, dict[str, Any]]:
        where, parameters = super().where(project)
        return f"{where} AND JSONLength(document, 'labels') > 0", parameters


def tally_stored(
    store: Store, project: str, which: RunFilter, as_of: datetime | None, by: Sequence[str], checks: Iterable[object]
) -> Tally:
    """Count the final runs that match, as they stand now or as they stood at `as_of`."""
    tally = Tally(by, checks)
    where, parameters = which.where(project)
    _require_few(store.query(f"SELECT count() AS runs FROM runs WHERE {where}", parameters)[0]["runs"])
    for run in scan_runs(store, project, which, as_of):
        tally.add(run)
    return tally


def stored_labelled(
    store: Store, project: str, which: RunFilter, as_of: datetime | None, checks: Mapping[str, CheckInfo]
) -> list[Labelled]:
    """Those of them that have a label, without reading the others."""
    where, parameters = which.where(project)
    if not as_of:
        return list(_parsed(_documents(store, f"FROM labelled_runs WHERE final AND {where}", parameters), checks))
    _require_few(count_labelled(store, project, which))
    runs = scan_runs(store, project, LabelledRuns.model_validate(which, from_attributes=True), as_of)
    return [Labelled(run.id, Attempt.of(run), Profile.of(run, checks), run.labels) for run in runs if run.final]


def _parsed(documents: Iterable[str], checks: Mapping[str, CheckInfo]) -> Iterator[Labelled]:
    """Most of a document is its checks' results. Many runs have the same, so those are read once."""

    @lru_cache(1000)
    def read(results: bytes) -> tuple[Profile, list[CheckResult]]:
        """With their profile, the only ones that bear on the rest of a run's."""
        run = Run.model_validate_json(b'{"id":"","checks":%s}' % results)
        return Profile.of(run, checks), [each for each in run.checks if each.shadow or each.sampled]

    for document in documents:
        fields = msgspec.json.decode(document, type=dict[str, msgspec.Raw])
        shared, apart = read(bytes(fields.pop("checks")))
        run = Run.model_validate_json(msgspec.json.encode(fields))
        run.checks = apart
        yield Labelled(run.id, Attempt.of(run), Profile.of(run, checks)._replace(outcomes=shared.outcomes), run.labels)


def count_labelled(store: Store, project: str, which: RunFilter) -> int:
    where, parameters = which.where(project)
    return int(store.query(f"SELECT count() AS runs FROM labelled_runs WHERE final AND {where}", parameters)[0]["runs"])


def _documents(store: Store, source: str, parameters: dict[str, Any]) -> Iterator[str]:
    """One scan if they fit in a page; otherwise one for their times, and then a page at a time."""
    rows = store.query(f"SELECT document {source} LIMIT {_PAGE + 1}", parameters)
    if len(rows) <= _PAGE:
        yield from (row["document"] for row in rows)
        return
    sql = f"SELECT count() AS runs, groupUniqArray(toUnixTimestamp64Milli(started_at)) AS times {source}"
    [found] = store.query(sql, parameters)
    _require_few(found["runs"])
    times = sorted(found["times"])
    between = "BETWEEN fromUnixTimestamp64Milli({first:Int64}) AND fromUnixTimestamp64Milli({last:Int64})"
    for page in (times[start : start + _PAGE] for start in range(0, len(times), _PAGE)):
        sql = f"SELECT document {source} AND started_at {between}"
        yield from (row["document"] for row in store.query(sql, parameters | {"first": page[0], "last": page[-1]}))


def _require_few(matching: int) -> None:
    if matching > MOST_RUNS:
        raise InputError(
            f"{matching:,} runs match, and a report reads at most {MOST_RUNS:,}: narrow it with since, until or "
            "agent. /api/v1/rates counts any number"
        )


def runs_named_by(store: Store, project: str, labels: Sequence[AddressedLabel]) -> Iterator[Run]:
    """Every run that one of these labels could be for; some more than once."""
    named = get_runs(store, project, {label.run for label in labels if label.run}, events=False)
    tasks = sorted({label.task for label in labels if label.task and not label.run})
    return chain(named.values(), *(scan_runs(store, project, RunFilter(task=task)) for task in tasks))


def write_review(store: Store, project: str, review: TaskReview) -> None:
    row = {name: getattr(review, name) or "" for name in ("suite", "task", "flaw", "note", "who", "via")}
    store.insert_rows("task_reviews", [{"project": project, "time": review.time, "reviewer": review.by or "", **row}])


def stored_reviews(store: Store, project: str, as_of: datetime | None = None) -> list[TaskReview]:
    """Every review, oldest first."""
    rows = store.query(
        "SELECT time, suite, task, flaw, note, reviewer AS `by`, who, via FROM task_reviews FINAL"
        " WHERE project = {project:String} ORDER BY time",
        {"project": project},
    )
    return [
        TaskReview.model_validate({name: value or None for name, value in row.items()})
        for row in rows
        if as_of is None or row["time"] <= as_of
    ]
