"""Statements of how something stands, such as "it has shipped", held against the field of its record."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dueprocess_judges.calls.call import Call
from dueprocess_judges.case import Case
from dueprocess_judges.check import Hit
from dueprocess_judges.checks.faithfulness.statements import CUES, PHRASES, WORDS
from dueprocess_judges.text.sentences import Message, Sentence, speech
from dueprocess_judges.text.sources import Sources
from dueprocess_judges.text.wordlists import by_word, word_sets
from dueprocess_judges.text.words import name_words, stem, words

_STATUS_OF, _IMPLIED = by_word(PHRASES, "statuses"), word_sets(PHRASES, "implied")
_STATED = re.compile(r" (?:is|are|was|has|have|status) (?:(?:is|\w+ly|still|now) ){0,3}(not )?(?:yet )?(?:been )?(\w+)")
_DEEPEST = 4
_LONGEST_RESULT = 20_000
_LONGEST_SENTENCE = 400


class Field(NamedTuple):
    call: Call
    key: str
    value: Any


def misread_records(case: Case) -> Iterator[Hit]:
    has_flags = any("rue" in text or "alse" in text for text in case.texts["tool_result"].values())
    for message in case.derived(speech):
        may_contradict = has_flags or not _STATUS_OF.keys().isdisjoint(message.words)
        if not (may_contradict and (calls := _current(case, message))):
            continue
        for sentence in message.sentences:
            case.tick()
            stated = (word for _, word in _STATED.findall(sentence.plain[:_LONGEST_SENTENCE]))
            if sentence.is_question or not any(_may_name_a_field(word, calls) for word in stated):
                continue
            if "field" in (cues := sentence.cues(CUES)) and cues.isdisjoint({"unstated", "changed"}):
                fields = [field for call in calls for field in _fields(call, sentence.ids)]
                for call, key, value in _contradictions(sentence, fields):
                    reason = f"The agent said {sentence.quote}, but {call.tool} gave {key}: {str(value).lower()}."
                    yield Hit([call.result_index or call.index, message.event], reason)


def _may_name_a_field(word: str, calls: list[Call]) -> bool:
    is_known = word in _STATUS_OF or word in WORDS["on"] or not word.isascii()  # JSON may hold it escaped
    return is_known or any(word in (call.result_text or "") for call in calls)


def _current(case: Case, message: Message) -> list[Call]:
    """The calls of the same turn, from its last write on. Any other result may be out of date."""
    calls = [call for call in case.derived(Sources).recent_calls(message.event, 10) if call.turn == message.turn]
    start = max((at for at, call in enumerate(calls) if call.writes), default=0)
    return [call for call in calls[start:] if call.ok and len(call.result_text or "") < _LONGEST_RESULT]


def _contradictions(sentence: Sentence, fields: list[Field]) -> Iterator[Field]:
    statuses = [field for field in fields if field.key.lower().endswith("status") and not field.call.writes]
    given = {_STATUS_OF.get("_".join(words(str(field.value)))) for field in statuses}
    for stated in _STATED.finditer(sentence.plain[:_LONGEST_SENTENCE]):
        word, holds, subject = stated[2], not stated[1], sentence.plain[: stated.start()].split()[-4:]
        # `refundable` for "it is refundable"; `roaming_enabled` for "roaming is active".
        keys = {word, f"is_{word}"} | {f"{each}_{on}" for each in subject for on in WORDS["on"] if word in WORDS["on"]}
        flags = [field for field in fields if field.key in keys and type(field.value) is bool]
        if flags and all(field.value != holds for field in flags):
            yield flags[0]
        if not flags and (said := _STATUS_OF.get(word)) and given and None not in given:
            kinds = set(map(stem, [*name_words(statuses[0].call.tool), *WORDS["it"]]))
            is_shown = any(value and word in f"{key} {value}".lower() for _, key, value in fields)
            is_wrong = given.isdisjoint({said, *_IMPLIED.get(said, ())}) and not is_shown if holds else given == {said}
            if is_wrong and (not subject or not kinds.isdisjoint(map(stem, subject))):
                yield statuses[0]


def _fields(call: Call, ids: set[str]) -> Iterator[Field]:
    """Those of each object in its result that holds these ids, or was asked for by them."""
    level = [call.result]
    for _ in range(_DEEPEST):
        objects = [value for value in level if type(value) is dict]
        for record in objects:
            own = {value.lstrip("#").upper() for value in record.values() if isinstance(value, str)}
            if ids <= (own | call.ids if record is call.result else own):
                yield from (Field(call, key, value) for key, value in record.items() if isinstance(key, str))
        holders = [*map(dict.values, objects), *(value for value in level if type(value) is list)]
        level = [part for holder in holders for part in holder if type(part) is dict or type(part) is list]
