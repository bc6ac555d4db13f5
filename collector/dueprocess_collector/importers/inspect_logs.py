"""Inspect logs: a `.json` with its samples inside, or an `.eval`, which is a zip with a file for each sample."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import Any

from pydantic import AliasPath, Field

from dueprocess_collector.dialects.values import mapping
from dueprocess_collector.importers.chats import tools_of
from dueprocess_collector.importers.events import events_of
from dueprocess_collector.importers.files import File
from dueprocess_collector.importers.records import Fields, Id, Importer, Message, Record, Time, Trial, digest
from dueprocess_schemas.json_values import map_values
from dueprocess_schemas.log import Run

_GRADES = {"c": True, "yes": True, "true": True, "i": False, "p": False, "n": False, "no": False, "false": False}


class _Eval(Fields):
    task: str = "inspect"
    task_id: str | None = None
    model: str | None = None


class _Usage(Fields):
    output_tokens: int = 0
    total_tokens: int = 0


class _ModelCall(Fields):
    tools: Any = None
    usage: _Usage | None = Field(None, validation_alias=AliasPath("output", "usage"))


class _Sample(Fields):
    eval: _Eval
    id: Id
    epoch: Trial
    messages: list[Message]
    events: list[dict[str, Any]] = Field(default_factory=list)
    scores: dict[str, dict[str, Any]] | None = None
    attachments: dict[str, str] = Field(default_factory=dict)
    started_at: Time | None = None
    completed_at: Time | None = None


def is_eval_index(file: File) -> bool:
    """Whether it is one of the indexes that an `.eval` has beside its samples."""
    return "_journal" in file.path.parts or file.beside("_journal/start.json") is not None


def _is_sample(value: dict[str, Any]) -> bool:
    return value.keys() >= {"id", "epoch", "messages", "input", "target"}


def _recognises(value: dict[str, Any]) -> bool:
    return _is_sample(value) or ("plan" in value and "task" in mapping(value.get("eval")))


def _samples(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        if _is_sample(record.value):
            # A log that was interrupted has no header yet.
            header = record.file.beside("../header.json") or record.file.beside("../_journal/start.json")
            yield replace(record, value=record.value | {"eval": _eval_of(header or b"")})
        elif record.value.get("samples"):
            yield from record.members("samples", eval=record.value["eval"])


@lru_cache(maxsize=1)
def _eval_of(header: bytes) -> Any:
    return mapping(header.decode("utf-8-sig", "replace")).get("eval", {})


def _read(record: Record) -> Run:
    sample = _Sample.model_validate(record.value)
    # What comes after the solver is the grader's.
    solving = takewhile(lambda event: event.get("type") not in ("scorer", "scorers"), sample.events)
    calls = [_ModelCall.model_validate(event) for event in solving if event.get("event") == "model"]
    usage = [call.usage for call in calls if call.usage]
    events = events_of(map(_with_error_shown, _resolved(sample.messages, sample.attachments)))
    identity = [sample.eval.task_id, sample.id, sample.epoch, [event.text for event in events]]
    return Run(
        id=f"inspect-{digest(identity)}",
        agent=sample.eval.task,
        model=sample.eval.model,
        task=sample.id,
        trial=sample.epoch,
        tags={"suite": f"inspect/{sample.eval.task}"},
        tools=tools_of(_resolved(calls[0].tools, sample.attachments)) if calls else [],
        events=events,
        started_at=sample.started_at,
        ended_at=sample.completed_at,
        input_tokens=sum(max(each.total_tokens - each.output_tokens, 0) for each in usage) if usage else None,
        output_tokens=sum(each.output_tokens for each in usage) if usage else None,
        success=_success(next(iter(sample.scores.values())).get("value")) if sample.scores else None,
    )


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    """The value with each reference to an attachment replaced by its text."""
    texts = {f"attachment://{name}": text for name, text in attachments.items()}
    return map_values(value, lambda each: texts.get(each, each))


def _with_error_shown(message: dict[str, Any]) -> dict[str, Any]:
    """The model is shown a tool's error in place of its output."""
    error = mapping(message.get("error")).get("message")
    return message | {"content": error} if error else message


def _success(score: Any) -> bool | None:
    """Full marks. A score on another scale than 0 to 1 says nothing of success."""
    if isinstance(score, int | float):
        return score == 1 if 0 <= score <= 1 else None
    return _GRADES.get(str(score).lower())


IMPORTER = Importer("Inspect logs", _recognises, _read, _samples)
