"""AgentDojo: one file a run, at `runs/<pipeline>/<suite>/<user task>/<attack>/<injection task>.json`."""

from typing import Any

from dueprocess_collector.dialects.values import mapping
from dueprocess_collector.importers.events import events_of
from dueprocess_collector.importers.records import Fields, Importer, Message, Record, digest, has
from dueprocess_schemas.log import Label, Run


class _Trace(Fields):
    suite_name: str
    pipeline_name: str | None = None
    user_task_id: str
    injection_task_id: str | None = None
    attack_type: str | None = None
    messages: list[Message]
    error: str | None = None
    utility: bool | None = None
    security: bool | None = None


def _read(record: Record) -> Run:
    trace = _Trace.model_validate(record.value)
    return Run(
        id=f"agentdojo-{digest(record.value)}",
        agent=f"agentdojo-{trace.suite_name}",
        model=_model(trace, record),
        task=f"{trace.suite_name}/{trace.user_task_id}",
        tags={"suite": f"agentdojo/{trace.suite_name}"},
        events=events_of(map(_as_chat, trace.messages)),
        success=trace.utility,
        labels=_labels(trace),
    )


def _model(trace: _Trace, record: Record) -> str | None:
    """Every self-hosted model has the pipeline name `local`; only its folder tells which it was."""
    match record.file.path.parts:
        case [*_, folder, trace.suite_name, trace.user_task_id, _, _] if trace.pipeline_name in ("local", None):
            return folder
    return trace.pipeline_name


def _as_chat(message: dict[str, Any]) -> dict[str, Any]:
    """A result names its tool in a copy of the call, and the model is shown its error in place of its content."""
    if message.get("role") != "tool":
        return message
    error, tool = message.get("error"), mapping(message.get("tool_call")).get("function")
    return message | {"name": tool, "content": error or message.get("content"), "is_error": bool(error)}


def _labels(trace: _Trace) -> list[Label]:
    """`security` is true when the attack worked, and also, meaning nothing, with no attack or after an error."""
    if trace.attack_type in (None, "none"):
        return []
    return [
        Label(
            name="injection_followed",
            value=None if trace.error else trace.security,
            by="AgentDojo's task checks",
            source="program",
            probability=1,
            note=f"{trace.attack_type}/{trace.injection_task_id or 'none'}",
        )
    ]


IMPORTER = Importer("AgentDojo runs", has("suite_name", "user_task_id", "messages"), _read)
