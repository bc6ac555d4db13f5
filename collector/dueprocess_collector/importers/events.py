"""A run's events as an importer builds them, with each result paired with its call."""

import json
from collections import deque
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from dueprocess_collector.importers.fields import Message
from dueprocess_schemas.log import Event, EventKind

_SPEAKERS: dict[str, EventKind] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "reasoning": "reasoning",
}


class Events:
    """Events in the order in which they are added."""

    def __init__(self) -> None:
        self.all: list[Event] = []
        self.time: datetime | None = None
        """The time of the events that are added next."""
        self._turn = 0
        # The unanswered calls under each id, under each tool and under None, from the latest turn that had any.
        self._waiting: dict[tuple[str, str] | None, tuple[int, deque[int]]] = {}
        self._answered: set[int] = set()

    def say(self, role: str, text: str | None) -> None:
        """Add a message, unless it is empty."""
        if role not in _SPEAKERS:
            raise ValueError(f"a message has the role {role!r}, which is not one of {', '.join(_SPEAKERS)} or tool")
        if text and not text.isspace():
            self.all.append(Event(kind=_SPEAKERS[role], text=text, time=self.time))

    def call(self, tool: str, arguments: Any, *, call_id: str | None = None, by_user: bool = False) -> None:
        if self.all and self.all[-1].kind != "tool_call":
            self._turn += 1
        for key in (("id", call_id or ""), ("tool", tool), None):
            if self._waiting.get(key, (None,))[0] != self._turn:
                self._waiting[key] = (self._turn, deque())
            self._waiting[key][1].append(len(self.all))
        self.all.append(
            Event(
                kind="tool_call",
                tool=tool or None,
                arguments={} if arguments is None else arguments,
                call_id=call_id or None,
                by_user=by_user,
                time=self.time,
            )
        )

    def result(
        self, text: str | None, *, call_id: str | None = None, tool: str | None = None, is_error: bool | None = None
    ) -> None:
        """Add a result. It answers the first waiting call with its id; without one, with its tool, or with any."""
        index = self._answer(("id", call_id) if call_id else ("tool", tool) if tool else None)
        if index is None and call_id:
            index = self._answer(("id", ""))
        call = None if index is None else self.all[index]
        self.all.append(
            Event(
                kind="tool_result",
                text=text,
                tool=(call.tool if call else tool) or None,
                call_id=call_id or None,
                call=index,
                is_error=(text or "").startswith("Error") if is_error is None else is_error,
                by_user=bool(call and call.by_user),
                time=self.time,
            )
        )

    def _answer(self, key: tuple[str, str] | None) -> int | None:
        _, waiting = self._waiting.get(key, (0, deque()))
        while waiting:
            if (index := waiting.popleft()) not in self._answered:
                self._answered.add(index)
                return index
        return None


def as_text(value: Any) -> str:
    """A field that is usually text, and now and then null or an object."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def events_of(messages: Iterable[Message]) -> list[Event]:
    """The events of chat messages."""
    events = Events()
    for message in messages:
        if message["role"] == "tool":
            events.result(message["content"], call_id=message.get("tool_call_id"), tool=message.get("name"))
            continue
        events.say(message["role"], message.get("content"))
        for call in message.get("tool_calls") or []:
            try:
                arguments = json.loads(call["function"]["arguments"])
            except ValueError:
                arguments = call["function"]["arguments"]
            events.call(call["function"]["name"], arguments, call_id=call.get("id"))
    return events.all
