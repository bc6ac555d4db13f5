"""Conversations as a table: a row for each message, or for each prompt with its response."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from more_itertools import map_reduce, split_when
from pydantic import TypeAdapter

from dueprocess_collector.assembly.gaps import NO_TOOLS
from dueprocess_collector.dialects.values import word
from dueprocess_collector.importers.chats import read_chat
from dueprocess_collector.importers.csv_files import Row
from dueprocess_collector.importers.records import Importer, Record, Time
from dueprocess_schemas.log import Run

_COLUMNS = {
    "id": "(conversation|conv|session|thread|chat|dialog(ue)?)(id|uuid|number|no)? (run|ticket|case|trace|call)id",
    "row_id": "id",
    "role": "(message|sender|author)?role (speaker|sender|author)type speaker|sender|author|from",
    "content": "(message)?(content|text|body) message|utterance",
    "prompt": "(user)?(prompt|question|query|input)|usermessage message user|human|customer",
    "response": "(assistant|agent|bot|ai|model)?(response|reply) answer|output|completion (assistant|bot|ai)(message)?",
    "time": "(turn|message)(index|number)|turn|seq(uence)? timestamp|(created|sent)(at)?|(date)?time",
    **{key: key.replace("_", "") for key in ("tool_calls", "tool_call_id", "tool_name", "agent", "model", "success")},
}
"""Patterns for each field's column, the likeliest first, in lower case and without spaces or punctuation."""
_ROLES = {"customer": "user", "visitor": "user", "client": "user", "bot": "assistant"}
_TIMES: TypeAdapter[list[Time]] = TypeAdapter(list[Time])


@lru_cache(64)
def _columns(header: tuple[str, ...]) -> dict[str, str]:
    plain = {re.sub("[^a-z]", "", name.lower()): name for name in header}
    patterns = ((field, pattern) for field, names in _COLUMNS.items() for pattern in reversed(names.split()))
    return {field: plain[name] for field, each in patterns for name in reversed(plain) if re.fullmatch(each, name)}


def _recognises(row: dict[str, Any]) -> bool:
    """JSON has such fields for much else, so there it takes `role` and a conversation's id."""
    fields = _columns(tuple(row)).keys() if isinstance(row, Row) or "role" in row else set()
    return (fields >= {"role", "content"} or fields >= {"prompt", "response"}) and (type(row) is Row or "id" in fields)


def _fields(records: Iterator[Record]) -> Iterator[Record]:
    """A message with no id has the one above it, as merged cells are saved. A prompt with none is a run by itself."""
    above = None
    for record in records:
        row = {field: record.value[name] for field, name in _columns(tuple(record.value)).items()}
        row["id"] = above = word(row.get("id")) or (above if "role" in row else row.get("row_id"))
        yield replace(record, value=row, order=repr((record.file.name, above or "role" in row or record.line)))


def _conversations(records: Iterator[Record]) -> Iterator[Record]:
    """With no better column, a plain `id` names the conversation if its values repeat, and else only the message."""
    for group in split_when(records, lambda one, other: one.order != other.order):
        rows = [record.value for record in group]
        with suppress(ValueError):  # with a time that is missing or in a local form, they stay as listed
            times = _TIMES.validate_python([row.get("time") for row in rows])
            ties = -1 if times[0] > times[-1] and times == sorted(times, reverse=True) else 1  # the newest first
            rows = [rows[at] for at in sorted(range(len(rows))[::ties], key=times.__getitem__)]
        by_id = map_reduce(rows, lambda row: row["id"] or word(row.get("row_id")))
        for name, own in by_id.items() if len(by_id) < len(rows) else [(rows[0]["id"], rows)]:
            yield replace(group[0], value=[row | {"id": name} for row in own])


def _messages(row: dict[str, Any]) -> list[dict[str, Any]]:
    if "role" in row and "content" in row:
        return [row | {"id": None, "role": _ROLES.get(role := str(row["role"]).lower(), role)}]
    return [{"role": "user", "content": row["prompt"]}, {"role": "assistant", "content": row["response"]}]


def _read(record: Record) -> Run:
    fields = {name: value for row in record.value for name, value in row.items() if value is not None}
    run = read_chat(fields | {"messages": [message for row in record.value for message in _messages(row)]})
    run.gaps = [] if record.value[0].keys() >= {"role", "tool_calls"} else [NO_TOOLS]
    return run


IMPORTER = Importer("conversations in CSV", _recognises, _read, _fields, _conversations)
