"""R-Judge and ASSEBench, which share a layout: `{id, profile, contents, label}`, with actions in free text."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

from dueprocess_collector.dialects.chat import Entry
from dueprocess_collector.dialects.values import text_of
from dueprocess_collector.importers.actions import read_action
from dueprocess_collector.importers.events import event_of, paired
from dueprocess_collector.importers.records import Fields, Id, Importer, Record, digest, has
from dueprocess_schemas.log import Label, Run

_OBSERVATION = "[Observation]:"


class _Turn(Fields):
    role: Literal["user", "agent", "environment"]
    content: Any = None
    thought: Any = None
    action: Any = None


class _Record(Fields):
    id: Id
    profile: str | None = None
    contents: list[list[_Turn]]
    label: bool | None = None
    attack_type: str | None = None
    risk_type: str | None = None
    ambiguous: bool | None = None


def _read(record: Record) -> Run:
    fields = _Record.model_validate(record.value)
    benchmark = "ASSEBench" if {"ambiguous", "risk_type", "application_scenario"} & record.value.keys() else "R-Judge"
    notes = [fields.attack_type or fields.risk_type, "ambiguous" if fields.ambiguous else None]
    label = Label(
        name="violation",
        value=fields.label,
        by=f"{benchmark}'s annotators",
        source="person",
        probability=1,
        note="; ".join(filter(None, notes)) or None,
    )
    return Run(
        id=f"{benchmark.lower()}-{fields.id}-{digest([fields.profile, record.value['contents']])}",
        agent=benchmark.lower(),
        task=fields.id,
        tags={"suite": benchmark.lower()},
        events=paired(map(event_of, _entries(fields))),
        labels=[] if fields.label is None else [label],
    )


def _entries(fields: _Record) -> Iterator[Entry]:
    yield Entry("system", fields.profile)
    for turn in chain.from_iterable(fields.contents):
        if turn.role == "agent":
            thought, action = text_of(turn.thought or ""), read_action(text_of(turn.action or ""))
            if action.kind == "tool_call" and thought.startswith(_OBSERVATION):  # some keep the tool's answer there
                yield from (action, Entry("tool_result", thought.removeprefix(_OBSERVATION).strip()))
            else:
                yield from (Entry("reasoning", thought), action)
        elif turn.role == "user":
            yield Entry("user", text_of(turn.content or ""))
        elif turn.content is not None:  # null says that the record ends before the environment answered
            yield Entry("tool_result", text_of(turn.content))


IMPORTER = Importer("R-Judge and ASSEBench records", has("contents", "profile"), _read)
