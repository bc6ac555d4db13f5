"""The events of a run while it is being assembled. One event may be told by a model's output, a span and a history."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from dueprocess_collector.assembly.steps import Step
from dueprocess_schemas.observation import Part


@dataclass(slots=True, eq=False)
class Item:
    """One event, and who has told of it so far."""

    part: Part
    step: Step
    """The first to tell of it."""
    time: int
    arguments: Any = None
    failed: bool = False
    partner: "Item | None" = None
    """A call's result, or a result's call."""
    ahead: "list[Item] | None" = None
    """Events that a history later showed to have come just before it."""
    withdrawn: bool = False

    produced: bool = False
    """A model call had it as its output."""
    recorded: bool = False
    """It has a span of its own."""
    echoed: bool = False
    """It has been in a model call's input."""
    answered: bool = False
    """A call whose result has been in a model call's input."""


class Waiting:
    """Items that one kind of witness has yet to tell of, under every key that the witness might know them by."""

    def __init__(self, told: str) -> None:
        self._told = told
        self._batches: defaultdict[Hashable, list[tuple[Step, list[Item]]]] = defaultdict(list)

    def add(self, item: Item, keys: Iterable[Hashable]) -> None:
        for key in keys:
            batches = self._batches[key]
            if batches and batches[-1][0] is item.step:
                batches[-1][1].append(item)
            else:
                batches.append((item.step, [item]))

    def find(self, keys: Iterable[Hashable]) -> Item | None:
        """Under the first key that has any: of the latest step's items, the first. Senders reuse ids across steps."""
        for key in keys:
            batches = self._batches.get(key)
            while batches:
                items = batches[-1][1]
                while items and (getattr(items[0], self._told) or items[0].withdrawn):
                    del items[0]
                if items:
                    return items[0]
                batches.pop()
        return None


class Timeline:
    """The items in the order in which they were first told, and those that each kind of witness may yet tell."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.unproduced = Waiting("produced")
        self.unrecorded = Waiting("recorded")
        self.unechoed = Waiting("echoed")
        self.unanswered = Waiting("answered")

    def register(self, item: Item, keys: tuple[Hashable, ...]) -> Item:
        """Let the witnesses that have not told of an item find it."""
        if not item.recorded:
            self.unrecorded.add(item, keys)
        if not item.echoed:
            self.unechoed.add(item, keys)
        if not item.produced and item.part.kind != "user":
            self.unproduced.add(item, keys)
        if item.part.kind == "tool_call":
            tool = item.part.tool
            item.arguments = arguments_of(item.part)
            if not item.recorded:
                self.unrecorded.add(item, [("tool", tool)])
            self.unanswered.add(item, [(item.part.call_id, tool), item.part.call_id, ("tool", tool), None])
        return item

    def move_to_end(self, call: Item) -> None:
        """Put a call and its result after what is known so far, against a clock that says otherwise."""
        self.items += filter(None, (call, call.partner))

    def in_order(self) -> list[Item]:
        """Parallel calls end in any order, so results that stand together follow the order of their calls."""
        last_places = dict.fromkeys(reversed(list(_flattened(self.items))))
        items = [item for item in reversed(last_places) if not item.withdrawn]
        position = {item: index for index, item in enumerate(items)}
        start = 0
        for index in range(len(items) + 1):
            if index == len(items) or items[index].part.kind != "tool_result":
                if index - start > 1:
                    items[start:index] = _by_call(items[start:index], position)
                start = index + 1
        return items


def keys_of(part: Part) -> tuple[Hashable, ...]:
    """What a message or call may be known by, from the surest to the loosest."""
    if part.kind != "tool_call":
        # An answer comes back trimmed, or with its blocks joined in another way.
        return ((part.kind, "".join((part.text or "").split())),)
    by_arguments = ("arguments", part.tool, _canonical(part))
    return (part.digest, ("id", part.tool, part.call_id), by_arguments) if part.call_id else (by_arguments,)


def arguments_of(call: Part) -> Any:
    return None if call.text is None else msgspec.json.decode(call.text)


def _canonical(call: Part) -> bytes:
    return msgspec.json.encode(arguments_of(call), order="sorted")


def _flattened(items: list[Item]) -> Iterator[Item]:
    for item in items:
        yield from item.ahead or ()
        yield item


def _by_call(results: list[Item], position: dict[Item, int]) -> list[Item]:
    if any(result.step.within for result in results):  # a tool inside a tool returns first
        return results
    return sorted(results, key=lambda result: position.get(result.partner or result, 0))
