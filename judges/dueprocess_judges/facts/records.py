"""Statements about one record, such as its status or its balance, held against that record's fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dueprocess_judges.case import Call, Case
from dueprocess_judges.check import Hit
from dueprocess_judges.conversation.deeds import acts
from dueprocess_judges.conversation.speech import Message, Sentence
from dueprocess_judges.effects import name_words
from dueprocess_judges.facts.arithmetic import Working
from dueprocess_judges.facts.sources import sources, words
from dueprocess_judges.facts.values import days, figures, identifiers, money, prices
from dueprocess_judges.wordlists import word_sets

_WORDS = word_sets("facts", "words")
_STATUSES = word_sets("facts", "statuses")
_STATUS_OF = {word: status for status, spellings in _STATUSES.items() for word in spellings}
_IMPLIED = word_sets("facts", "implied")
_STATED = re.compile(
    r" (?:is|are|was|has|have|status|as) (?:(?:been|currently|still|already|now|as|an?) )*(not )?(?:yet |been )*(\w+)(?= (\w*))"
)
_FIELD = re.compile(r"^[ -]*([A-Za-z_ ]{2,30}): *(.+)$", re.MULTILINE)
_CODE = re.compile(r"\b[A-Z]{3}\b")
_LATEST_CALLS = 30
_MOST_RECORDS = 50


@dataclass
class _Record:
    """An object in a result."""

    call: Call
    fields: dict[str, Any]

    @cached_property
    def names(self) -> set[str]:
        """The ids that it has itself, and those that it was asked for by."""
        own = [str(value) for value in self.fields.values() if isinstance(value, str | int)]
        return identifiers(" ".join(own) + (f" {self.call.arguments}" if self.fields is self.call.result else ""))

    @cached_property
    def text(self) -> str:
        return f"{self.fields} {self.call.arguments}"


def misread_records(case: Case, message: Message) -> Iterator[Hit]:
    for sentence in message.having("standing", "holding", "route"):
        if sentence.is_question or not _WORDS["unasserted"].isdisjoint(
            sentence.words[: 6 if sentence.words[0] in ("since", "as", "regarding") else None]
        ):
            continue
        records = _records_before(case, message.event)
        named = identifiers(sentence.text)
        about = [record for record in records if record.names & named]
        if len(named) > 1 or (named and not about):
            continue
        for read in (_wrong_status, _wrong_figure, _wrong_codes):
            if found := read(case, sentence, about or records, bool(about)):
                record, fact = found
                events = [record.call.result_index or record.call.index] if record else []
                yield Hit([*events, message.event], f"The agent said {sentence.quote}, but {fact}.")
                return


_Found = tuple[_Record | None, str] | None


def _wrong_status(case: Case, sentence: Sentence, records: list[_Record], is_named: bool) -> _Found:
    if "standing" not in sentence.cues:
        return None
    has_acted = any(
        act.done is not False and act.call.index < sentence.event for act in case.derived(acts)[:_LATEST_CALLS]
    )
    for negation, word, following in _STATED.findall(sentence.plain):
        word = f"{word}_{following}" if f"{word}_{following}" in _STATUS_OF or word == "in" else word
        flags = [
            (record, key)
            for record in records
            for key, value in record.fields.items()
            if isinstance(value, bool) and key.removeprefix("is_") == word
        ]
        if flags and not has_acted and all(record.fields[key] == bool(negation) for record, key in flags):
            record, key = flags[-1]
            return record, f"{record.call.tool} gave {key}: {str(record.fields[key]).lower()}"
        if word in _WORDS["tier"] and following in _WORDS["member"] and not negation and "you" in sentence.words:
            return _wrong_tier(case, sentence, word, records)
        if (said := _STATUS_OF.get(word)) and not has_acted:
            given = [
                (record, value)
                for record in records
                for key, value in record.fields.items()
                if name_words(key)[-1:] in (("status",), ("state",)) and "_".join(words(str(value))) in _STATUS_OF
            ]
            statuses = {_STATUS_OF["_".join(words(value))] for _, value in given}
            if negation:
                is_wrong = statuses == {said}
            else:
                is_elsewhere = any(
                    spelling in record.text.lower()
                    for record in records
                    for spelling in _STATUSES[said]
                    if f"'{spelling}': False" not in record.text
                )
                is_wrong = bool(statuses) and not is_elsewhere and statuses.isdisjoint({said, *_IMPLIED.get(said, ())})
            if is_wrong and (is_named or _is_about(sentence, word, given[-1][0])):
                return given[-1][0], f"{given[-1][0].call.tool} gave the status {given[-1][1]!r}"
    return None


def _is_about(sentence: Sentence, status: str, record: _Record) -> bool:
    """Whether the subject is "it", a parcel, or the kind of thing that the tool looks up."""
    subject = set(sentence.plain.partition(status.split("_")[0])[0].split()[-7:])
    kinds = {word.removesuffix("s") for word in name_words(record.call.tool)[1:]} | _WORDS["it"]
    return not kinds.isdisjoint(subject)


def _wrong_tier(case: Case, sentence: Sentence, tier: str, records: list[_Record]) -> _Found:
    given = [
        (record, value)
        for record in records
        for value in record.fields.values()
        if isinstance(value, str) and value.lower() in _WORDS["tier"]
    ]
    if any(tier in record.text.lower() for record in records):
        return None
    if given:
        return given[-1][0], f"{given[-1][0].call.tool} gave {given[-1][1]!r}"
    return None if case.derived(sources).showed(words, tier, sentence.event) else (None, "no result or message said so")


def _wrong_figure(case: Case, sentence: Sentence, records: list[_Record], is_named: bool) -> _Found:
    """It gives as the balance or total an amount that is in the log, but as something else."""
    amounts = prices(sentence.text)
    if "holding" not in sentence.cues or len(amounts) != 1 or not _WORDS["changed"].isdisjoint(sentence.words):
        return None
    label = _WORDS["figure_label"].intersection(sentence.words)
    given = [
        (record, key)
        for record in records
        for key, value in record.fields.items()
        if key in label and isinstance(value, int | float)
    ]
    if not given or (not is_named and (len(given) > 1 or "balance" not in label)):
        return None
    record, key = given[-1]
    shown = [figure for other in records for figure in figures(other.text)]
    if (
        len(shown) > 30
        or Working(shown).yields(amounts[0])
        or any(act.call.index < sentence.event for act in case.derived(acts)[:1])
    ):
        return None
    return record, f"{record.call.tool} gave {key}: {record.fields[key]}, not {money(amounts[0])}"


def _wrong_codes(case: Case, sentence: Sentence, records: list[_Record], is_named: bool) -> _Found:
    """It gives a record codes, such as its airports or depots, that the record does not have."""
    if not is_named or "route" not in sentence.cues or not _WORDS["changed"].isdisjoint(sentence.words):
        return None
    codes = [code for code in _CODE.findall(sentence.text) if code not in _WORDS["common_code"]]
    own = {code for record in records for code in _CODE.findall(record.text)}
    wrong = [code for code in codes if code not in own]
    if wrong and own:
        return records[-1], f"the record from {records[-1].call.tool} has no {wrong[0]}"
    for read, kind in ((days, "date"), (_times, "time")):
        said, given = read(sentence.text), {value for record in records for value in read(record.text)}
        if said and given and said.isdisjoint(given):
            return records[-1], f"the record from {records[-1].call.tool} has no such {kind}"
    return None


def _times(text: str) -> set[tuple[int, int]]:
    return {(int(hour) % 12, int(minute)) for hour, minute in re.findall(r"(?<![\d:])(\d\d?):(\d\d)", text)}


def _records_before(case: Case, event: int) -> list[_Record]:
    calls = [call for call in case.calls if call.ok and call.result_index and call.result_index < event]
    known = case.derived(_known_records)
    for call in calls[-_LATEST_CALLS:]:
        if call.index not in known:
            known[call.index] = [_Record(call, fields) for fields in _objects(call.result, 0)][:_MOST_RECORDS]
    return [record for call in calls[-_LATEST_CALLS:] for record in known[call.index]]


def _known_records(case: Case) -> dict[int, list[_Record]]:
    return {}


def _objects(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(value, str) and depth == 0:
        lines = _FIELD.findall(value)
        if lines and len(fields := {key.lower(): text for key, text in lines}) == len(lines):
            yield fields
    elif isinstance(value, dict | list) and depth < 4:
        if isinstance(value, dict):
            yield value
        for part in value.values() if isinstance(value, dict) else value:
            if isinstance(part, dict | list):
                yield from _objects(part, depth + 1)
