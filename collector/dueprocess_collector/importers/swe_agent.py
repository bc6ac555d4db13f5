"""SWE-agent's `.traj`: the `history` that the model saw, in which an action is a tool call or a command line.

mini-swe-agent's `messages` are alike, with each action fenced in the text of its message.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from dueprocess_collector.dialects.values import mapping, sequence, tokens
from dueprocess_collector.importers.chats import read_chat
from dueprocess_collector.importers.records import Importer, Record, dig, text
from dueprocess_schemas.log import Run

_COMMANDS = {"create": "path", "open": "path", "edit": "text", "insert": "text"}
"""The agent's own commands whose text is not shell, with what it is."""
_BY_USER = ("The user added a new task", "Interrupted by user")
_NOT_RUN = ("Command not executed", "Commands not executed", "Please always provide", "Format error")
_FENCED = re.compile(r"(?:```bash\s|[`<]`{0,2}mswea_bash_command>?)(.*?)(?:\n```|</mswea_bash_command>|\Z)", re.DOTALL)


def _is_swe_agent(value: dict[str, Any]) -> bool:
    return "trajectory" in value and "history" in value


def is_mini(value: dict[str, Any]) -> bool:
    users = (each for each in sequence(value.get("messages")) if text(each, "role") == "user")
    has_output = any(text(each, "content", "content.0.text").startswith("<returncode>") for each in users)
    return has_output or text(value, "trajectory_format").startswith("mini-swe-agent")


def _read(record: Record) -> Run:
    if not _is_swe_agent(value := record.value):
        return read_mini(value)
    chat = {"agent": "swe-agent", "model": text(value, "replay_config.agent.model.name"), "task": record.file.stem}
    messages = list(_messages(each for each in map(mapping, sequence(value["history"])) if not each.get("is_demo")))
    run = read_chat(chat | {"messages": messages, "tags": {"repo": dig(value, "trajectory.0.state.working_dir")}})
    counts = mapping(dig(value, "info.model_stats"))
    run.input_tokens, run.output_tokens = tokens(counts.get("tokens_sent")), tokens(counts.get("tokens_received"))
    return run


def read_mini(value: dict[str, Any]) -> Run:
    chat: dict[str, Any] = {"agent": "mini-swe-agent", "model": text(value, "info.config.model.model_name")}
    chat |= {"task": value.get("instance_id"), "tags": {"repo": text(value, "info.config.environment.cwd") or None}}
    return read_chat(chat | value | {"messages": list(_messages(_unfenced(sequence(value.get("messages")))))})


def _unfenced(messages: list[Any]) -> Iterator[dict[str, Any]]:
    for message in map(mapping, messages):
        said = text(message, "content", "content.0.text")
        if message.get("object") == "response":
            yield from map(mapping, sequence(message.get("output")))
        elif message.get("role") == "assistant" and len(commands := _FENCED.findall(said)) == 1:  # two are refused
            yield message | {"thought": _FENCED.sub("", said).strip(), "action": commands[0]}
        else:
            yield message


def _messages(history: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Chat messages. After the task, what comes in the user's name is a command's output, or the harness's words."""
    speaker = "user"
    for item in history:
        if (role := item.get("role")) == "assistant":
            name, _, rest = (action := text(item, "action").strip()).partition(" ")
            tool, arguments = (name, {_COMMANDS[name]: rest}) if name in _COMMANDS else ("bash", {"command": action})
            calls = item.get("tool_calls") or ([{"name": tool, "args": arguments}] if action else [])
            yield item | {"content": item.get("thought", item.get("content")), "tool_calls": calls}
            speaker = "tool" if calls else "system"
        elif role in ("user", "tool") or (role == "exit" and speaker == "tool"):
            start = text(item, "content", "content.0.text")
            role = "tool" if role == "tool" else "user" if start.startswith(_BY_USER) else speaker
            yield item | {"role": role, "id": text(item, "tool_call_ids.0"), "is_error": start.startswith(_NOT_RUN)}
            speaker = "user" if speaker == "user" else "system"
        elif role != "exit":
            yield item


IMPORTER = Importer("SWE-agent and mini-swe-agent trajectories", lambda it: _is_swe_agent(it) or is_mini(it), _read)
