"""Whether a call may run. A request brings its own history, so the answer waits for no worker and stores nothing."""

from datetime import UTC, datetime
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from dueprocess._values import to_json, well_formed
from dueprocess_collector.dialects.values import parsed
from dueprocess_collector.importers.chats import tools_of
from dueprocess_collector.importers.events import events_of
from dueprocess_collector.importers.records import Message
from dueprocess_judges.decision import covered_tools, decide, error_text, is_covered
from dueprocess_schemas.log import Event, Gap, Run
from dueprocess_server.api.dependencies import Sender, ServiceDep

router = APIRouter(prefix="/api/v1")

_PARTIAL = Gap(kind="missing_history", reason="A result has no call.", lacks=["user", "tool_arguments", "tool_results"])


class Call(BaseModel):
    tool: str = Field(min_length=1)
    arguments: dict[str, Any] | str = Field(default_factory=dict, description="An object, or its JSON text.")
    id: str | None = Field(default=None, description="The model's id for the call, which tells equal calls apart.")


class Question(BaseModel):
    agent: str = Field(min_length=1)
    run: str | None = None
    messages: list[Message] = Field(description="The whole history so far, as OpenAI or Anthropic chat messages.")
    call: Call
    system: str | list[Any] | None = Field(default=None, description="The system prompt, if `messages` lacks it.")
    tools: list[Any] = Field(default_factory=list, description="The tools' definitions, in any provider's shape.")
    version: str | None = None
    model: str | None = None
    environment: str | None = None
    task: str | None = None
    user: str | None = None
    tags: dict[str, str] = Field(default_factory=dict)


class Reason(BaseModel):
    check: str
    reason: str


class Decision(BaseModel):
    decision: Literal["allow", "deny"]
    reasons: list[Reason]
    error: str | None = Field(default=None, description="On a denial: the text to give the model as the tool's error.")
    covered: list[str] | None = Field(
        default=None, description="If asked for: patterns of the tools that are enforced."
    )


@router.post("/decisions", response_model_exclude_none=True)
async def decision(service: ServiceDep, caller: Sender, question: Question, covered: bool = False) -> Decision:
    """Judge a call before it runs, with the checks that the agent's policies `enforce`."""
    judge = service.judge()
    is_asked = is_covered(judge, question.agent, question.call.tool)
    # Each change of thread waits for the interpreter, so only the judging leaves the event loop.
    reasons = await run_in_threadpool(lambda: decide(judge, *_history_and_call(question))) if is_asked else []
    return Decision(
        decision="deny" if reasons else "allow",
        reasons=[Reason(check=each.check, reason=well_formed(each.reason)) for each in reasons],
        error=well_formed(error_text(reasons)) if reasons else None,
        covered=covered_tools(judge, question.agent) if covered else None,
    )


def _history_and_call(question: Question) -> tuple[Run, Event]:
    call = question.call
    events = events_of([{"role": "system", "content": question.system}, *question.messages])
    history = Run(
        id=question.run or "",
        events=events,
        gaps=[_PARTIAL] if any(event.kind == "tool_result" and event.call is None for event in events) else [],
        system_prompt=next((event.text for event in events if event.kind == "system"), None),
        tools=tools_of(question.tools),
        **question.model_dump(include={"agent", "version", "model", "environment", "task", "user", "tags"}),
    )
    # As the SDK would record them: NaN, which passes every limit, becomes text.
    arguments = parsed(to_json(parsed(call.arguments or {})))
    now = datetime.now(UTC)
    return history, Event(kind="tool_call", tool=call.tool, arguments=arguments, call_id=call.id, time=now)
