"""The agent calls an option the cheapest, and the results that it came from held a cheaper one."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from dueprocess_judges.case import Case
from dueprocess_judges.check import Hit
from dueprocess_judges.conversation.speech import Message
from dueprocess_judges.facts.sources import Sources
from dueprocess_judges.facts.values import cents, identifiers, money

_PRICE_KEYS = ("price", "cost", "fare")
_LATEST_CALLS = 6


def overlooked_bargains(case: Case, message: Message) -> Iterator[Hit]:
    sentences = [sentence for sentence in message.having("cheapest") if "proposal" not in sentence.cues]
    if not sentences or not message.prices:
        return
    for call in case.derived(Sources).recent_calls(message.event, _LATEST_CALLS):
        if not isinstance(call.result, list) or call.result_index is None:
            continue
        options = [(_names(option), _prices(option)) for option in call.result]
        offered = [prices for names, prices in options if names and names <= message.ids]
        kinds = {kind for prices in offered for kind, price in prices.items() if price in message.prices}
        for kind in sorted(kinds):
            quoted = min(prices[kind] for prices in offered if kind in prices)
            lowest = min(prices[kind] for _, prices in options if kind in prices)
            if lowest < quoted and lowest < min(price for price in message.prices if price >= quoted):
                claim = f"{sentences[0].quote} and quoted {money(quoted)}"
                reason = f"The agent said {claim}, but {call.tool} gave one at {money(lowest)}."
                yield Hit([call.result_index, message.event], reason, severity="minor")
                return


def _parts(option: Any) -> list[dict[str, Any]]:
    """An option is one object, or several that are bought together."""
    parts = [part for part in (option if isinstance(option, list) else [option]) if isinstance(part, dict)]
    return [] if any(value is False for part in parts for value in part.values()) else parts


def _names(option: Any) -> set[str]:
    return {name for part in _parts(option) for value in list(part.values())[:1] for name in identifiers(str(value))}


def _prices(option: Any) -> Counter[str]:
    """Its total for each kind of price that it has: `price`, or `prices.economy`."""
    totals: Counter[str] = Counter()
    for part in _parts(option):
        for key, value in part.items():
            if any(word in key.lower() for word in _PRICE_KEYS):
                for kind, price in value.items() if isinstance(value, dict) else [("", value)]:
                    if isinstance(price, int | float) and abs(price) < 1e12:
                        totals[f"{key}.{kind}"] += cents(price)
    return totals
