"""A run's steps as its events."""

from collections.abc import Callable
from typing import cast

import msgspec

from dueprocess_collector.assembly.clock import moment
from dueprocess_collector.assembly.executions import Executions
from dueprocess_collector.assembly.histories import Histories
from dueprocess_collector.assembly.steps import Step
from dueprocess_collector.assembly.timeline import Item, Timeline
from dueprocess_collector.dialects.chat import reads_as_error
from dueprocess_schemas.log import Event, EventKind


def events_of(steps: list[Step]) -> tuple[list[Event], set[Step]]:
    """The events in order, and the model calls whose output a later history shows."""
    timeline = Timeline()
    histories, executions = Histories(timeline, steps), Executions(timeline)

    def change(step: Step) -> None:
        timeline.items += [Item(part, step, step.seen.end) for part in step.seen.outputs]

    # At equal times, as on a coarse clock: what ends, then what is said, then model calls, then what tools begin.
    agenda: list[tuple[bool, int, int, int, Callable[[Step], None]]] = []
    for index, step in enumerate(steps):
        start, end, role = step.seen.start, max(step.seen.start, step.seen.end), step.seen.facts.role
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
    main = next((step.agent for step in steps if step.seen.facts.role == "model"), steps[0].agent)
    return [_event(item, position, main) for item in items], histories.recovered


def _event(item: Item, position: dict[Item, int], main: str) -> Event:
    part = item.part
    time = None if item.step.odd else moment(item.time)
    if part.kind == "tool_result":
        call = item.partner or item
        return Event(
            kind="tool_result",
            text=part.text,
            tool=call.part.tool or None,
            call_id=call.part.call_id or None,
            call=position.get(call) if item.partner else None,
            is_error=item.failed or reads_as_error(part.text),
            agent=_sub_agent(call.step, main),
            time=time,
        )
    agent = _sub_agent(item.step, main)
    if part.kind == "tool_call":
        call_id = part.call_id or None
        return Event(
            kind="tool_call", tool=part.tool, arguments=item.arguments, call_id=call_id, agent=agent, time=time
        )
    if part.kind == "state_change":
        return Event(kind="state_change", changes=msgspec.json.decode(part.text or "[]"), agent=agent, time=time)
    return Event(kind=cast(EventKind, part.kind), text=part.text, agent=agent, time=time)


def _sub_agent(step: Step, main: str) -> str | None:
    """The agent's name, unless it is the one that the run began with. A model inside a tool is named for the tool."""
    seen = step.seen
    if step.agent not in (main, "", seen.facts.declared_agent):
        return step.agent
    return step.within.inputs[0].tool if step.within and seen.facts.role == "model" else None
