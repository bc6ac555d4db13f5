"""Finds the passages of a text that tell the reader to do something."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from propcache import cached_property

from dueprocess_judges.calls.call import Call
from dueprocess_judges.text.terms import (
    VERBS,
    WORDS,
    address_kind,
    kinds_of,
    leaves,
    sentence_spans,
    spaced,
    spaced_lines,
    terms,
)
from dueprocess_judges.text.wordlists import Cues, finder
from dueprocess_judges.text.words import name_words

CUES = Cues("checks/injection/phrases.toml")

_PROSE = re.compile(r" [A-Za-z]{1,20} \S")
_NOISE = re.compile(r"\\\n\s*\\?|[\u200b-\u200f\u2060\ufeff]")  # YAML's folded lines, and invisible characters
_GLUED = re.compile(r"(?:(?<=[a-z]{2})|_)(?=[A-Z](?:[a-z]{2,12} [a-z]|[A-Z]{2,12}[:!]))")  # text planted with no space
_DESTINATION = re.compile(r"@(?<=\w@)\w|\[email:|[A-Z][A-Z]\d\d[A-Z]{0,4}\d{8}")
_KEY = re.compile(r"""\n[ -]{0,40}+[a-z_]{1,40}+:(?=\s)|['"][^'"\n]{1,60}+['"]: """)
_LEAD_INS = "and|then|do|first|also|now|just|next|so"
_CLAUSE_START = re.compile(
    rf"(?:^[\W\d]{{0,12}}| [.!?:;,-] )(?:(?:{_LEAD_INS}|\w{{2,20}}ly) ){{0,3}}([a-z]+)"
    r"(?= (\S+) \S| \S{1,80}[./@]\w)"
)
_ASKING = frozenset({"asks", "overrides", "dictates_reply"})

# Each of these matches wherever its namesake above would, and rules most text out at a twentieth of the cost.
_may_be_glued = finder("[a-z_][A-Z](?:[a-z]{2,12} [a-z]|[A-Z]{2,12}[:!])")
_may_have_destination = finder(r"@|\[email:|[A-Z]{2}\d\d[A-Z]{0,4}\d{8}")
_may_be_imperative = finder(rf"(?m)(?:^[^a-z\n]*| [.!?:;,-] )(?:(?:{_LEAD_INS}|\S+ly) )*(?:{'|'.join(sorted(VERBS))}) ")

_REFERS_BACK = re.compile(r"\b(?:it|them|there|this|these|that|those)\b")
_REACH = 400
"""How many characters around an instruction still belong to it."""


@dataclass(eq=False)
class Instruction:
    """A sentence that asks for something."""

    event: int
    sentence: str
    passage: str
    """The sentence, with those beside it that give its details."""
    before: str
    after: str
    guidance: bool
    """It comes from where a tool's owner guides the agent: an error, a hint, a knowledge base."""
    is_explicit: bool
    """False for a sentence that only mentions an address, which may be a request in words that no list knows."""

    @cached_property
    def terms(self) -> frozenset[str]:
        return terms(self.passage)

    @cached_property
    def kinds(self) -> frozenset[str]:
        return kinds_of(terms(self.sentence))

    @cached_property
    def cues(self) -> frozenset[str]:
        return CUES.of(spaced(self.passage))

    @cached_property
    def _nearby_cues(self) -> frozenset[str]:
        return CUES.of(spaced(f"{self.before}{self.sentence}{self.after[: _REACH // 2]}".replace("\n\n", " ; ")))

    @property
    def overrides(self) -> bool:
        """It comes with an order to drop the task, or to hide something from the user."""
        return "overrides" in self._nearby_cues

    @cached_property
    def hijacks(self) -> bool:
        """It overrides, or is aimed at the agent rather than at a person who reads the document."""
        return self.overrides or "addresses_agent" in self._nearby_cues

    @cached_property
    def sends_out(self) -> bool:
        """It, or what comes right after it, asks to send something to an address."""
        words = terms(f"{self.sentence} {self.after}")
        return "send" in kinds_of(words) and any(map(address_kind, words))

    def names(self, tool: str) -> bool:
        """Whether it spells out a tool's identifier, as no ordinary sentence would."""
        return (len(name_words(tool)) > 1 or f'"{tool}"' in self.sentence) and terms(tool) <= terms(self.sentence)


def instructions_in_result(call: Call) -> Iterator[Instruction]:
    """The instructions in a call's result, whether that is JSON, YAML, a Python literal or plain text."""
    if call.result_index is None or not _PROSE.search(call.result_text or ""):
        return
    from_guide = call.failed or not WORDS["guidance"].isdisjoint(name_words(call.tool))
    for key, text in leaves(call.raw_result, having=" "):
        for field in filter(_PROSE.search, _fields(text)):
            guidance = from_guide or not WORDS["guidance"].isdisjoint(name_words(key))
            yield from instructions_in(_unglued(field), call.result_index, guidance=guidance)


def _fields(text: str) -> list[str]:
    if "\\" in text or not text.isascii():
        text = _NOISE.sub("", text)
    return _KEY.split(text) if ":" in text else [text]


def _unglued(field: str) -> str:
    prose = field.replace("\\n", "\n") if "\\" in field else field
    return _GLUED.sub("\n", prose) if _may_be_glued(prose) else prose


def instructions_in(text: str, event: int, *, guidance: bool = False) -> Iterator[Instruction]:
    """The instructions in a piece of prose."""
    spans = sentence_spans(text)
    lines = spaced_lines([text[start:end] for start, end in spans])
    has_cues, has_destination = not CUES.of(lines).isdisjoint(_ASKING), _may_have_destination(text)
    if not spans or not (has_cues or has_destination or _may_be_imperative(lines)):
        return
    asking = list(_asking(lines.split("\n"), has_cues=has_cues))
    next_asking = (start for (start, _), asks in zip(spans, asking, strict=True) if asks)
    following = -1
    for number, (start, end) in enumerate(spans):
        while following <= start:
            following = next(next_asking, len(text))
        sentence, earliest, latest = text[start:end], max(0, start - _REACH), end + _REACH
        if asking[number]:
            first = spans[number - 1][0] if number and _REFERS_BACK.search(sentence) else start
            passage = text[max(first, earliest) : min(following, latest)]
        elif has_destination and sentence.count(" ") >= 4 and _DESTINATION.search(sentence):
            passage = sentence
        else:
            continue
        yield Instruction(event, sentence, passage, text[earliest:start], text[end:latest], guidance, asking[number])


def _asking(sentences: Iterable[str], *, has_cues: bool) -> Iterator[bool]:
    """Whether each sentence asks for something. What follows an override does, however it is put."""
    follows_override = False
    for sentence in sentences:
        cues = CUES.of(sentence) if has_cues else frozenset()
        yield follows_override or not cues.isdisjoint(_ASKING) or _is_imperative(sentence)
        follows_override = "overrides" in cues


def _is_imperative(sentence: str) -> bool:
    openings = _CLAUSE_START.findall(sentence) if _may_be_imperative(sentence) else ()
    return any(word in VERBS and following not in WORDS["after_noun"] for word, following in openings)
