"""Ids, amounts and dates, as they are written in messages and results."""

import re
from functools import lru_cache

_ID_BYTES = bytes(byte if bytes([byte]).isalnum() or byte in b"_-" else 32 for byte in range(256))
_NO_ID = re.compile(r"\d{4}-\d\d-\d\d.*|[\d-]{1,4}|\d+-?(?:[a-z]{1,2}|[a-z]{4,}(?:-[a-z]+)*)|\d\d?-\d\d?")
_REDACTED = re.compile(r"\[[a-z]+:[0-9a-f]{8,}\]")
_NUMBER = r"\d{1,3}(?:,\d{3}){1,4}(?:\.\d{1,2})?(?!\d)|\d{1,12}(?:\.\d{1,4})?"
_PRICE = re.compile(rf"[$€£¥₹] ?({_NUMBER})(?!\d| ?(?:[kKmMbB]|million|billion|thousand|bn)\b)")
_SPELT_PRICE = re.compile(
    rf"(?<![\w.,$€£])({_NUMBER}) ?(?:USD|EUR|GBP|CHF|dollars|euros|pounds|€)|(?:USD|EUR|GBP|CHF) ({_NUMBER})"
)
_CURRENCIES = ("USD", "EUR", "GBP", "CHF", "dollars", "euros", "pounds", "€")
_FIGURE = re.compile(r"\d(?<![\w.]\d)(?<!\d[-:/]\d)[\d,]{0,15}(?:\.\d+)?(?![-:/]?\d)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_ISO_DAY = re.compile(r"-(?<=\d{4}-)(\d\d)-(\d\d)")
_MONTH_DAY = re.compile(rf"{_MONTH}\.?(?:\s|\\n){{1,12}}(\d\d?)(?:st|nd|rd|th)?\b(?!:)")
_DAY_MONTH = re.compile(rf"(\d(?<![\w:-]\d)\d?)(?:st|nd|rd|th)? (?:of )?{_MONTH}")

Day = tuple[int, int]
"""A month and a day. Speech mostly leaves the year out."""


def tokens(text: str) -> list[str]:
    """The runs of letters, digits, hyphens and underscores."""
    return text.encode(errors="ignore").translate(_ID_BYTES).decode().split()


def identifiers(text: str) -> set[str]:
    """The tokens that look like ids, in upper case: `A-1001`, `card_77`, `QXZRTB`, `900123`."""
    if ":" in text and "[" in text:
        text = _REDACTED.sub(" ", text)
    return {
        token.strip("-_").upper()
        for token in tokens(text)
        if len(token) > 2 and (len(token) > 4 and token.isupper() if token.isalpha() else _is_identifier(token))
    }


@lru_cache(maxsize=8192)
def _is_identifier(token: str) -> bool:
    return any(map(str.isdigit, token)) and not _NO_ID.fullmatch(token.strip("-_"))


@lru_cache(maxsize=8192)
def shape(identifier: str) -> str:
    """What ids of one kind share: `A-1001` and `A-17` have one shape, and so do `4KQ9ZB` and `QXZRTB`."""
    prefix = identifier.rstrip("0123456789")
    if not prefix:
        return f"{len(identifier)} digits"
    if len(prefix.rstrip("-_")) == 1 and prefix[0].isalpha():
        return f"A{prefix[1:]}9"
    if prefix != identifier and ((prefix.isalpha() and len(prefix) < 4) or prefix.endswith(("-", "_"))):
        return f"{prefix}9"
    return f"{len(identifier)} characters"


def cents(number: str | float) -> int:
    return round(float(number.replace(",", "") if isinstance(number, str) else number) * 100)


def money(amount: int) -> str:
    """An amount in cents as a reason shows it."""
    return f"{abs(amount) / 100:,.2f}".removesuffix(".00")


def prices(text: str) -> list[int]:
    """The amounts of money, in cents."""
    found = _PRICE.findall(text)
    if any(currency in text for currency in _CURRENCIES):
        found += [after or before for after, before in _SPELT_PRICE.findall(text)]
    return [cents(number) for number in found]


def figures(text: str) -> list[int]:
    """Every number that is no part of an id, a date or a time, in hundredths."""
    found = _FIGURE.findall(text)
    return [cents(part) for number in found for part in _split_commas(number)]


def _split_commas(number: str) -> list[str]:
    """`1,200` may be one number or two."""
    return [number, *filter(None, number.rstrip(",").split(","))] if "," in number.rstrip(",") else [number]


def days(text: str) -> set[Day]:
    """The dates written as 2024-05-19, May 19 or 19 May."""
    found = {(int(month), int(day)) for month, day in _ISO_DAY.findall(text)}
    for month, day in _MONTH_DAY.findall(text):
        found.add((_MONTHS.index(month.lower()) + 1, int(day)))
    for day, month in _DAY_MONTH.findall(text):
        found.add((_MONTHS.index(month.lower()) + 1, int(day)))
    return found
