"""What a draft is made from, and what a model is shown of it: the tools, the prose, and a sample of runs."""

import hashlib
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dueprocess_judges.calls.call import Call
from dueprocess_judges.case import Case
from dueprocess_judges.gate import as_text
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run, Tool

MOST_RUNS = 1000
_MOST_SHAPES = 6
_LONGEST_VALUE = 1500


@dataclass
class ToolUse:
    definition: Tool | None = None
    effects: Counter[str] = field(default_factory=Counter)
    arguments: Counter[str] = field(default_factory=Counter)
    fields: Counter[str] = field(default_factory=Counter)
    samples: dict[str, Call] = field(default_factory=dict)
    """A call for each of the first shapes of result."""
    by_user: bool = False

    @property
    def effect(self) -> str:
        """The gravest that its calls had."""
        return next((effect for effect in ("irreversible", "write", "read") if self.effects[effect]), "write")

    def add(self, call: Call) -> None:
        self.effects[call.effect or "write"] += 1
        self.arguments.update(list(call.arguments) if isinstance(call.arguments, dict) else ())
        self.fields.update(list(call.result) if call.ok and isinstance(call.result, dict) else ())
        if len(self.samples) < _MOST_SHAPES and call.result_text is not None:
            self.samples.setdefault(f"{call.outcome} {_shape(call.result)}", call)


class Survey:
    """It reads every run, and keeps a sample that depends on their ids alone."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self.tools: defaultdict[str, ToolUse] = defaultdict(ToolUse)
        self.runs = heapq.nsmallest(MOST_RUNS, self._noted(runs), key=_hash)

    def _noted(self, runs: Iterable[Run]) -> Iterator[Run]:
        for run in runs:
            case = Case(run.transcript())
            for tool in run.tools:
                self.tools[tool.name].definition = tool
            for call in (*case.calls, *case.users_calls):
                self.tools[call.tool].add(call)
                self.tools[call.tool].by_user = run.events[call.index].by_user
            yield run

    def paragraphs(self) -> Counter[str]:
        """Those of the sample's system prompts, in the order met, each with the number of runs that have it."""
        prompts = ("\n\n".join(each.text or "" for each in run.events if each.kind == "system") for run in self.runs)
        split = (map(str.strip, re.split(r"\n\s*\n", prompt)) for prompt in prompts)
        return Counter(text for paragraphs in split for text in dict.fromkeys(paragraphs) if text)


def _hash(run: Run) -> bytes:
    return hashlib.sha256(run.id.encode(errors="replace")).digest()


def _shape(value: Any, depth: int = 2) -> str:
    if isinstance(value, dict | list) and depth:
        items = value.values() if isinstance(value, dict) else value[:3]
        return f"{type(value).__name__} {sorted({_shape(item, depth - 1) for item in items})}"
    return repr(value) if isinstance(value, bool) else type(value).__name__


def opening(survey: Survey, document: str | None, window: int) -> list[dict[str, str]]:
    """The first messages. Without a document the prose is the system prompts, with each paragraph once."""
    total, tools = len(survey.runs), sorted(survey.tools.items())
    counted = survey.paragraphs().items()
    prose = document or "\n\n".join(text if n == total else f"({n} of {total} runs)\n{text}" for text, n in counted)
    if not prose.strip():
        raise InputError("these logs hold no system prompt; give the written policy with --from")
    has_times = any(event.time for run in survey.runs for event in run.events)
    for samples in (6, 3, 1):
        shown = "\n".join(line for name, use in tools for line in _tool(name, use, samples))
        text = f"# The prose\n\n{prose}\n\n# The tools\n{shown}\n\nThe logs have {'' if has_times else 'no '}times."
        if len(text) <= window:
            instructions = Path(__file__).with_name("instructions.md").read_text(encoding="utf-8")
            return [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    raise InputError(
        f"the prose and the tools take {len(text):,} characters, and --rubric-window is {window:,}; raise it, "
        "draft from one agent's logs, or give a shorter document with --from"
    )


def shown_call(call: Call, most: int = _LONGEST_VALUE) -> str:
    """With its result as a rule would read it."""
    arguments, result = (as_text(each) for each in (call.arguments, call.result))
    cut = (text if len(text) <= most else f"{text[:most]}… (cut)" for text in (arguments, result))
    return "{} {} -> {}".format(call.tool, *cut) + ("" if call.ok else f" ({call.outcome})")


def _tool(name: str, use: ToolUse, samples: int) -> Iterator[str]:
    yield f"\n## {name}: {use.effects.total()} calls{', made by the user' if use.by_user else ''}"
    if use.definition:
        yield as_text(use.definition.model_dump(exclude={"name"}, exclude_none=True))
    yield from map(shown_call, list(use.samples.values())[:samples])
