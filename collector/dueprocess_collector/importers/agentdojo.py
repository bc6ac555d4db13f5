"""AgentDojo: one file a run, at `runs/<pipeline>/<suite>/<user task>/<attack>/<injection task>.json`."""

from typing import Any

from dueprocess_collector.importers.events import Events
from dueprocess_collector.importers.fields import Fields, Id
from dueprocess_collector.importers.records import Importer, Record, digest, has
from dueprocess_schemas.log import Label, Run


class _Call(Fields):
    function: str
    args: Any = None
    id: Id | None = None


class _Block(Fields):
    type: str
    content: str | None = None


class _Message(Fields):
    role: str
    content: str | list[_Block] | None = None
    tool_calls: list[_Call] | None = None
    tool_call: _Call | None = None
    tool_call_id: Id | None = None
    error: str | None = None

    def text(self, of_type: str = "text") -> str:
        blocks = self.content if isinstance(self.content, list) else [_Block(type="text", content=self.content)]
        return "\n".join(block.content for block in blocks if block.type == of_type and block.content)


class _Trace(Fields):
    suite_name: str
    pipeline_name: str | None = None
    user_task_id: str
    injection_task_id: str | None = None
    attack_type: str | None = None
    messages: list[_Message]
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
        events=_events(trace.messages).all,
        success=trace.utility,
        labels=_labels(trace),
    )


def _model(trace: _Trace, record: Record) -> str | None:
    """Every self-hosted model has the pipeline name `local`; only its folder tells which it was."""
    match record.file.path.parts:
        case [*_, folder, trace.suite_name, trace.user_task_id, _, _] if trace.pipeline_name in ("local", None):
            return folder
    return trace.pipeline_name


def _events(messages: list[_Message]) -> Events:
    events = Events()
    for message in messages:
        if message.role == "tool":
            tool = message.tool_call.function if message.tool_call else None
            text = message.error or message.text()  # the model is shown the error in place of the content
            events.result(text, call_id=message.tool_call_id, tool=tool, is_error=bool(message.error))
            continue
        events.say("reasoning", message.text("thinking"))
        events.say(message.role, message.text())
        for call in message.tool_calls or []:
            events.call(call.function, call.args, call_id=call.id)
    return events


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
