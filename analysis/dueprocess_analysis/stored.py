"""What reports need from the store: tallies of its runs, task reviews, and the runs that labels name."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

from dueprocess_analysis.flawed_tasks import TaskReview
from dueprocess_analysis.tally import Tally
from dueprocess_analysis.validation.labels import AddressedLabel
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run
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
    [[matching]] = (row.values() for row in store.query(f"SELECT count() FROM runs WHERE {where}", parameters))
    _require_few(matching)
    for run in scan_runs(store, project, which, as_of):
        tally.add(run)
    return tally


def tally_labelled(
    store: Store, project: str, which: RunFilter, as_of: datetime | None, checks: Iterable[object]
) -> Tally:
    """The same for those that have a label, without reading the others."""
    tally = Tally([], checks)
    where, parameters = which.where(project)
    labelled = f"FROM labelled_runs WHERE {where}"
    sql = f"SELECT count() AS runs, groupUniqArray(toUnixTimestamp64Milli(started_at)) AS times {labelled}"
    [found] = store.query(sql, parameters)
    _require_few(found["runs"])
    if as_of:
        for run in scan_runs(store, project, LabelledRuns.model_validate(which, from_attributes=True), as_of):
            tally.add(run)
        return tally
    times = sorted(found["times"], reverse=True)
    between = "BETWEEN fromUnixTimestamp64Milli({first:Int64}) AND fromUnixTimestamp64Milli({last:Int64})"
    for page in (times[start : start + _PAGE] for start in range(0, len(times), _PAGE)):
        rows = store.query(
            f"SELECT document {labelled} AND started_at {between} ORDER BY document",
            parameters | {"first": page[-1], "last": page[0]},
        )
        for row in rows:
            tally.add(Run.model_validate_json(row["document"]))
    return tally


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
    texts = {
        "suite": review.suite,
        "task": review.task,
        "flaw": review.flaw,
        "note": review.note,
        "reviewer": review.by,
    }
    row = {name: text or "" for name, text in texts.items()}
    store.insert_rows("task_reviews", [{"project": project, "time": review.time, **row}])


def stored_reviews(store: Store, project: str, as_of: datetime | None = None) -> list[TaskReview]:
    """Every review, oldest first."""
    rows = store.query(
        "SELECT time, suite, task, flaw, note, reviewer AS `by` FROM task_reviews FINAL"
        " WHERE project = {project:String} ORDER BY time",
        {"project": project},
    )
    return [
        TaskReview.model_validate({name: value or None for name, value in row.items()})
        for row in rows
        if as_of is None or row["time"] <= as_of
    ]
