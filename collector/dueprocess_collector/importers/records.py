"""From a file to its records, however the JSON in it is laid out: lines, an array, or pretty-printed objects."""

import hashlib
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from dueprocess_collector.importers.files import File
from dueprocess_collector.otlp import Batch
from dueprocess_schemas.log import Run

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # a data frame writes NaN for what is missing
_SPACE = re.compile(r"[\s\ufeff,]*")  # a byte-order mark is in mid-file where two files were joined
_POINT_ZERO = re.compile(r"\.0(?=[,}\]])")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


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

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [self.file.name, f"line {self.line}" if self.line else None, self.within]))

    def members(self, key: str, **context: Any) -> Iterator["Record"]:
        """The objects in the list under `key` as records of their own, each with the fields of `context` added."""
        members = self.value[key]
        if not isinstance(members, list):
            yield replace(self, fault=f"`{key}` must be a list")
            return
        for index, member in enumerate(members):
            record = replace(self, within=f"{key}[{index}]")
            if isinstance(member, dict):
                yield replace(record, value=member | context)
            else:
                yield replace(record, fault="must be a JSON object")


@dataclass(frozen=True)
class Importer:
    """A format of saved logs."""

    name: str
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[Record], Run | Batch]
    """Makes the Run of one record, or its OTLP request. A ValueError says that the record is broken."""
    regroup: Callable[[Iterator[Record]], Iterator[Record]] = lambda records: records
    """Splits or joins a file's records into one for each run."""


def has(*keys: str) -> Callable[[dict[str, Any]], bool]:
    return lambda value: all(key in value for key in keys)


def digest(value: Any) -> str:
    """A hash of a JSON value that survives a rewrite: another layout, another order of keys, or 1 for 1.0."""
    return hashlib.sha256(_POINT_ZERO.sub("", json.dumps(value, sort_keys=True)).encode()).hexdigest()[:16]


def json_records(file: File) -> Iterator[Record]:
    """Each top-level value, or each member of a top-level array. JSON Lines is read a line at a time."""
    with io.TextIOWrapper(file.stream, encoding="utf-8-sig", errors="surrogateescape") as text:
        lines = itertools.dropwhile(lambda numbered: numbered[1].isspace(), enumerate(text, 1))
        if not (opening := list(itertools.islice(lines, 1))):
            return
        if _spans_lines(opening[0][1]):
            opening += itertools.islice(lines, 1)
            if _is_document(*(line for _, line in opening)):
                yield from _scan(file, "".join(line for _, line in opening) + text.read(), opening[0][0])
                return
        for number, line in itertools.chain(opening, lines):
            yield from _scan(file, line, number)


def _spans_lines(line: str) -> bool:
    """Whether a line opens a value that it does not close."""
    try:
        _DECODER.raw_decode(line.strip())
    except json.JSONDecodeError as error:
        return error.pos >= len(line.strip())
    except (ValueError, RecursionError):
        pass
    return False


def _is_document(first: str, second: str = "") -> bool:
    """Whether an unclosed first line goes on in the second, and is not just a line of JSON Lines that was cut."""
    return first.lstrip().startswith("[") or not second.startswith("{")


def _scan(file: File, text: str, line: int) -> Iterator[Record]:
    """The values in a text that starts on `line`. After a broken one, go on at the next that is indented like it."""
    at = counted = members = 0
    in_array = False
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]  # it matches nothing, too
        if text[at] == ("]" if in_array else "["):
            in_array, members, at = not in_array, 0, at + 1
            continue
        line, counted, members = line + text.count("\n", counted, at), at, members + 1
        record = Record(file, line, None, f"record {members}" if in_array else "")
        try:
            value, end = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            end = _next_sibling(text, at)
            yield _broken(record, error, text, at, last=in_array and end == len(text))
            in_array &= end < len(text)
        else:
            if bad := None if text.isascii() else _NOT_UTF8.search(text, at, end):
                line_of_byte = line + text.count("\n", at, bad.start())
                yield replace(record, line=line_of_byte, fault="is not UTF-8 text. Save the file as UTF-8")
            elif isinstance(value, dict) or in_array:
                yield replace(record, value=value)
            else:
                end = _next_sibling(text, at)
                yield replace(record, fault="must be a JSON object")
        at = end
    if in_array:
        last_line = line + text.rstrip().count("\n", counted)
        yield Record(file, last_line, None, fault="the array has no closing `]`, so the file may have been cut short")


def _next_sibling(text: str, at: int) -> int:
    indent = text[text.rfind("\n", 0, at) + 1 : at].replace("[", " ")
    found = text.find(f"\n{indent}{{", at) if not indent.strip() else -1
    return len(text) if found < 0 else found


def _broken(record: Record, error: Exception, text: str, at: int, *, last: bool) -> Record:
    rest = ", and no record after it in the array could be found" if last else ""
    if not isinstance(error, json.JSONDecodeError):
        return replace(record, fault=f"is nested too deeply or holds too long a number{rest}")
    if _NOT_UTF8.match(text, at) or "\0" in text[at : at + 2]:
        return replace(record, fault="is not UTF-8 text. Save the file as UTF-8")
    if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
        return replace(record, fault="is not valid JSON: it is cut short. Complete it or remove it")
    cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    line = (record.line or 1) + text.count("\n", at, error.pos)
    return replace(record, line=line, fault=f"is not valid JSON ({cause}){rest}. Mend it or remove it")
