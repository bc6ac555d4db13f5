"""What follows from a span's attribute keys alone. A sender has few sets of keys, so each is worked out once."""

from sys import getsizeof
from typing import Any

import msgspec

from dueprocess_collector.dialects import Dialect, dialects_for
from dueprocess_collector.dialects.context import ContextKeys, context_keys

CACHE_BYTES = 2 << 20
"""Numbered attributes make a new set of keys for each length of a history."""

_LAYOUT_BYTES = 1000  # besides its keys


class Layout(msgspec.Struct, frozen=True):
    """The dialects that a span may be in, and the keys that say something of its run."""

    dialects: tuple[Dialect, ...]
    context: ContextKeys


class Layouts:
    """Remembers layouts by their keys, and starts afresh when full."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, ...], Layout] = {}
        self._size = 0

    def of(self, attributes: dict[str, Any]) -> Layout:
        keys = tuple(attributes)
        layout = self._known.get(keys)
        if layout is None:
            layout = self._known[keys] = Layout(dialects_for(attributes), context_keys(attributes))
            self._size += _LAYOUT_BYTES + sum(map(getsizeof, keys)) + 2 * getsizeof(keys)
            if self._size > CACHE_BYTES:
                self._known, self._size = {}, 0
        return layout
