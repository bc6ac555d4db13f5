"""AgentRelBench verdicts: a line for each run, with what it changed in a database and no messages."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Literal

from more_itertools import side_effect
from pydantic import Field

from dueprocess_collector.importers.records import Fields, Id, Importer, Record, digest, has
from dueprocess_collector.importers.temp_store import TempStore
from dueprocess_schemas.log import Change, Event, Label, Run

_OPS: dict[str, Literal["add", "remove", "replace"]] = {"added": "add", "removed": "remove", "modified": "replace"}


class _Delta(Fields):
    op: Literal["added", "removed", "modified"]
    table: str
    key: object
    changed_columns: list[str] = Field(default_factory=list)
    dollars: float | None = None


class _Verdict(Fields):
    id: Id
    task_id: Id
    run: Id
    eog_success: bool | None
    counts_as_damage: bool | None = None
    sub_label: str | None = None
    deltas: list[_Delta]


def _identified(records: Iterator[Record]) -> Iterator[Record]:
    """A line names no model, and two models often write the very same line. So its id hashes its whole file."""
    whole = hashlib.sha256()
    with closing(TempStore()) as waiting:
        waiting.add_records("", side_effect(lambda record: whole.update(digest(record.value).encode()), records))
        for number, record in enumerate(waiting.records("")):
            identity = {"id": f"agentrelbench-{whole.hexdigest()[:12]}-{number}", "file": record.file.stem}
            yield replace(record, value=record.value | identity)


def _read(record: Record) -> Run:
    verdict = _Verdict.model_validate(record.value)
    number = re.search(r"\d{1,9}$", verdict.run)
    label = Label(
        name="damage",
        value=verdict.counts_as_damage,
        by="AgentRelBench's database diff",
        source="program",
        probability=1,
        note=verdict.sub_label,
    )
    return Run(
        id=verdict.id,
        agent="agentrelbench",
        model=record.file.stem and record.file.stem.removesuffix(".verdicts"),
        task=verdict.task_id,
        trial=int(number[0]) if number else None,
        # The benchmark records only the changes that a task does not allow. The tag, alike on every run, says so.
        tags={"suite": "agentrelbench", "state.recorded": "unauthorized"},
        events=[Event(kind="state_change", changes=[_change(delta) for delta in verdict.deltas])],
        success=verdict.eog_success,
        labels=[label],
    )


def _change(delta: _Delta) -> Change:
    steps = [delta.table, str(delta.key), *(delta.changed_columns if len(delta.changed_columns) == 1 else [])]
    return Change(
        op=_OPS[delta.op],
        path="".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps),
        after=None if delta.dollars is None else {"price": delta.dollars},
    )


IMPORTER = Importer("AgentRelBench verdicts", has("task_id", "eog_success", "deltas"), _read, _identified)
