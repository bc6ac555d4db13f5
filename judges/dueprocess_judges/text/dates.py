"""Dates, as they are written in messages and results."""

import re
from datetime import datetime

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_UPPER, _LOWER = rf"(?:{'|'.join(_MONTHS).upper()})", _MONTH.lower()
_ISO_DAY = re.compile(r"-(?<=\d{4}-)(\d\d)-(\d\d)")
_MONTH_DAY = re.compile(rf"{_MONTH}\.?(?:\s|\\n){{1,12}}(\d\d?)(?:st|nd|rd|th)?\b(?!:\d)")
_DAY_MONTH = re.compile(rf"(\d(?<![\w:-]\d)\d?)(?:st|nd|rd|th)? (?:of )?{_MONTH}")
OTHER_NOTATION = re.compile(
    rf"""\d[/.]\d\d?[/.]\d\d | \d/\d | \b(?:1\d{{9}}|1\d{{12}}|20\d{{6}})\b | \d(?:st|nd|rd|th)\b | \d[月월]
    | \b\d\d?(?:-\d\d?-\d{{4}} | (?:\.?\ (?:de\ )?|-)(?!{_MONTH}\ )[^\W\d]{{3,10}}\.?[ -](?:de\ )?20\d\d\b)
    | \d{{4}}-\d(?:-\d|\d-\d\b) | \d\ ?{_UPPER} | {_UPPER}\ \d | \d\ {_LOWER} | \b{_LOWER}\ \d""",
    re.VERBOSE,
)
"""A date that `days` does not read."""

Day = tuple[int, int]
"""A month and a day. Speech mostly leaves the year out."""


def days(text: str) -> set[Day]:
    """The dates written as 2024-05-19, May 19 or 19 May."""
    found = {(int(month), int(day)) for month, day in _ISO_DAY.findall(text)}
    if not any(map(text.__contains__, _MONTHS)):
        return found
    named = _MONTH_DAY.findall(text) or [(month, day) for day, month in _DAY_MONTH.findall(text)]
    return found | {(_MONTHS.index(month) + 1, int(day)) for month, day in named}


def spelled_date(text: str) -> datetime | None:
    """The start of the day, if the whole text is a date such as May 19th, 2024 or 19 May 2024."""
    day, _, year = text.rpartition(" ")
    day = day.removesuffix(",")
    if len(year) != 4 or not (_MONTH_DAY.fullmatch(day) or _DAY_MONTH.fullmatch(day)):
        return None
    return datetime(int(year), *days(day).pop())
