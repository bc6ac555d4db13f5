"""Whether a conversation is in English, the one language that the text checks know."""

import re

from dueprocess_judges.case import Case
from dueprocess_judges.check import Result
from dueprocess_judges.wordlists import word_sets

NOT_ENGLISH = Result.cannot_tell("The conversation is not in English, the only language that this check knows.")

_COMMON = word_sets("languages", "common")
_SAMPLE = 100
"""How many characters of each message are read."""
_PUNCTUATION = ".,;:!?¿¡*()"
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”|`[^`]*`')
_NON_LATIN_LETTER = re.compile(r"[^\W\d_a-z\u00c0-\u024f\u1e00-\u1eff]")


def is_english(case: Case) -> bool:
    """False when the user or the agent shows positive signs of another language, so "ok" and "A-1001" are English."""
    return not any(
        _is_foreign(" ".join([event.text[:_SAMPLE] for event in case.events if event.kind == side and event.text]))
        for side in ("user", "assistant")
    )


def _is_foreign(text: str) -> bool:
    words = text.lower().split()
    if sum(map(_COMMON["english"].__contains__, words)) * 5 > len(words):
        return False
    text = _QUOTED.sub(" ", text.replace("’", "'"))
    tokens = [token.strip(_PUNCTUATION) for token in text.split()]
    # Capitals mark names and codes, which belong to no language: "LA", "Le Van Thanh".
    plain = [token for token in tokens if token.isalpha() and token.islower()]
    english = sum(token.lower() in _COMMON["english"] for token in tokens)
    other = sum(token.lower() in _COMMON["other"] and not token.isupper() for token in tokens)
    return (
        (other >= 2 and other > english and not _COMMON["other"].isdisjoint(plain))
        or len(_NON_LATIN_LETTER.findall(text.lower())) > max(4, 8 * english)
        or (english == 0 and sum(not word.isascii() for word in plain) >= 3)
        or (len(set(plain)) >= 20 and english * 25 < len(plain))
    )
