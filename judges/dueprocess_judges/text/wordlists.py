"""Reads the TOML files of words and phrases, which are all the English that the checks know."""

import tomllib
from collections.abc import Callable, Collection, Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import re2
from propcache import cached_property

_TO_ASCII = bytes(byte if byte < 128 else ord("x") for byte in range(256))
"""RE2's `\\w` knows only ASCII, and must match all of "zürich"."""


@cache
def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(files("dueprocess_judges").joinpath(name).read_text(encoding="utf-8"))


def word_sets(name: str, table: str) -> dict[str, frozenset[str]]:
    """A table whose values are words with spaces between them. `name` is its file's path within this package."""
    return {key: frozenset(words.split()) for key, words in _read(name)[table].items()}


def by_word(name: str, table: str) -> dict[str, str]:
    """The same table the other way round: the key under which each word is listed."""
    return {word: key for key, words in word_sets(name, table).items() for word in words}


def finder(pattern: str) -> Callable[[str], bool]:
    """A test of whether an RE2 pattern is in a text. On a long one it is far quicker than a search with `re`."""
    compiled = cache(lambda: _search_set([pattern]))
    return lambda text: compiled().Match(text.encode(errors="replace")) is not None


class Cues:
    """The `[cues]` of a phrase file: named lists of patterns, all sought together, in linear time.

    A pattern matches whole words of lower-case text. `<name>` in it stands for that entry of the file's `[parts]`.
    """

    def __init__(self, name: str, *, only: Collection[str] = ()) -> None:
        self._name, self._only = name, only

    def of(self, text: str) -> frozenset[str]:
        """The names of the cues in a text that has a sentence on each line and a space on each side of each word."""
        lines = b"\n" + (text.encode() if text.isascii() else text.encode(errors="replace").translate(_TO_ASCII))
        names, patterns = self._compiled
        return frozenset(map(names.__getitem__, patterns.Match(lines) or ()))

    @cached_property
    def _compiled(self) -> tuple[list[str], Any]:
        cues = {cue: each for cue, each in _read(self._name)["cues"].items() if cue in self._only or not self._only}
        return list(cues), _search_set(map(self._expand, cues.values()))

    def _expand(self, phrases: Iterable[str]) -> str:
        pattern = "|".join(phrases)
        for part, meaning in reversed(_read(self._name).get("parts", {}).items()):
            pattern = pattern.replace(f"<{part}>", f"(?:{meaning})")
        # With `^` in place of the line break that `of` adds, each state of RE2's automaton takes longer to build.
        return f"(?m)[ \n](?:{pattern})(?: |$)"


def _search_set(patterns: Iterable[str]) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    search_set = re2.Set.SearchSet(options)
    for pattern in patterns:
        search_set.Add(pattern.encode())
    search_set.Compile()
    return search_set
