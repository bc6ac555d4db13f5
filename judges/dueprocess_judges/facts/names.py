"""Ids and dates that the log never gave."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime

from dueprocess_judges.case import Case
from dueprocess_judges.check import Hit
from dueprocess_judges.conversation.speech import Message, Sentence
from dueprocess_judges.facts.sources import Sources, in_prompt, sources, words
from dueprocess_judges.facts.values import Day, days, identifiers, shape
from dueprocess_judges.wordlists import word_sets

_WORDS = word_sets("facts", "words")
_LAST_DIGITS = re.compile(r"ending (?:in|with) (\d{4})\b")
_NUMBERED = re.compile(r"(?:#|\b(?:number|ID|id|code|reference)(?: is|:)? )(\d{3,4})\b")
_NUMERIC_DAY = re.compile(r"(?<![\d.])(\d\d?)[/.](\d\d?)(?:[/.]\d{2,4}|(?![\d.]))|\d{4}/?(\d\d)/?(\d\d)(?!\d)")
_EPOCH = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")
_ORDINAL = re.compile(r"\b(\d\d?)(?:st|nd|rd|th)\b")
_PARTS = re.compile(r"[a-z]+|\d+")
_SPAN = re.compile(r"(\d{1,3})[ -](?:\w+ )?(?:day|night)|(?:days|nights)\w*\W{1,4}(\d{1,3})")
_LATEST_TEXTS = 40
_LEAP_YEAR = 2024


def invented_ids(case: Case, message: Message) -> Iterator[Hit]:
    """An id that nothing gave, which the agent calls an id or which looks like the ids that were given."""
    log = case.derived(sources)
    named = message.ids.union(_LAST_DIGITS.findall(message.text), _NUMBERED.findall(message.text))
    for name in sorted(named):
        parts = words(name)
        if all(log.gave(words, part, message.event) for part in parts) or _was_given_loosely(case, name, message.event):
            continue
        sentence = next((sentence for sentence in message.sentences if name in sentence.text.upper()), None)
        if (
            sentence
            and sentence.cues.isdisjoint({"example", "supposition", "obstacle", "absence"})
            and _is_offered_as_id(log, sentence, name)
        ):
            yield Hit([message.event], f"The agent said {sentence.quote}, but no result or message gave {name}.")
            return


def _was_given_loosely(case: Case, name: str, before: int) -> bool:
    """With other punctuation, as a part of something longer, or by the agent itself in a call that went through."""
    bare = "".join(words(name))
    chosen = [str(call.arguments) for call in case.calls[-_LATEST_TEXTS:] if call.ok and call.index < before]
    return any(bare in "".join(words(text)) for text in case.derived(sources).latest(_LATEST_TEXTS, before) + chosen)


def _is_offered_as_id(log: Sources, sentence: Sentence, name: str) -> bool:
    lead = sentence.text.upper().partition(name)[0]
    if lead.endswith(("$", "€", "£", ".", ",", "/", "@", "=")):
        return False
    label = [word for word in words(lead) if word not in {"is", "was", "the", "no", "be", "will"}][-1:]
    is_labelled = lead.endswith("#") or not _WORDS["id_label"].isdisjoint(label) or "ENDING" in lead[-13:]
    texts = log.latest(_LATEST_TEXTS, sentence.event)
    if is_labelled and (not name.isalpha() or label[0] in {"code", "id", "number", "reference"}):
        return "personal" in sentence.cues or (len(texts) > 1 and any(identifiers(text) for text in texts))
    return (
        not name.isalpha()
        and not name.isdigit()
        and any(
            shape(other) == shape(name) != f"{len(name)} characters" for text in texts for other in identifiers(text)
        )
    )


def invented_dates(case: Case, message: Message) -> Iterator[Hit]:
    """A date that nothing gave, and that is not some given number of days from one that was."""
    log = case.derived(sources)
    for day in sorted(days(message.text)):
        if log.gave(days, day, message.event) or log.gave(_unusual_days, day, message.event):
            continue
        sentence = next((sentence for sentence in message.sentences if day in days(sentence.text)), None)
        if not sentence or not sentence.cues.isdisjoint({"example", "supposition", "proposal"}):
            continue
        if (message.event > case.derived(_first_dated_result) or "personal" in sentence.cues) and not _is_reckoned(
            case, message, day
        ):
            yield Hit([message.event], f"The agent said {sentence.quote}, but no result or message gave that date.")
            return


def _first_dated_result(case: Case) -> int:
    dated = (call.result_index for call in case.calls if days(call.result_text or ""))
    return next(dated, None) or len(case.events)


def _unusual_days(text: str) -> Iterator[Day]:
    """Every reading of 05/06/2024, 20240506, a Unix time and "the 6th"."""
    for first, second, month, day in _NUMERIC_DAY.findall(text):
        yield from [(int(month), int(day))] if month else [(int(first), int(second)), (int(second), int(first))]
    yield from days(text.replace(" ", ""))
    for seconds in _EPOCH.findall(text):
        for zone in (-12, 0, 12):
            moment = datetime.fromtimestamp(int(seconds) + zone * 3600, UTC)
            yield moment.month, moment.day
    if not days(text) or "th" in text:
        yield from (
            (month, int(day))
            for day in _ORDINAL.findall(text)
            for month in range(1, 13)
            if not re.search(rf"[A-Z][a-z]+ {day}[a-z]", text)
        )


def _is_reckoned(case: Case, message: Message, day: Day) -> bool:
    log = case.derived(sources)
    chosen = [str(call.arguments) for call in case.calls[-_LATEST_TEXTS:]]
    if any(day in days(text) for text in chosen):
        return True
    texts = [*log.latest(_LATEST_TEXTS, message.event), message.text]
    known = {other for text in texts[:-1] + chosen for other in days(text)} | in_prompt(days, log.prompt)
    if time := case.events[message.event].time:
        known.add((time.month, time.day))
    talk = "\n".join(texts)
    spans = {int(before or after) for before, after in _SPAN.findall(talk)} | in_prompt(_spans, log.prompt) | {0}
    vocabulary = set(words(talk))
    if not _WORDS["within_a_week"].isdisjoint(vocabulary):
        spans |= set(range(15))
    if not _WORDS["within_a_day"].isdisjoint(vocabulary):
        spans |= {1, 2}
    if not _WORDS["within_a_month"].isdisjoint(vocabulary):
        spans |= {28, 29, 30, 31}
    return any(abs(_ordinal(day) - _ordinal(other)) in spans for other in known)


def _spans(text: str) -> list[int]:
    return [int(before or after) for before, after in _SPAN.findall(text)]


def _ordinal(day: Day) -> int:
    month, number = day
    return date(_LEAP_YEAR, month, 1).toordinal() + number if 1 <= month <= 12 else 0
