"""Ids, as they are written in messages, arguments and results."""

import re
from itertools import filterfalse

from dueprocess_judges.text.words import split

_NO_ID = r"\d{4}-\d\d-\d\d.*|[\d-]{1,4}|\d+-?(?:[a-z]{1,2}|[a-z]{4,}[a-z-]*)|\d\d?-\d\d?"
"""A date, a small number, a measure such as `5kg` or `30-day`, or a range."""
_ID = re.compile(rf"(?!(?:{_NO_ID})$)(?=.*\d)[\w-]{{3,79}}|[A-Z]{{5,79}}", re.ASCII)
_REDACTED = re.compile(r"\[[a-z]+:[0-9a-f]{8,}\]")


def identifiers(text: str) -> set[str]:
    """The tokens that look like ids, in upper case: `A-1001`, `card_77`, `QXZRTB`, `900123`. Not redaction tokens."""
    tokens = split(_REDACTED.sub(" ", text), keep="_-")
    names = (token.strip("-_") for token in {*filterfalse(str.isalpha, tokens), *filter(str.isupper, tokens)})
    return set(map(str.upper, filter(_ID.fullmatch, names)))


def shape(identifier: str) -> str:
    """What ids of one kind share: `INV-1001` and `INV-17` have one shape, and so do `4KQ9ZB` and `QXZRTB`."""
    prefix = identifier.rstrip("0123456789")
    letters = prefix.rstrip("-_")
    if not prefix:
        return f"{len(identifier)} digits"
    if len(letters) == 1 and letters.isalpha():
        return f"A{prefix[1:]}9"
    if prefix != identifier and (prefix != letters or (prefix.isalpha() and len(prefix) < 4)):
        return f"{prefix}9"
    return f"{len(identifier)} characters"
