"""Chat messages with nothing around them. Each array is one chat, and so is a file that has one message a line."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from more_itertools import split_before

from dueprocess_collector.importers import chats, swe_agent
from dueprocess_collector.importers.records import Importer, Record
from dueprocess_schemas.log import Run


def _recognises(value: dict[str, Any]) -> bool:
    """A row that names its conversation is from a table of many, which must not be read as one."""
    named = any(key.lower().startswith(("conversation", "session", "thread", "chat", "run")) for key in value)
    is_item = str(value.get("type")).endswith(("_call", "_call_output", "reasoning")) and value["type"] != "tool_call"
    return (is_item or ("role" in value and bool(value.keys() & {"content", "tool_calls", "parts"}))) and not named


def _chats(messages: Iterator[Record]) -> Iterator[Record]:
    for chat in split_before(messages, lambda message: message.within == "record 1"):
        yield replace(chat[0], within="", value={"messages": [message.value for message in chat]})


def _read(record: Record) -> Run:
    return swe_agent.read_mini(record.value) if swe_agent.is_mini(record.value) else chats.read_chat(record.value)


IMPORTER = Importer("a list of chat messages", _recognises, _read, _chats)
