"""Amounts of money, and measures, that the log neither gave nor lets one work out. All are in hundredths."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, combinations, islice, pairwise

from dueprocess_judges.case import Case
from dueprocess_judges.check import Hit
from dueprocess_judges.checks.faithfulness.statements import PHRASES, WORDS, is_stated
from dueprocess_judges.text.amounts import NUMBER, Amount, figures, money, prices, readings
from dueprocess_judges.text.dates import days
from dueprocess_judges.text.language import is_english
from dueprocess_judges.text.sentences import Message, Sentence, speech
from dueprocess_judges.text.sources import Sources
from dueprocess_judges.text.wordlists import by_word
from dueprocess_judges.text.words import words

_COUNT_WORDS = by_word(PHRASES, "counts")
_MEASURE = re.compile(r"(\d(?<![\w.,:/-]\d)\d{0,9}[.,]\d\d?) ?([^\W\d_]{2,12})\b")
_PERCENT = re.compile(r"(\d{1,2}(?:\.\d{1,3})?) ?(?:%|percent)|(?:percent|pct)\w*\W{1,4}(\d{1,2}(?:\.\d{1,3})?)")
_RATE = re.compile(r"(?<![\d.])\d{1,3}\.\d{3,6}|(?<![\d.])0\.\d\d?|(?<=rate\": )\d\.\d\d?")
_QUOTED_DIGITS = re.compile(r'(?:id|number|zip|four|code)": ?"\d{1,20}"')
_KEYED = re.compile(rf"""\b(\w{{1,40}})["']?: -?({NUMBER})(?![\d:/-]|[.,]\d)""")
_LIST = re.compile(r"\[[^\[\]]*\]")
_IN_WORDS = re.compile(
    r"\d[kKM]\b|\b(?:hundred|thousand|grand|lakh|crore|[mb]illion|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b"
)
_LATEST = 40
"""How many earlier amounts a calculation may draw on."""
_MANY_FIGURES = 3000
"""In more characters than this, some calculation gives any whole amount, so only those with cents are doubted."""
_LARGEST_COUNT = 60
_MOST_WAYS = 2000
"""With more ways than this to combine the figures, one of them would give any amount, so none is doubted."""
_FEW = 10


def unfounded_amounts(case: Case) -> Iterator[Hit]:
    log = case.derived(Sources)
    said: dict[int, None] = {}
    for message in case.derived(speech):
        case.tick()
        if not (stated := [value for amount in _amounts(log, message) for value in amount]):
            continue
        new = [value for value in dict.fromkeys(stated) if value and value not in said]
        earlier = [*islice(reversed(said), _LATEST)][::-1]
        said |= dict.fromkeys(stated)
        wrong = _unexplained(case, message, new, earlier) if 0 < len(new) <= _LATEST else []
        for sentence in message.sentences if wrong else ():
            own = [amount[0] for amount in _amounts(log, sentence) if set(amount).issubset(wrong)]
            if own and is_stated(case, sentence):
                reason = f"The agent said {sentence.quote}, but {money(own[0])} is in no result and follows from none."
                is_sure = WORDS["finance"].isdisjoint(message.words)
                yield Hit([message.event], reason, severity=None if is_sure else "minor")


def _amounts(log: Sources, text: Message | Sentence) -> list[Amount]:
    """Sums of money, and decimals in a unit that a result has a field for: "8.7 GB" and `used_gb`."""
    measures = _MEASURE.findall(text.text)[:_LATEST]
    return text.amounts + [
        readings(number) for number, unit in measures if f'_{unit.lower()}":' in log.recent(text.event)
    ]


def _unexplained(case: Case, message: Message, new: list[int], earlier: list[int]) -> list[int]:
    log = case.derived(Sources)
    text = log.recent(message.event)
    new = [amount for amount in new if f": {amount / 100}," not in text]  # Most are found so, with no parsing.
    if len(text) > _MANY_FIGURES or (new and _IN_WORDS.search(text)):
        new = [amount for amount in new if amount % 100]
    if not new:
        return []
    spoken = [amount for amount in dict.fromkeys([*earlier, *message.prices]) if amount not in new]
    new = [each for each in new if not (follows_simply(each, spoken) or log.gave(figures, each, message.event))]
    if not new:
        return []
    # What it put in a call that went through is so.
    text += " ".join(str(call.arguments) for call in log.recent_calls(message.event) if call.accepted)
    talk = f"{text[-_MANY_FIGURES:]}\n{message.text}"
    counts = _counts(talk) | (set() if case.derived(is_english) else set(range(2, 13)))
    rates, shown = {*_rates(talk), *log.in_prompt(_rates)}, _figures_by_key(text)
    named = [*sorted(log.in_prompt(prices)), *(each for each in [*earlier, *message.prices] if each not in new)]
    if not case.derived(is_english):  # The next word may be "million".
        new = [each for each in new if all(abs(big / 10**power - each) > 50 for big in shown for power in range(3, 10))]
    while True:  # Each amount that is worked out may serve to work out another.
        known = shown + [each for each in dict.fromkeys(named) if each not in shown]
        few = known if len(known) <= _FEW else [*dict.fromkeys(named)][-_FEW:]
        found = [
            each for each in new if follows_simply(each, known, counts) or _follows_in_steps(each, few, counts, rates)
        ]
        if not found:
            return new
        named, new = named + found, [amount for amount in new if amount not in found]


def _figures_by_key(text: str) -> list[int]:
    """Those under one key come together, so that their sum is that of some neighbours."""
    text = _QUOTED_DIGITS.sub(" ", text)
    keyed = sorted(
        (pair for pair in _KEYED.findall(text) if pair[0] not in WORDS["no_money"]), key=lambda pair: pair[0]
    )
    return list(filter(None, figures("\n".join([*(number for _, number in keyed), _KEYED.sub(" ", text)]))))


def _counts(text: str) -> set[int]:
    """Whole numbers that are no prices, in digits or words; the lengths of lists; and the days between dates."""
    counts = {figure // 100 for figure in set(figures(text)) - set(prices(text)) if figure % 100 == 0}
    counts |= {int(_COUNT_WORDS[word]) for word in _COUNT_WORDS.keys() & words(text)}
    counts |= {items.count("}") or items.count(",") + 1 for items in _LIST.findall(text)}
    counts |= {
        last - first + extra for first, last in pairwise(sorted(day for _, day in days(text))) for extra in (0, 1)
    }
    return {count for count in counts if 1 < count <= _LARGEST_COUNT}


def _rates(text: str) -> list[float]:
    """Percentages and exchange rates, as factors."""
    rates = [float(rate) for rate in _RATE.findall(text) if float(rate)]
    shares = [float(before or after) / 100 for before, after in _PERCENT.findall(text)] + rates
    return [factor for share in shares for factor in (share, 1 + share, 1 - share)] + [1 / rate for rate in rates]


def follows_simply(amount: int, figures: Sequence[int], counts: Collection[int] = ()) -> bool:
    """Whether it is a figure, a sum or difference of two, or the sum of some neighbours; perhaps times a count."""
    known, running = set(figures), set(accumulate(figures, initial=0))
    units = {amount} | {amount // count for count in counts if amount % count == 0}
    return (
        amount * 100 in known  # The result gave it in cents.
        or (amount % 100 == 0 and any(abs(figure - amount) <= 50 for figure in known))
        or any(unit + each in known or (unit - each in known and unit != 2 * each) for unit in units for each in known)
        or any(start + unit in running for unit in units for start in running)
    )


def _follows_in_steps(amount: int, figures: Sequence[int], counts: Collection[int], rates: Collection[float]) -> bool:
    """Whether a longer calculation on a `_FEW` figures gives it: lines of a bill, a share, a tax, an exchange."""
    known = set(figures)
    lines = known | {figure * count for figure in known for count in counts}
    if len(lines) * len(known) > _MOST_WAYS:
        return True
    sums = {0}
    for figure in figures:
        sums |= {total + figure for total in sums}
    pairs = {line + other for line, other in combinations(lines, 2)}
    scaled = {round(base * rate) + slip for base in lines | sums for rate in rates for slip in (-1, 0, 1)}
    scaled |= {base // count + slip for base in known | {sum(figures)} for count in counts for slip in (0, 1)}
    return any(amount - line in pairs or line - amount in lines for line in lines | {0}) or any(
        each - amount in pairs or abs(each - amount) in sums or amount + each in pairs or amount - each in scaled
        for each in known | {0}
    )
