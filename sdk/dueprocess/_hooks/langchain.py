"""LangChain and LangGraph. A callback cannot stop a tool without ending the agent, so `BaseTool.run` is wrapped."""

import asyncio
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools.base import BaseTool, ToolException
from wrapt import patch_function_wrapper

from dueprocess import _enforcement
from dueprocess._values import to_json

_model_arguments = BaseTool._filter_injected_args


class _Denied(BaseTool):
    """Runs in a tool's place, so that callbacks, streams and the graph see an ordinary call that failed."""

    denial: str

    def _to_args_and_kwargs(self, *_: Any, **__: Any) -> Any:
        return (), {}

    def _run(self) -> Any:
        raise ToolException(self.denial)


class _Call(_enforcement.Call):
    def __init__(self, tool: BaseTool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given = args[0] if args else kwargs.pop("tool_input")
        self.input = _model_arguments(tool, given) if isinstance(given, dict) else given
        self.args = given, *args[1:]
        arguments = self.input if isinstance(given, dict) else {next(iter(tool.args), "input"): given}
        messages = _graph_messages(ensure_config(kwargs.get("config"))["configurable"])
        super().__init__(tool.name, to_json(arguments), kwargs.get("tool_call_id"), messages)

    def returned(self, output: Any) -> Any:
        is_message = isinstance(output, ToolMessage)
        self.finish(output.content if is_message else output, is_error=is_message and output.status == "error")
        return output


def _graph_messages(configurable: dict[str, Any]) -> list[BaseMessage]:
    """A graph's state has the turns that a checkpoint brought from another process, and those that a window hides."""
    try:
        messages = configurable["__pregel_read"]("messages")
    except KeyError:  # no graph, or one that keeps no messages
        return []
    return [each for each in messages if isinstance(each, BaseMessage)] if isinstance(messages, list) else []


def _stand_in(tool: BaseTool, denial: str) -> _Denied:
    same = {name: getattr(tool, name) for name in ("name", "description", "callbacks", "tags", "metadata")}
    return _Denied(denial=denial, handle_tool_error=True, **same)


@patch_function_wrapper(BaseTool, "run")
def _run(run: Any, tool: BaseTool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not _enforcement.decisions or isinstance(tool, _Denied):
        return run(*args, **kwargs)
    call = _Call(tool, args, kwargs)
    if denial := call.decide():
        return _stand_in(tool, denial).run(call.input, *args[1:], **kwargs)
    with call.running():
        return call.returned(run(*call.args, **kwargs))


@patch_function_wrapper(BaseTool, "arun")
async def _arun(run: Any, tool: BaseTool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not _enforcement.decisions or isinstance(tool, _Denied):
        return await run(*args, **kwargs)
    call = _Call(tool, args, kwargs)
    if denial := await asyncio.to_thread(call.decide):
        return await _stand_in(tool, denial).arun(call.input, *args[1:], **kwargs)
    with call.running():
        return call.returned(await run(*call.args, **kwargs))
