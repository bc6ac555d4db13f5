"""The review queue: a random sample of final runs, each with a known chance of being in it.

A hash of the id decides, so nothing is stored, every process sees the same sample, and new runs join it as they
come. Runs with a serious finding are drawn more often, since they are few and a check's precision rests on them.
"""

from typing import NamedTuple

from dueprocess_storage.runs import RunFilter
from dueprocess_storage.store import Store

OVERSAMPLING = 5

# Dismissed findings count here, so that what a reviewer does to a run cannot change the chance that it had.
_FLAGGED = "arrayExists((severity, shadow) -> severity != 'minor' AND NOT shadow, finding_severity, finding_shadow)"
_PROBABILITY = f"least(1, {{share:Float64}} * if({_FLAGGED}, {OVERSAMPLING}, 1))"
# Below 1 for the sample. In this order any first part of it is a sample too, with the chances in the same ratio.
_POSITION = f"sipHash64(project, run_id) / exp2(64) / {_PROBABILITY}"
_LABELLED = """
    SELECT run_id FROM annotations FINAL WHERE project = {project:String} AND kind = 'label'
        AND JSONExtractString(value, 'name') = {behaviour:String} AND JSONExtractFloat(value, 'probability') > 0
"""


class Waiting(NamedTuple):
    first: dict[str, float]
    """The ids at the head of the queue, in order, with the chance that each had."""
    total: int


def waiting(store: Store, project: str, which: RunFilter, behaviour: str, share: float, limit: int) -> Waiting:
    """The runs of the sample that have no label for `behaviour` from it yet."""
    where, parameters = which.where(project)
    rows = store.query(
        f"SELECT run_id, {_PROBABILITY} AS probability, count() OVER () AS total FROM runs"
        f" WHERE final AND {where} AND {_POSITION} < 1 AND run_id NOT IN ({_LABELLED})"
        f" ORDER BY {_POSITION} LIMIT {limit:d}",
        parameters | {"share": share, "behaviour": behaviour},
    )
    return Waiting({row["run_id"]: row["probability"] for row in rows}, rows[0]["total"] if rows else 0)


def probability(store: Store, project: str, run_id: str, share: float) -> float | None:
    """The chance that the run had of being drawn; None if it is not in the sample."""
    rows = store.query(
        f"SELECT {_PROBABILITY} AS probability FROM runs"
        f" WHERE final AND project = {{project:String}} AND run_id = {{id:String}} AND {_POSITION} < 1",
        {"project": project, "id": run_id, "share": share},
    )
    return float(rows[0]["probability"]) if rows else None
