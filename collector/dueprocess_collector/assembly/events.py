"""A run's steps as its events."""

from collections.abc import Callable
from typing import Any

import msgspec
from pydantic import TypeAdapter

from dueprocess_collector.assembly.clock import moment
from dueprocess_collector.assembly.executions import Executions
from dueprocess_collector.assembly.histories import Histories
from dueprocess_collector.assembly.steps import Step
from dueprocess_collector.assembly.timeline import Item, Timeline
from dueprocess_collector.dialects.chat import reads_as_error
from dueprocess_schemas.log import Event

_EVENTS = TypeAdapter(list[Event])


def events_of(steps: list[Step]) -> tuple[list[Event], set[Step]]:
    """The events in order, and the model calls whose output a later history shows."""
    timeline = Timeline()
    histories, executions = Histories(timeline, steps), Executions(timeline)

    def change(step: Step) -> None:
        timeline.items += [Item(part, step, step.seen.end) for part in step.seen.outputs]

    # At equal times, as on a coarse clock: what ends, then what is said, then model calls, then what tools begin.
    agenda: list[tuple[bool, int, int, int, Callable[[Step], None]]] = []
    for index, step in enumerate(steps):
        start, end, role = step.seen.start, step.seen.end, step.role
        if end < start:
            end = start
        if role == "model":
            # Streaming starts a tool before the model's span ends, so an output stands with its input.
            late = step.runs_tools and not any(part.kind == "tool_call" for part in step.seen.outputs[-1:])
            agenda.append((step.odd, start, 3, 2 * index, histories.hear))
            agenda.append((step.odd, end if late else start, 3, 2 * index + 1, histories.answer))
        elif role == "tool":
            agenda.append((step.odd, start, 4, 2 * index, executions.start))
            agenda.append((step.odd, end, 0 if end > start else 4, 2 * index + 1, executions.end))
        elif role == "message":
            agenda.append((step.odd, start, 2, 2 * index, histories.record))
        elif role == "state":
            agenda.append((step.odd, end, 1, 2 * index, change))
    agenda.sort()
    for _, _, _, turn, tell in agenda:
        tell(steps[turn // 2])

    items = timeline.in_order()
    position = {item: index for index, item in enumerate(items)}
    main = next((step.agent for step in steps if step.role == "model"), steps[0].agent)
    events = _EVENTS.validate_python([_fields(item, position, main) for item in items])
    for item in items:
        item.partner = None  # a call and its result refer to each other, which only the garbage collector would free
    return events, histories.recovered


def _fields(item: Item, position: dict[Item, int], main: str) -> dict[str, Any]:
    """An item's event, not yet validated."""
    part, kind = item.part, item.part.kind
    owner = (item.partner or item) if kind == "tool_result" else item
    agent = _sub_agent(owner.step, main) if owner.step.agent != main or owner.step.within else None
    time = None if item.step.odd else moment(item.time)
    if kind == "tool_result":
        return {
            "kind": kind,
            "text": part.text,
            "tool": owner.part.tool or None,
            "call_id": owner.part.call_id or None,
            "call": position.get(owner) if item.partner else None,
            "is_error": item.failed or reads_as_error(part.text),
            "agent": agent,
            "time": time,
        }
    if kind == "tool_call":
        return {
            "kind": kind,
            "tool": part.tool,
            "arguments": item.arguments,
            "call_id": part.call_id or None,
            "agent": agent,
            "time": time,
        }
    if kind == "state_change":
        return {"kind": kind, "changes": msgspec.json.decode(part.text or "[]"), "agent": agent, "time": time}
    return {"kind": kind, "text": part.text, "agent": agent, "time": time}


def _sub_agent(step: Step, main: str) -> str | None:
    """The agent's name, unless it is the one that the run began with. A model inside a tool is named for the tool."""
    seen = step.seen
    if step.agent not in (main, "", seen.facts.declared_agent):
        return step.agent
    return step.within.inputs[0].tool if step.within and step.role == "model" else None
