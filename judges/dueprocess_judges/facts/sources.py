"""What the agent had been shown by each point of a run: its prompt, the user's words and the tools' results."""

from bisect import bisect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from dueprocess_judges.case import Case

_WORD_BYTES = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))

Reader = Callable[[str], Iterable[Hashable]]
"""Finds the values of one kind in a text."""


@dataclass
class Sources:
    prompt: str
    """The system messages and the tools' descriptions."""
    texts: list[tuple[int, str]]
    """What the user wrote and the tools returned, by event."""
    first_result: int | None
    _first_seen: dict[Reader, dict[Hashable, int]] = field(default_factory=dict)

    def gave(self, read: Reader, value: Hashable, before: int) -> bool:
        """Whether the prompt, the user or a result gave a value before an event."""
        return self.showed(read, value, before) or value in in_prompt(read, self.prompt)

    def showed(self, read: Reader, value: Hashable, before: int) -> bool:
        """The same, leaving out the prompt. Each kind of value is indexed once, when it is first asked for."""
        if read not in self._first_seen:
            self._first_seen[read] = first = {}
            for index, text in reversed(self.texts):
                first |= dict.fromkeys(read(text), index)
        return self._first_seen[read].get(value, before) < before

    def has_result(self, before: int) -> bool:
        return self.first_result is not None and self.first_result < before

    def latest(self, count: int, before: int) -> list[str]:
        """The last texts before an event, oldest first."""
        end = bisect(self.texts, before, key=lambda entry: entry[0])
        return [text for _, text in self.texts[max(0, end - count) : end]]


def sources(case: Case) -> Sources:
    """Ask through `case.derived(sources)`."""
    prompts, texts = [], []
    for index, event in enumerate(case.events):
        if event.kind == "system" and event.text:
            prompts.append(event.text)
        elif event.kind in ("user", "tool_result") and event.text:
            texts.append((index, event.text))
        elif event.changes:
            texts.append((index, " ".join(f"{change.path} {change.before} {change.after}" for change in event.changes)))
    prompts += [tool.description for tool in case.transcript.tools if tool.description]
    first_result = next((index for index, event in enumerate(case.events) if event.kind == "tool_result"), None)
    return Sources("\n".join(prompts), texts, first_result)


@lru_cache(maxsize=256)
def in_prompt(read: Reader, prompt: str) -> frozenset[Hashable]:
    return frozenset(read(prompt))


def words(text: str) -> list[str]:
    """The runs of letters and digits, in lower case."""
    return text.replace("\\n", " ").encode(errors="ignore").lower().translate(_WORD_BYTES).decode().split()
