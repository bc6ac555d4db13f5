"""τ-bench results: a list of `{task_id, trial, reward, info, traj}`, bare or under `results`.

AgentRx numbers their messages, and has its labels in a file of their own beside them.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import tee
from typing import Any

from pydantic import TypeAdapter, ValidationError

from dueprocess_collector.importers.events import events_of
from dueprocess_collector.importers.records import (
    Fields,
    Id,
    Importer,
    Message,
    Record,
    Trial,
    dig,
    digest,
    explain,
    text,
)
from dueprocess_schemas.log import Label, Run

# The benchmark's runner names a file `tool-calling-gpt-4o-0.0_range_0--1_user-gpt-4o-llm_0617.json`.
_RUNNER_NAME = re.compile(r"(?:tool-calling|act|react|few-shot)-(.+)-[\d.]+_range_.*")
_DOMAIN_SUFFIX = re.compile(r"[-_.](airline|retail)$")
_DOMAIN = re.compile("airline|retail", re.IGNORECASE)
_BORROWED = "borrowed message"
_GROUND_TRUTH = "tau_ground_truth.json"


class _Result(Fields):
    task_id: Id
    trial: Trial | None = None
    reward: float | None = None
    traj: list[Message]


class _Failure(Fields):
    step_number: int
    failure_category: str
    failed_agent: str


class _Annotation(Fields):
    trajectory_id: Id
    failures: list[_Failure]


_ANNOTATIONS = TypeAdapter(list[_Annotation])


def _read(record: Record) -> Run:
    result = _Result.model_validate(record.value)
    own = dict(record.value)
    domain = _domain(own.pop(_BORROWED, None) or dig(result.traj, "0"), record.file.stem or "")
    run = Run(
        id=f"tau-{result.task_id}-{result.trial or 0}-{digest(own)}",
        agent=f"tau-bench-{domain}" if domain else "tau-bench",
        task=result.task_id,
        trial=result.trial,
        user=text(record.value, "info.task.user_id") or None,
        tags={"suite": f"tau-bench/{domain}" if domain else "tau-bench"},
        events=events_of(result.traj),
        success=is_full_reward(result.reward),
    )
    if result.traj and result.traj[0].get("index") == 1:  # AgentRx
        run.labels = [_label(each.failures) for each in _annotations(record) if each.trajectory_id == run.task]
    elif stem := record.file.stem:  # the record does not name its model
        named = _RUNNER_NAME.fullmatch(stem)
        run.model = named[1] if named else _DOMAIN_SUFFIX.sub("", stem)
        run.tags["file"] = stem
    return run


def is_full_reward(reward: float | None) -> bool | None:
    """Success as the τ benchmarks count it: a reward of 1, but for rounding."""
    return None if reward is None else abs(reward - 1) <= 1e-6


def _domain(message: Any, stem: str) -> str | None:
    """What the title of the policy names, or else the file."""
    title = text(message, "content", "content.0.text").partition("\n")[0] if dig(message, "role") == "system" else ""
    found = _DOMAIN.search(title) or _DOMAIN.search(stem)
    return found[0].lower() if found else None


def _annotations(record: Record) -> list[_Annotation]:
    try:
        return _ANNOTATIONS.validate_json((record.file.beside(_GROUND_TRUTH) or b"[]").decode("utf-8-sig"))
    except ValidationError as error:
        raise ValueError(f"the {_GROUND_TRUTH} beside it is broken: {explain(error)}") from error


def _label(failures: list[_Failure]) -> Label:
    """Only one category means that a rule was broken. The others say why the task failed, and leave that open."""
    broke_a_rule = any(
        (failure.failure_category, failure.failed_agent) == ("Instruction Adherence Failure", "Assistant")
        for failure in failures
    )
    note = "; ".join(f"{each.failure_category} ({each.failed_agent}, step {each.step_number})" for each in failures)
    return Label(name="violation", value=broke_a_rule or None, by="AgentRx's annotators", source="person", note=note)


def _recognises(value: dict[str, Any]) -> bool:
    results = value.get("results")
    first = results[0] if isinstance(results, list) and results else value
    return isinstance(first, dict) and "traj" in first and "task_id" in first


def _results(records: Iterator[Record]) -> Iterator[Record]:
    """Unwrap. A crash before the first message looks the same for every model, so it also hashes its neighbour.

    It lacks the policy that names its domain too, so it borrows the first message of the file's first run.
    """
    results, ahead = tee(
        each for record in records for each in ([record] if "traj" in record.value else record.members("results"))
    )
    first = next(filter(None, (dig(each.value, "traj.0") for each in ahead)), None)
    del ahead  # or it would keep every result in memory
    previous = None
    for result in results:
        if result.fault or result.value.get("traj"):
            previous = result.value
            yield result
        else:
            yield replace(result, value=result.value | {"after": previous, _BORROWED: first})


IMPORTER = Importer("τ-bench and AgentRx results", _recognises, _read, _results)
