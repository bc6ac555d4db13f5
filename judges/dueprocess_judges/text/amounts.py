"""Amounts of money and other numbers, in the notation of any locale. All are in hundredths."""

import re
from collections.abc import Iterable

from dueprocess_judges.text.wordlists import finder

Amount = tuple[int, ...]
"""Each way to read what was written, the likeliest first: `€1.250` is 1250 or 1.25. It is wrong only if all are."""

_GROUP_MARKS = "'’ \u00a0\u2009\u202f"
_MORE_DIGITS = rf"\d{{0,14}}(?:[.,]\d{{1,20}}|[{_GROUP_MARKS}]\d{{3}}(?!\d)){{0,6}}"
NUMBER = rf"\d{_MORE_DIGITS}"
"""Digits, with the marks that may join them. `readings` says what they are worth."""
_PLAIN = re.compile(r"\d{1,15}(?:\.\d+|,\d\d?)?")
_GROUPED = re.compile(
    rf"""(?P<whole>(?!0)\d\d?\d? (?P<mark>[.,{_GROUP_MARKS}]) (?:(?:\d{{3}}|(?<=,)\d\d)(?P=mark)){{0,5}} \d{{3}})
    (?:(?!(?P=mark))[.,](?P<fraction>\d+))?""",
    re.VERBOSE,
)
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
"""Commas that are placed in any other way may be those of a list."""

_SIGNS = "$€£¥₹₩₽₺₪₫฿₴₦₱"
_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|MXN|MYR|NGN|NOK|NZD|"
    r"PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR|Rs\.?|SFr\.?|kr\.?|zł|Kč"
)
_NAMES = "dollars|euros|pounds|francs|rupees|pesos|kronor|kroner|yen|yuan"
CURRENCY = rf"[{_SIGNS}]|[A-Z]{{1,2}}\$|{_CODES}"
_CURRENCY = re.compile(rf"(?:[{_SIGNS}]|(?<![^\W\d])(?:{_CODES}|(?P<name>{_NAMES})))(?![^\W\d])")
_SIGN = re.compile(rf"[{_SIGNS}](?![^\W\d])")
_may_spell_currency = finder(f"{_CODES}|{_NAMES}")
"""Most text has only signs, which `re` finds nine times faster than words."""
_SCALE = r"(?i:[kmb]|mm|[mb]n|thousand|lakhs?|crores?|(?:m|b|tr)illion)\b"
_AFTER = re.compile(rf"([^\S\n]?)({NUMBER})(?![.,:]?\d| ?{_SCALE})( [^\W\d])?")
_OTHER_MARKS = re.compile(r"[，．٬٫](?<=[０-９٠-٩۰-۹].)(?=\d)|€(?<=\d€)(\d\d)\b")
"""Those of full-width and Arabic digits, and the French `12€50`."""
_BEFORE = re.compile(rf"(?<![\w.,])(?<!\d[:/])({NUMBER})(?:[.,][-–])?[^\S\n]?\Z")
_LONGEST = 32
_BARE_PRICE = re.compile(rf" is (?:(?<=balance is )|(?<=total is )|(?<=price is ))({NUMBER})(?<=[.,]\d\d)\b")
_FIGURE = re.compile(rf"\d(?<![\w.]\d)(?<!\w-\d)(?<!\d[:/]\d){_MORE_DIGITS}(?![-:/]?\d)")


def money(amount: int) -> str:
    """An amount in cents as a reason shows it."""
    return f"{abs(amount) / 100:,.2f}".removesuffix(".00")


def readings(number: str) -> Amount:
    """What `1,250.50`, `1.250,50`, `1 250,50`, `1'250.50` or `1,25,000` is worth. Empty if it is not one number."""
    if len(number) < 16 and number.isdecimal():
        return (int(number) * 100,)
    plain = (round(100 * float(number.replace(",", "."))),) if _PLAIN.fullmatch(number) else ()
    if grouped := _GROUPED.fullmatch(number):
        whole = "".join(filter(str.isdecimal, grouped["whole"]))
        return round(100 * float(f"{whole}.{grouped['fraction'] or 0}")), *plain
    return plain


def amounts(text: str) -> list[Amount]:
    """The numbers that have a currency before or after them; or if there are none, a balance, total or price."""
    found, end, text = [], 0, _with_plain_marks(text)
    for currency in (_CURRENCY if _may_spell_currency(text) else _SIGN).finditer(text):
        after = None if currency.lastgroup == "name" else _AFTER.match(text, currency.end())
        amount = _after_currency(after[2], is_before_word=bool(after[3])) if after else ()
        # "2 $50 vouchers" has one amount, but in "50 USD 2 days ago" the currency may belong to either number.
        if not after or after[1]:
            before = _BEFORE.search(text, max(end, currency.start() - _LONGEST), currency.start())
            amount += _before_currency(before[1]) if before else ()
        end = after.end(2) if after else currency.end()
        found.append(amount)
    return list(filter(None, found if any(found) else map(readings, _BARE_PRICE.findall(text))))


def _with_plain_marks(text: str) -> str:
    if text.isascii():
        return text
    return _OTHER_MARKS.sub(lambda mark: f",{mark[1]}€" if mark[1] else "," if mark[0] in "，٬" else ".", text)


def _after_currency(number: str, *, is_before_word: bool) -> Amount:
    """An ordinary space may group digits, or part two numbers: "$5 100 times"."""
    whole = readings(number)
    first, _, rest = number.rpartition(" ")
    may_be_two = first and (not whole or (is_before_word and rest.isdecimal() and rest[0] != "0"))
    return whole + _after_currency(first, is_before_word=True) if may_be_two else whole


def _before_currency(number: str) -> Amount:
    """The same for "flight 12 250 dollars"."""
    parts = number.split(" ")
    ends = (" ".join(parts[at:]) for at, part in enumerate(parts) if not at or part[0] != "0")
    return tuple(value for end in ends for value in readings(end))


def prices(text: str) -> list[int]:
    """Every reading of every amount."""
    return [price for amount in amounts(text) for price in amount]


def each_way(found: Iterable[Amount]) -> tuple[list[int], list[int]]:
    """Amounts that are to be added up: all in their first reading, and all in their last."""
    pairs = [(amount[0], amount[-1]) for amount in found]
    return [first for first, _ in pairs], [last for _, last in pairs]


def figures(text: str) -> list[int]:
    """Every reading of every number that is no part of an id, a date or a time. `10,20` gives 10.20, 10 and 20."""
    found: list[int] = []
    text = _with_plain_marks(text)
    for number in _FIGURE.findall(_CURRENCY.sub("$", text) if _may_spell_currency(text) else text):
        found += readings(number)
        if " " in number or ("," in number and not _THOUSANDS.fullmatch(number)):
            found += [value for part in number.split(" " if " " in number else ",") for value in figures(part)]
    return found
