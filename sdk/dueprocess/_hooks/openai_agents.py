"""The OpenAI Agents SDK: each function tool, MCP tools too, gets a guardrail as an agent lists it.

Shell and custom tools take no guardrails, so their executors are wrapped.
"""

import asyncio
import functools
import inspect
from contextvars import ContextVar
from typing import Any

import agents
from agents import ToolGuardrailFunctionOutput
from agents.run_internal.items import run_items_to_input_items
from wrapt import patch_function_wrapper, wrap_function_wrapper

from dueprocess import _enforcement
from dueprocess._log import warn_once
from dueprocess._values import to_json

_turn: ContextVar[dict[str, Any] | None] = ContextVar("dueprocess.turn", default=None)
_call: ContextVar[_enforcement.Call | None] = ContextVar("dueprocess.call", default=None)


def _new_call(tool: str, arguments: str, call_id: str) -> _enforcement.Call:
    if not (turn := _turn.get()):
        return _enforcement.Call(tool, arguments, call_id)
    is_resumed = "original_pre_step_items" in turn  # its items have the reply already
    messages = [
        *agents.ItemHelpers.input_to_new_input_list(turn["original_input"]),
        *run_items_to_input_items(turn["original_pre_step_items" if is_resumed else "pre_step_items"]),
        *([] if is_resumed else turn["new_response"].output),
    ]
    call = _enforcement.Call(tool, arguments, call_id, messages)
    call.is_kept_by_provider = turn.get("server_manages_conversation", False)
    return call


async def _decide(data: agents.ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    """Each call has a task of its own, so what is set here is seen by its tool alone."""
    if _enforcement.decisions:
        context = data.context
        call = _new_call(context.qualified_tool_name, context.tool_arguments, context.tool_call_id)
        if denial := await asyncio.to_thread(call.decide):
            return ToolGuardrailFunctionOutput.reject_content(denial)
        _call.set(call)
        _enforcement.allowed.set([context.tool_name])
    return ToolGuardrailFunctionOutput.allow()


def _finish(data: agents.ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    if call := _call.get():
        call.finish(data.output)
    return ToolGuardrailFunctionOutput.allow()


async def _execute(tool: str, executor: Any, request: Any, text: str | None = None) -> Any:
    """A shell tool's executor takes a request, and a custom tool's a context and a text."""
    if text is None:
        args, call = [request], _new_call(tool, to_json(request.data.action), request.data.call_id)
    else:
        args, call = [request, text], _new_call(tool, text, request.tool_call_id)
    if _enforcement.decisions and (denial := await asyncio.to_thread(call.decide)):
        return denial
    with call.running():
        return await result if inspect.isawaitable(result := executor(*args)) else result


_BEFORE = agents.ToolInputGuardrail[Any](_decide, "dueprocess")
_AFTER = agents.ToolOutputGuardrail[Any](_finish, "dueprocess")


@patch_function_wrapper(agents.agent.AgentBase, "get_all_tools")
async def _guarded(get_all_tools: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tools = await get_all_tools(*args, **kwargs)
    for tool in tools if _enforcement.decisions else ():
        name = "executor" if isinstance(tool, agents.ShellTool) else "on_invoke_tool"
        if isinstance(tool, agents.ShellTool | agents.CustomTool) and (executor := getattr(tool, name)):
            if getattr(executor, "func", None) is not _execute:
                setattr(tool, name, functools.partial(_execute, tool.name, executor))
        elif not isinstance(tool, agents.FunctionTool):
            warn_once(f"{tool.name} is NOT enforced: a {type(tool).__name__} cannot be stopped.")
        elif _BEFORE not in (tool.tool_input_guardrails or ()):
            tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), _BEFORE]
            tool.tool_output_guardrails = [*(tool.tool_output_guardrails or ()), _AFTER]
    return tools


async def _in_turn(run_tools: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A guardrail is not told the turn's items, and after an approval they may be all that this process has."""
    token = _turn.set(kwargs)
    try:
        return await run_tools(*args, **kwargs)
    finally:
        _turn.reset(token)


wrap_function_wrapper("agents.run_internal.turn_resolution", "execute_tools_and_side_effects", _in_turn)
for _module in ("agents.run", "agents.run_internal.run_loop"):
    wrap_function_wrapper(_module, "resolve_interrupted_turn", _in_turn)
