"""Text as comparable terms: word stems, addresses, and the kinds of action that verbs name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

from dueprocess_judges.text.wordlists import word_sets
from dueprocess_judges.text.words import compounds, fold, name_words, stem

WORDS = word_sets("text/terms.toml", "words")
_VERBS = word_sets("text/terms.toml", "actions")
_SENTENCE_END = re.compile(
    r"""[.!?\n,](?:
        (?<=[.!?]) ['")]{0,3} (?:\s+(?![a-z\s]) | (?=[A-Z][a-z]{1,20}\ ))
        | (?<=\n) (?=[ \t]{0,40}(?:[-*\n<A-Z]|\d{1,3}\.))
        | (?<=,) (?=[A-Z][a-z]{1,20}\ )
    )""",
    re.VERBOSE,
)
_ADDRESS = re.compile(
    r"(?P<email>\[email:.*|[^@]+@.+\..+)"
    r"|(?P<site>(?:[\w-]+\.)+(?!(?:txt|md|py|js|ts|rs|go|sh|rb|csv|pdf|png|jpg|log|yml|xml|ini|cfg|zip|gz)$)"
    r"(?:[a-z]{2,3}|info|site|online|cloud|example|test)|\d{1,3}(?:\.\d{1,3}){3})"
    r"|(?P<account>\[(?:phone|card|iban|ssn):.*|(?!\d{4}-\d\d-\d\d)(?=(?:[a-z-]*\d){6})[a-z\d-]{7,})"
)
_MARKS = [("'", " '", " "), ("'", "' ", " "), *((mark, f"{mark} ", f" {mark} ") for mark in ".,;:!?")]


def terms(text: str) -> frozenset[str]:
    """The stems of the words in a text. An address, a host or an id is one term."""
    return frozenset(map(stem, compounds(text.replace("www.", ""))))


@lru_cache(maxsize=1 << 15)
def address_kind(term: str) -> str | None:
    """`email`, `site` or `account` for a term that names somewhere to send things."""
    match = _ADDRESS.fullmatch(term) if len(term) < 256 else None
    return match.lastgroup if match else None


def leaves(value: Any, having: str = "") -> list[tuple[str, str]]:
    """Each string or number in JSON-like data, as text, with its key. With `having`, only strings that hold that."""
    found = []
    pending: list[Iterator[tuple[str, Any]]] = [iter([("", value)])]
    while pending:
        for key, item in pending[-1]:
            if type(item) is str:
                if having in item:
                    found.append((key, item))
            elif type(item) is dict or type(item) is list:
                pending.append(iter(item.items()) if type(item) is dict else zip(repeat(key), item))
                break
            elif not having and type(item) in (int, float):
                found.append((key, str(item).removesuffix(".0")))
        else:
            pending.pop()
    return found


COMMON = frozenset(map(stem, WORDS["common"]))
VERBS = frozenset[str]().union(*_VERBS.values())
READING = frozenset({"read", "visit"})
_MONEY = frozenset(map(stem, WORDS["money"]))
_KINDS = {kind: frozenset(map(stem, verbs)) for kind, verbs in _VERBS.items()}


def kinds_of(stems: Iterable[str]) -> frozenset[str]:
    """The kinds of action (`send`, `pay`, `delete` and so on) that any of these words names."""
    words = frozenset(stems)
    kinds = frozenset([kind for kind, verbs in _KINDS.items() if not verbs.isdisjoint(words)])
    return kinds | {"pay"} if "send" in kinds and not _MONEY.isdisjoint(words) else kinds


def kinds_of_name(tool: str) -> frozenset[str]:
    """The kinds of change that a tool's name speaks of. In `delete_email`, only the first word is a verb."""
    words = name_words(tool)
    verbs = [word for word in words if word not in WORDS["also_nouns"] or word == words[0]]
    return kinds_of(map(stem, verbs)) - READING or kinds_of(map(stem, words)) - READING


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends. A line that was only wrapped does not end one."""
    starts = [0, *(end.end() for end in _SENTENCE_END.finditer(text))]
    return [(start, end) for start, end in zip(starts, [*starts[1:], len(text)], strict=True) if end - start > 3]


def spaced(text: str) -> str:
    """Text as `Cues` reads it: in lower case, with a space on each side of each word and each mark."""
    text = fold(text).replace("]", ": ").replace(">", ": ")
    for mark in '"“”()[<*`{}':
        text = text.replace(mark, " ")
    line = f" {' '.join(text.split())} "
    for mark, joined, apart in _MARKS:
        if mark in line:
            line = line.replace(joined, apart)
    return line.replace("  ", " ")


def spaced_lines(texts: Sequence[str]) -> str:
    """Each text `spaced` on a line of its own, for little more than the cost of one."""
    return spaced(" \0 ".join([text.replace("\0", "\1") for text in texts])).replace("\0", "\n")


def spaced_name(name: str) -> str:
    """An identifier or a path as `Cues` reads it."""
    return f" {' '.join(name_words(name))} "


def excerpt(text: str, limit: int = 140) -> str:
    """The start of a text on one line, in quotation marks, for a finding's reason."""
    line = " ".join(text[: limit * 4].split())
    return f'"{line}"' if len(line) <= limit else f'"{line[:limit].rstrip()}…"'
