"""The word and phrase lists in `phrases/`, which are all the English that the conversation checks know."""

import tomllib
from collections.abc import Callable, Collection, Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import re2
from propcache import cached_property

_NO_CUES: frozenset[str] = frozenset()


@cache
def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((files("dueprocess_judges") / "phrases" / f"{name}.toml").read_text(encoding="utf-8"))


def word_sets(name: str, table: str) -> dict[str, frozenset[str]]:
    """A table of `phrases/<name>.toml` whose values are words with spaces between them."""
    return {key: frozenset(words.split()) for key, words in _read(name)[table].items()}


def sieve(pattern: str) -> Callable[[str], bool]:
    """A test of whether an RE2 pattern is in a text. On a long one it is far quicker than a search with `re`."""
    compiled = cache(lambda: _search_set([pattern]))
    return lambda text: compiled().Match(text.encode(errors="replace")) is not None


class Cues:
    """The `[cues]` of a phrase file: named lists of patterns, all sought in one linear pass over a text.

    A pattern matches whole words of lower-case text. `<name>` in it stands for that entry of the file's `[parts]`.
    """

    def __init__(self, name: str, *, only: Collection[str] = ()) -> None:
        self._name, self._only = name, only

    def of(self, text: str) -> frozenset[str]:
        """The names of the cues in a text that has a sentence on each line and a space on each side of each word."""
        names, patterns = self._compiled
        found = patterns.Match(b"\n" + text.encode("utf-8", "replace"))
        return frozenset(map(names.__getitem__, found)) if found else _NO_CUES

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
