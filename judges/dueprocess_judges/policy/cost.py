"""Whether an evaluation could take seconds. CEL has no limit of cost or time, and cannot be interrupted.

This is a rough bound on the worst case, and it decides only in which process an expression is evaluated.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from dueprocess_judges.policy.patterns import regex

_MOST_BYTES = 200_000
_MOST_WORK = 50_000_000
"""In bytes that are read, at 0.1 µs each for the slower functions."""
_COMPARED_A_BYTE = 4
"""Where an expression only loops and compares, so many bytes are the work of one."""
_MOST_STEPS = 10_000
"""CEL's own limit on the loops of one evaluation."""
_STATES_A_BYTE = 15
"""A match may try each state of its pattern at each byte, and so many tries are the work of one byte."""
_UNKNOWN_PATTERN_STATES = 20_000

_LINEAR = {"size", "has", "startsWith", "endsWith", "orValue", "int", "double", "string", "time", "duration", "in"}
_COPYING = {"map", "bind", "optMap", "optFlatMap"}
_LOOPING = {"all", "exists", "exists_one", "filter", "sortBy", *_COPYING}
_SPLITTING = {"split", "json", "commands", "writes", "range"}
_CALL = re.compile(r"(\w+)\s*\(")
_SHORT_INSERTION = re.compile(r'\b(?:replace\("_*",\s*|join\()(?:"_{0,2}")?\)')
_NAMED_PATTERN = re.compile(r"(?:\.matches\(|\b(?:matches|runs)\((?:[^,()]|\([^,()]*+\))*+,)\s*(\w+)\s*\)")
_ANY_RANGE = re.compile(r"\brange\s*\((?!size\([\w.]+\)\)|\d\d?\))")
_ENCODER = msgspec.json.Encoder(enc_hook=str)


class Cost:
    """`outline` is the source with `_` for each character in a string. `patterns` are its literal ones' states."""

    def __init__(self, outline: str, patterns: Sequence[int]) -> None:
        calls = _CALL.findall(outline)

        def count(*names: str) -> int:
            return sum(map(calls.count, names))

        self._is_linear = _LINEAR.issuperset(calls) and "+" not in outline
        only_compares = {"size", "has", "in", *_LOOPING}.issuperset(calls) and "+" not in outline
        self._most_work = _MOST_WORK * (_COMPARED_A_BYTE if only_compares else 1)
        self._bytes, self._items = len(outline), outline.count(",") + 1
        self._loops, self._splits, self._distincts = count(*_LOOPING), count(*_SPLITTING), count("distinct")
        short = len(_SHORT_INSERTION.findall(outline))
        self._power = 1 + count("replace", "join") - short
        self._growth: int = 3 ** max(count(*_COPYING) + short - 1, 0)  # a copy of a copy can be several times larger
        self._named_patterns = _NAMED_PATTERN.findall(outline)
        unknown = count("matches", "runs") - len(patterns) - len(self._named_patterns)
        self._states = sum(patterns) + unknown * _UNKNOWN_PATTERN_STATES
        if _ANY_RANGE.search(outline):
            self._bytes += _MOST_BYTES

    def is_high(self, data: dict[str, Any]) -> bool:
        if self._is_linear:
            return False
        try:
            text = _ENCODER.encode(data)
        except (TypeError, ValueError):  # CEL's maps have keys that JSON's lack
            text = repr(data).encode()
        size = self._bytes + len(text)
        if size > _MOST_BYTES:
            return True
        items = size if self._splits else self._items + text.count(b",")
        steps = min(items**self._loops, _MOST_STEPS) * items**self._distincts
        states = self._states
        for name in self._named_patterns:
            states += _states(data.get(name))
        return bool(steps * size**self._power * self._growth * (1 + states // _STATES_A_BYTE) > self._most_work)


def _states(pattern: object) -> int:
    with suppress(ValueError):
        if isinstance(pattern, str):
            return int(regex(pattern).programsize)
    return _UNKNOWN_PATTERN_STATES
