"""What the agent had been shown by each point of a run: its prompt, the user's words and the tools' results."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import TypeVar, cast

from dueprocess_judges.calls.call import Call
from dueprocess_judges.case import Case

T = TypeVar("T", bound=Hashable)

_LATEST = 40
"""How many texts, or calls, count as recent."""
_LONGEST = 50_000
_ESCAPE = re.compile(r"\\\\{0,3}(?:u(?!00[0-7]|[dD][89a-fA-F])([0-9a-fA-F]{4})|x(a0))")
"""Of what is not ASCII: `json.dumps` writes €250 as `\\u20ac250`."""


class Sources:
    """Ask through `case.derived(Sources)`."""

    def __init__(self, case: Case) -> None:
        self._calls, self._tick = case.calls, case.tick
        self._call_indexes = [call.index for call in case.calls]
        self._first_seen: dict[object, dict[Hashable, int]] = defaultdict(dict)
        self._read = defaultdict[object, int](int)
        self._recent = (-1, "")
        shown = {index: text for kind in ("user", "tool_result") for index, text in case.texts[kind].items() if text}
        for index in case.changed:
            if (event := case.events[index]).kind != "system":
                shown[index] = event.text or " ".join(str(tuple(change)) for change in event.changes or ())
        self._indexes = sorted(shown)
        texts = map(shown.__getitem__, self._indexes)
        self._texts = [_ESCAPE.sub(lambda at: chr(int(at[1] or at[2], 16)), it) if "\\" in it else it for it in texts]
        descriptions = [tool.description or "" for tool in case.transcript.tools]
        self.prompt = "\n".join([*case.texts["system"].values(), *descriptions])
        """The system messages and the tools' descriptions."""

    def gave(self, read: Callable[[str], Iterable[T]], value: T, before: int) -> bool:
        """Whether the prompt, the user or a result gave a value before an event. `read` finds values of its kind."""
        return value in self.in_prompt(read) or self.showed(read, value, before)

    def showed(self, read: Callable[[str], Iterable[T]], value: T, before: int) -> bool:
        """The same, leaving out the prompt. Each text is read once for each kind of value, when it is first needed."""
        first = self._first_seen[read]
        while value not in first and self._read[read] < bisect(self._indexes, before - 1):
            self._tick()
            for each in read(self._texts[at := self._read[read]]):
                first.setdefault(each, self._indexes[at])
            self._read[read] += 1
        return first.get(value, before) < before

    def in_prompt(self, read: Callable[[str], Iterable[T]]) -> frozenset[T]:
        return cast(frozenset[T], _read_once(read, self.prompt))

    def recent(self, before: int) -> str:
        """The end of what had been shown before an event. Most of what an agent quotes is found here at once."""
        end = bisect(self._indexes, before)
        if self._recent[0] != end:
            texts = [text[-_LONGEST:] for text in self._texts[max(0, end - _LATEST) : end]]
            self._recent = end, "\n".join(texts)[-_LONGEST:]
        return self._recent[1]

    def recent_calls(self, before: int, count: int = _LATEST) -> list[Call]:
        end = bisect(self._call_indexes, before - 1)
        return self._calls[max(0, end - count) : end]


@lru_cache(maxsize=256)
def _read_once(read: Callable[[str], Iterable[Hashable]], prompt: str) -> frozenset[Hashable]:
    return frozenset(read(prompt))
