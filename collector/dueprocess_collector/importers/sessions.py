"""A coding agent's session, which may lie in many lines and files: its parts, and the run that they add up to."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import msgspec
from more_itertools import map_reduce

from dueprocess_collector.dialects.chat import Entry
from dueprocess_collector.dialects.span import usage
from dueprocess_collector.importers.events import event_of, missing_content, paired
from dueprocess_collector.importers.records import TIME, Importer, Record, digest
from dueprocess_schemas.log import Evidence, Gap, Run

_HARNESS = re.compile(
    r"""^[ ]*<(system-reminder|local-command-\w+|bash-\w+|task-notification|teammate-message|ide_\w+|skill|turn_aborted
    |(?:environment|session|hook)_context|user_(?:instructions|shell_command|action)|subagent_notification
    |state_snapshot|user-prompt-submit-hook)\b.*?(?:</\1>|\Z) | ^\#\ AGENTS\.md\ instructions.*?(?:</INSTRUCTIONS>|\Z)
    | ^\[Request\ interrupted[^\n]* | ^---\ Content\ from\ referenced.* | \A(?:Stop\ hook\ |System:\ Please).*""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
"""What agents' harnesses write in the user's name."""
_DELEGATING = ("Task", "Agent", "spawn_agent", "delegate_to_agent", "codebase_investigator")
_ALL: list[Evidence] = ["system", "user", "assistant", "tool_arguments", "tool_results"]
_GAPS = {
    "line": Gap(kind="unreadable", reason="A line of the session is broken, or not yet written in full.", lacks=_ALL),
    "file": Gap(kind="missing_history", reason="A sub-agent's file, or an earlier one, was not given.", lacks=_ALL),
    "prompt": Gap(kind="no_system_prompt", reason="This agent does not save its system prompt, which sets rules."),
    "script": Gap(kind="no_content", reason="A script made calls that are not recorded.", lacks=["tool_arguments"]),
}


class Part(msgspec.Struct):
    """What one record adds to a session. It replaces an earlier part with its key, unless that is another agent's."""

    session: str
    key: str
    entries: list[Entry] = []
    time: Any = None
    facts: dict[str, Any] = {}
    """Fields of the run, and its `repo`. The first value of each stands."""
    usage: dict[str, Any] = {}
    """Usage objects, by a name for what they count. The last under each name stands."""
    agent: str = ""
    awaits: str = ""
    """A sub-agent that it started."""
    gap: str = ""
    order: str = ""
    by_user: bool = False


def run_of(parts: list[Part]) -> Run:
    facts: dict[str, Any] = {"id": f"session-{digest([part.key for part in parts])}"}
    for part in sorted(parts, key=lambda part: bool(part.agent))[::-1]:
        facts |= {name: value for name, value in part.facts.items() if value not in (None, "")}
    run = Run.model_validate(facts | {"tags": {"repo": facts["repo"]} if "repo" in facts else {}})
    run.events = paired(
        event_of(entry, time=TIME.validate_python(part.time or None), agent=part.agent or None, by_user=part.by_user)
        for part in parts
        for entry in _attributed(part)
    )
    times = [event.time for event in run.events if event.time]
    run.started_at, run.ended_at = min(times, default=None), max(times, default=None)
    if counts := [usage(each) for each in {k: n for part in parts for k, n in part.usage.items() if n}.values()]:
        run.input_tokens, run.output_tokens = (sum(filter(None, side)) for side in zip(*counts, strict=True))
    results, agents = [e for e in run.events if e.kind == "tool_result"], {part.agent for part in parts} | {""}
    is_whole = all(part.awaits in agents for part in parts) and any(event.kind == "user" for event in run.events)
    is_whole &= all(e.call is not None and (e.tool not in _DELEGATING or e.is_error or agents != {""}) for e in results)
    gaps = {part.gap for part in parts} | {"" if is_whole else "file"}
    run.gaps = [gap for name, gap in _GAPS.items() if name in gaps] + missing_content(run.events)
    return run


def _attributed(part: Part) -> Iterator[Entry]:
    """Only the user can consent, so a harness's words and a sub-agent's brief become the system's."""
    for entry in part.entries:
        if entry.kind == "user":
            yield from (Entry("system", found[0]) for found in _HARNESS.finditer(entry.text or ""))
            entry = Entry("system" if part.agent else "user", _HARNESS.sub("", entry.text or "").strip())
        yield entry


def _is_activity(entry: Entry, part: Part) -> bool:
    """Many a session holds only a command such as `/exit`, or a sub-agent that was warmed up."""
    is_request = entry.kind == "user" and entry.text and not entry.text.startswith("/")
    return bool(is_request) or entry.kind == "tool_call" or (entry.kind == "assistant" and not part.agent)


def _sessions(records: Iterator[Record]) -> Iterator[Record]:
    """Each agent's parts keep their order, and agents are merged by time. A rewound branch stays: its calls ran."""
    for _, group in groupby(records, lambda record: record.order):
        own, latest = list(group), dict[str, Part]()
        for part in sorted((msgspec.convert(each.value, Part) for each in own), key=lambda p: (bool(p.agent), p.order)):
            if latest.setdefault(part.key, part).agent == part.agent:
                latest[part.key] = part
        streams = map_reduce(latest.values(), lambda part: part.agent).values()
        parts = list(heapq.merge(*streams, key=lambda part: str(part.time or "")))
        if any(_is_activity(entry, part) for part in parts for entry in _attributed(part)):
            yield replace(own[0], line=None, within="", value=msgspec.to_builtins(parts))


def sessions(
    name: str,
    starts: Callable[[Any], bool],
    continues: Callable[[Any], bool],
    read: Callable[[Record, Any], Iterable[Part]],
) -> Importer:
    """A format of sessions. `read` also gets a dict, in which to carry state from one record of a file to the next."""

    def split(records: Iterator[Record]) -> Iterator[Record]:
        state, part = dict[str, Any](), Part("", "")
        for record in records:
            lost = Part(part.session, "gap", agent=part.agent, gap="line")
            for part in [lost] if record.fault else read(record, state):
                yield replace(record, value=msgspec.to_builtins(part), order=part.session, fault=None)

    return Importer(
        name, starts, lambda each: run_of(msgspec.convert(each.value, list[Part])), split, _sessions, continues
    )
