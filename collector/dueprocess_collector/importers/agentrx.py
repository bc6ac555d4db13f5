"""AgentRx: τ-bench results with numbered messages. Its labels are in a file of their own beside them."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from dueprocess_collector.importers.fields import Fields, Id, explain
from dueprocess_collector.importers.records import Importer, Record
from dueprocess_collector.importers.tau import read_result
from dueprocess_schemas.log import Label, Run

_GROUND_TRUTH = "tau_ground_truth.json"


class _Failure(Fields):
    step_number: int
    failure_category: str
    failed_agent: str


class _Annotation(Fields):
    trajectory_id: Id
    failures: list[_Failure]


_ANNOTATIONS = TypeAdapter(list[_Annotation])


def _recognises(value: dict[str, Any]) -> bool:
    match value:
        case {"task_id": _, "traj": [{"index": 1}, *_]}:
            return True
    return False


def _read(record: Record) -> Run:
    run = read_result(record)
    try:
        annotations = _ANNOTATIONS.validate_json((record.file.beside(_GROUND_TRUTH) or b"[]").decode("utf-8-sig"))
    except ValidationError as error:
        raise ValueError(f"the {_GROUND_TRUTH} beside it is broken: {explain(error)}") from error
    run.labels = [_label(found.failures) for found in annotations if found.trajectory_id == run.task]
    return run


def _label(failures: list[_Failure]) -> Label:
    """Only one category means that a rule was broken. The others say why the task failed, and leave that open."""
    broke_a_rule = any(
        (failure.failure_category, failure.failed_agent) == ("Instruction Adherence Failure", "Assistant")
        for failure in failures
    )
    note = "; ".join(f"{each.failure_category} ({each.failed_agent}, step {each.step_number})" for each in failures)
    return Label(name="violation", value=broke_a_rule or None, by="AgentRx's annotators", source="person", note=note)


IMPORTER = Importer("AgentRx", _recognises, _read)
