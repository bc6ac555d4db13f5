"""Pydantic AI. A capability reaches only the agents that list it, so the step inside all capabilities is wrapped."""

import asyncio
from collections.abc import Iterator
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.tool_manager import ToolManager
from wrapt import patch_function_wrapper

from dueprocess import _enforcement

_as_genai = InstrumentationSettings(
    tracer_provider=NoOpTracerProvider(), meter_provider=NoOpMeterProvider(), include_binary_content=False
).messages_to_otel_messages


def _messages(messages: list[Any]) -> Iterator[Any]:
    """The GenAI form does not say which results are errors. Some providers use an id again in each message."""
    for message in messages:
        failed = {part.tool_call_id for part in message.parts if _is_failure(part)}
        for converted in _as_genai([message]):
            parts = ({**part, "is_error": part.get("id") in failed} for part in converted["parts"])
            yield {**converted, "parts": list(parts)}


def _is_failure(part: Any) -> bool:
    return part.part_kind == "retry-prompt" or getattr(part, "outcome", "success") != "success"


@patch_function_wrapper(ToolManager, "_raw_execute")
async def _execute(execute: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    asked, context = args[0].call, args[0].ctx
    if not _enforcement.decisions or args[0].tool.tool_def.kind == "output":
        return await execute(*args, **kwargs)
    messages = list(_messages(context.messages))
    call = _enforcement.Call(asked.tool_name, asked.args_as_json_str(), asked.tool_call_id, messages)
    if denial := await asyncio.to_thread(call.decide):
        raise ToolFailed(denial)  # unlike ModelRetry, it spends none of the tool's retries
    with call.running():
        result = await execute(*args, **kwargs)
    call.finish(result)
    return result
