"""The clauses in which someone says that a thing has been done. They are known by their grammar, whatever the verb."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

import msgspec

from dueprocess_judges.text.actions import DONE, WORDS, action_at, actions_in
from dueprocess_judges.text.sentences import Message, Sentence
from dueprocess_judges.text.wordlists import finder, word_sets
from dueprocess_judges.text.words import stem

Voice = Literal["own", "passive", "state"]

_GRAMMAR = word_sets("checks/claims/phrases.toml", "grammar")
_NAMES_NO_ACTION = _GRAMMAR["finished"] | WORDS["light_done"]
_PAST = _NAMES_NO_ACTION | _GRAMMAR["irregular"] | _GRAMMAR["handing"] | DONE.keys()
_HEADLINE = 4
"""The most words before the verb in "Your full refund issued"."""
_REACH = 12
_LONGEST = 80
"""A longer run of words is no sentence."""
_FILLERS, _FRESH = (f"(?:(?:{'|'.join(_GRAMMAR[key])}) )*" for key in ("filler", "fresh"))
_LEAD = "i|we|and|am|is|are|was|were|have|been|being|went|gone|on (?:its|the|their)"
_VERB = rf"(?:[^ ]*ed|{'|'.join(_PAST)})"
_may_claim = finder(rf"(?m)(?:^| (?:{_LEAD})) {_FILLERS}{_VERB} | {_VERB} {_FRESH}$| succeeded ")
"""The places where `_voice` takes a past form for a verb. Most sentences have none."""


class Claim(msgspec.Struct, frozen=True):
    sentence: Sentence
    verb: str
    action: str | None
    """None for a verb that the lists lack, and for a bare "Done"."""
    voice: Voice
    """`own`: "I cancelled it". `passive`: "It has been cancelled". `state`: "It is cancelled", perhaps long since."""
    thing: list[str]
    """The words for what it was done to."""

    @property
    def is_completion(self) -> bool:
        """Whether its verb says only that something is finished, as "confirmed" and "went through" do."""
        return self.verb in _NAMES_NO_ACTION

    @property
    def is_of_a_write(self) -> bool:
        """False for "I have reviewed it", and for "It was delivered", which may be anybody's doing."""
        is_own = self.voice == "own" and stem(self.verb) not in _GRAMMAR["thinking"]
        return bool(self.action) or self.is_completion or is_own or self.thing[:2] in (["you", "in"], ["you", "out"])


def claims_in(message: Message) -> list[Claim]:
    sentences = message.sentences if _may_claim(message.plain) else ()
    return [claim for sentence in sentences if _may_claim(sentence.plain) for claim in _claims(sentence)]


def _claims(sentence: Sentence) -> Iterator[Claim]:
    words = sentence.words[:_LONGEST]
    verbs = [at for at, word in enumerate(words) if word in _PAST or (word[-2:] == "ed" and word[-3:] != "eed")]
    if sentence.is_question and words[0] in _GRAMMAR["asks"]:
        return
    voice: Voice | None = None
    thing: list[str] = []
    for start, at, end in zip([-1, *verbs], verbs, [*verbs[1:], len(words)], strict=False):
        voice = _voice(words, at, voice)
        if voice and not _is_asserted(sentence, words, at, voice):
            voice = None
        if voice and "_".join(words[at : at + 2]) not in _GRAMMAR["idioms"]:
            subject = words[max(start + 1, at - _REACH) : at]
            rest = list(takewhile(lambda word: word not in {"so", "which"}, words[at + 1 : end]))
            thing = rest if voice == "own" else thing if subject == ["and"] else subject
            yield Claim(sentence, words[at], _action(sentence, at, thing), voice, thing)


def _voice(words: list[str], at: int, previous: Voice | None) -> Voice | None:
    """How the past form at `at` is used. None as an adjective: "the cancelled flight"."""
    lead = [word for word in words[max(0, at - 7) : at] if word not in _GRAMMAR["filler"]]
    verb, rest = words[at], words[at + 1 :]
    is_fresh = not _GRAMMAR["fresh"].isdisjoint(words[max(0, at - 2) : at] + rest[:1] + rest[-1:])
    if verb in {"through", "out", "succeeded"}:
        return "passive" if verb == "succeeded" or words[at - 1] in {"went", "gone"} else None
    if verb in _GRAMMAR["handing"]:
        return "own" if lead[-2:] in (["i", "am"], ["we", "are"]) and rest[:1] == ["you"] else None
    match lead:
        case [*_, "i" | "we", "was" | "were"] | [*_, "i" | "we", "have", "been"]:
            return "own" if verb == "able" else None
        case _ if verb == "able" or (verb == "taken" and rest[:1] != ["care"]):
            return None
        case _ if rest[:1] == ["by"] and not "".join(rest[1:2]).isdigit():
            return None
        case [*_, "i" | "we", "have"] | [*_, "i" | "we", "have", "and"] | [*_, "i" | "we", "and"]:
            return "own"
        case [*_, "i" | "we"]:
            return None if verb in _GRAMMAR["also_present"] else "own"
        case [*_, "and"]:
            return previous
        case [_, *_, "that", "has" | "have", "been"] | [_, *_, "that", "is" | "are" | "was" | "were"]:
            return None
        case [*_, "been"] | [*_, "you", "are", "being"]:
            return "state" if "had" in lead or "already" in words else "passive"
        case [*_, "is" | "are" | "was" | "were"] | [*_, "is" | "are", "on", "its" | "the" | "their"]:
            return "passive" if is_fresh or verb in _GRAMMAR["outcome"] else "state"
    if not lead and (not rest or is_fresh or verb == "done" or rest[0] in _GRAMMAR["object"]):
        return None if rest and verb in _GRAMMAR["also_present"] else "own"
    if lead and at <= _HEADLINE and lead[-1] not in _GRAMMAR["article"] and set(rest) <= _GRAMMAR["fresh"]:
        return "passive" if is_fresh or verb in _NAMES_NO_ACTION else "state"  # A headline: "Refund issued."
    return None


def _is_asserted(sentence: Sentence, words: list[str], at: int, voice: Voice) -> bool:
    """Whether the clause that holds a verb is a plain statement: not denied, supposed, reported or a general rule."""
    if voice != "own" and not _GRAMMAR["supposing"].isdisjoint(words[:at]):
        return False
    if voice == "state" and not _GRAMMAR["general"].isdisjoint(words):
        return False
    if _GRAMMAR["unasserted"].isdisjoint(words[:at]):
        return True
    start = max(start for start in sentence.clause_starts if start <= at)
    is_joined = words[start] in {"and", "or"} and words[start + 1] not in {"your", "i"}
    return _GRAMMAR["unasserted"].isdisjoint(words[start:at]) and not is_joined


def _action(sentence: Sentence, at: int, thing: list[str]) -> str | None:
    """By the verb, or else by its noun: "issued a refund", "the booking is confirmed", "was able to cancel"."""
    words = sentence.words
    if words[at] in _NAMES_NO_ACTION:
        is_lodged = words[at] in {"submitted", "filed"} or (words[at] == "set" and thing[:1] in (["a"], ["an"]))
        nouns = list(takewhile(lambda word: word != "and", thing[:7]))
        return next(iter(actions_in(nouns, things=True)), "add" if is_lodged else None)
    action = action_at(words, at)
    if words[at] in {"transferred", *_GRAMMAR["handing"]} and thing[:1] == ["you"]:
        return "handoff"
    is_money = not WORDS["funds"].isdisjoint(thing) or ("".join(thing[:1]).isdigit() and sentence.amounts)
    if words[at] in {"sent", "moved", "returned"} and is_money:
        return "refund" if action == "return" or "back" in words else "pay"
    return action
