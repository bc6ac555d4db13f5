"""Our own Runs, as `audit --runs` and the API write them. A run is judged anew; what people said of it is kept."""

from typing import Any

from dueprocess_collector.dialects.values import mapping, sequence
from dueprocess_collector.importers.events import pair
from dueprocess_collector.importers.records import Importer, Record
from dueprocess_schemas.log import Outputs, Run

_JUDGED = Outputs.model_fields.keys() - {"success", "labels", "findings"}


def _recognises(value: dict[str, Any]) -> bool:
    match value:
        case {"messages": _}:
            return False
        case {"id": _, "verdict": _, "final": _} | {"id": _, "events": [] | [{"kind": _}, *_]}:
            return True
    return False


def _read(record: Record) -> Run:
    if "events" not in record.value:
        raise ValueError("the Run has no `events`, as in a list of runs. Save each from /api/v1/runs/{id}")
    fields = {name: value for name, value in record.value.items() if name not in _JUDGED}
    run = Run.model_validate(fields | {"findings": _dismissed(fields.get("findings"))})
    if not run.id.strip():
        raise ValueError("`id` is empty")
    for index, event in enumerate(run.events):
        if event.call is not None and not (0 <= event.call < index and run.events[event.call].kind == "tool_call"):
            raise ValueError(f"`events[{index}].call` is not the index of an earlier tool call")
    if not any("call" in event.model_fields_set for event in run.events):  # it was written by hand
        pair((index, event) for index, event in enumerate(run.events) if event.kind.startswith("tool_"))
    return run


def _dismissed(findings: Any) -> list[dict[str, Any]]:
    """Only what carries a dismissal to the same finding when it is made again. Its quotes must not outlive bodies."""
    dismissed = [finding for finding in map(mapping, sequence(findings)) if finding.get("dismissal")]
    return [finding | {"reason": "", "quotes": [], "roles": {}} for finding in dismissed]


IMPORTER = Importer("Dueprocess Run lines", _recognises, _read)
