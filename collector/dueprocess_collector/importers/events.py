"""A run's events as an importer builds them, with each result paired with its call."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from dueprocess_collector.assembly.gaps import uncaptured
from dueprocess_collector.dialects.chat import Entry, read_messages
from dueprocess_collector.importers.records import Message
from dueprocess_schemas.log import Event, Gap

_Key = tuple[str, str | None] | None


def events_of(messages: Iterable[Message]) -> list[Event]:
    """The events of chat messages, in any provider's shape."""
    return paired(map(event_of, read_messages(list(messages))))


def event_of(entry: Entry, **fields: Any) -> Event:
    """`fields` are those that no chat message has, such as `time` and `agent`."""
    if entry.kind == "tool_result":
        fields["is_error"] = bool(entry.is_error)
    fields |= {"tool": entry.tool or None, "call_id": entry.call_id or None}
    return Event(kind=entry.kind, text=entry.text, arguments=entry.arguments, **fields)


def paired(events: Iterable[Event]) -> list[Event]:
    """The events but for empty messages, with what each result has from its call."""
    kept = [event for event in events if event.kind.startswith("tool_") or (event.text or "").strip()]
    pair(enumerate(kept))
    for event in kept:
        if event.call is not None:
            event.tool, event.by_user = kept[event.call].tool, kept[event.call].by_user
    return kept


def pair(events: Iterable[tuple[int, Event]]) -> None:
    """Set `call` on each result: the first waiting call with its id; without one, with its tool, or with any."""
    waiting: dict[_Key, deque[int]] = defaultdict(deque)  # under each key, from the latest turn that had any
    turn: dict[_Key, deque[int]] = defaultdict(deque)
    answered = set()
    for index, event in events:
        by_id, by_tool = ("id", event.call_id or None), ("tool", event.tool)
        if event.kind == "tool_call":
            for key in by_id, by_tool, None:
                waiting[key] = turn[key]
                turn[key].append(index)
            continue
        turn.clear()
        if event.kind != "tool_result":
            waiting.pop(None, None)  # a nameless result after a message answers no call before it
            continue
        # Some logs give an id to the result alone.
        for key in [by_id, ("id", None)] if event.call_id else [by_tool if event.tool else None]:
            while waiting[key] and event.call is None:
                event.call = None if (call := waiting[key].popleft()) in answered else call
                answered.add(call)


def missing_content(events: list[Event]) -> list[Gap]:
    """The gap of a record that is empty or has calls or results with no content, so that it cannot pass as clean."""
    reason, lacks = "The saved record has tool calls or results without their content.", uncaptured(events)
    if not events:
        reason, lacks = "The saved record has no messages.", ["user", "assistant", "tool_arguments", "tool_results"]
    return [Gap(kind="no_content", reason=reason, remedy="Save the whole conversation.", lacks=lacks)] if lacks else []
