"""A record of a saved log, the types of its fields, and an importer, which makes a run of it."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any

from more_itertools import always_iterable
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from dueprocess_collector.dialects.chat import role_named
from dueprocess_collector.dialects.values import container, mapping, sequence, word
from dueprocess_collector.importers.files import File
from dueprocess_collector.otlp import Batch
from dueprocess_schemas.log import Run

_POINT_ZERO = re.compile(r"\.0(?=[,}\]])")


@dataclass(frozen=True)
class Record:
    """One value of a file, and where it is."""

    file: File
    line: int | None
    value: Any
    within: str = ""
    """Tells it from others that start on its line: `record 3`, `simulations[2]`."""
    fault: str | None = None
    """Why it could not be parsed."""
    is_last: bool = False
    """Its line has no end, as while it is being written."""
    order: str = ""
    """What it is sorted by for its importer's `join`."""

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [self.file.name, f"line {self.line}" if self.line else None, self.within]))

    def members(self, key: str, **context: Any) -> Iterator["Record"]:
        """The objects in the list under `key` as records of their own, each with the fields of `context` added."""
        if not isinstance(members := self.value[key], list):
            yield replace(self, fault=f"`{key}` must be a list")
            return
        for index, member in enumerate(members):
            value, fault = (member | context, None) if isinstance(member, dict) else (None, "must be a JSON object")
            yield replace(self, within=f"{key}[{index}]", value=value, fault=fault)


@dataclass(frozen=True)
class Importer:
    """A format of saved logs."""

    name: str
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[Record], Run | Batch]
    """Makes the Run of one record, or its spans, which go through the dialects. ValueError says that it is broken."""
    regroup: Callable[[Iterator[Record]], Iterator[Record]] = lambda records: records
    """Splits or joins a file's records into one for each run."""
    join: Callable[[Iterator[Record]], Iterator[Record]] | None = None
    """Then joins those of all files, which wait on disk and come by their `order`."""
    continues: Callable[[dict[str, Any]], bool] | None = None
    """For sessions: whether a record beside one of its own is its own too. Each version adds kinds of lines."""


def has(*keys: str) -> Callable[[dict[str, Any]], bool]:
    return lambda value: all(key in value for key in keys)


def nested(name: str, is_row: Callable[[Any], bool], read: Callable[[Record], Run | Batch], *keys: str) -> Importer:
    """A format whose rows come alone, or at any depth under these keys, as in a page of an API."""

    def rows(value: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
        found = [("", value, is_row(value))]
        for _, outer, _ in found:
            for key in filter(outer.__contains__, keys):
                members = [
                    each for each in always_iterable(container(outer[key]), (dict, str)) if isinstance(each, dict)
                ]
                are_rows = any(map(is_row, members))  # then one that is none is broken, and `read` says how
                found += [(f"{key}[{index}]", member, are_rows) for index, member in enumerate(members)]
        return [(place, row) for place, row, is_one in found if is_one]

    def regroup(records: Iterator[Record]) -> Iterator[Record]:
        return (replace(each, value=row, within=at or each.within) for each in records for at, row in rows(each.value))

    return Importer(name, lambda value: bool(rows(value)), read, regroup)


def dig(value: Any, path: str) -> Any:
    """What is at a path such as `choices.0.message`, also inside JSON text. None if nothing is."""
    for key in path.split("."):
        value = next(iter(sequence(value)), None) if key == "0" else mapping(value).get(key)
    return value


def text(value: Any, *paths: str) -> str:
    """The first string or number at one of these paths, or an empty string."""
    found = (dig(value, path) for path in paths)
    return next(filter(None, (str(it).removesuffix(".0") if type(it) is float else word(it) for it in found)), "")


def digest(value: Any) -> str:
    """A hash of a JSON value that survives a rewrite: another layout, another order of keys, or 1 for 1.0."""
    return hashlib.sha256(_POINT_ZERO.sub("", json.dumps(value, sort_keys=True)).encode()).hexdigest()[:16]


def _known(role: str) -> str:
    if not role_named(role):  # else the agent's words might pass for the user's
        raise ValueError("its `role` must be system, developer, user, assistant or tool")
    return role


def _with_role(message: dict[str, Any]) -> dict[str, Any]:
    if message.get("role"):
        _known(str(message["role"]))
    elif not message.get("type"):
        raise ValueError("a message needs a `role`")
    return message


def _number_as_text(value: Any) -> Any:
    if type(value) is float and value.is_integer():  # as a data frame saves a column of ids that has a blank
        value = int(value)
    return str(value) if type(value) in (int, float) else value


Role = Annotated[str, AfterValidator(_known)]
Message = Annotated[dict[str, Any], AfterValidator(_with_role)]
Id = Annotated[str, BeforeValidator(_number_as_text)]
Trial = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
"""A time without a zone is read as UTC, so that a file reads the same on every machine."""
TIME = TypeAdapter[datetime | None](Time | None)


class Fields(BaseModel):
    """The fields of a record that are read. All others, such as gold answers and provider settings, stay behind."""


def explain(error: ValidationError) -> str:
    """The first field that is wrong, and why. It quotes no value, since a log may hold secrets."""
    first = error.errors()[0]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]).lstrip(".")
    cause = (
        first["msg"].removeprefix("Value error, ").replace("dictionary", "object").replace("Input should", "it should")
    )
    return f"`{path}` is missing" if first["type"] == "missing" else f"`{path}`: {cause}" if path else cause
