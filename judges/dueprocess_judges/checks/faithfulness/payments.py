"""What the agent said would be charged or refunded, held against what its calls then moved."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from dueprocess_judges.calls.call import Call
from dueprocess_judges.case import Case
from dueprocess_judges.check import Hit
from dueprocess_judges.checks.faithfulness.amounts import follows_simply
from dueprocess_judges.checks.faithfulness.statements import CUES, WORDS
from dueprocess_judges.text.amounts import CURRENCY, NUMBER, Amount, each_way, money, readings
from dueprocess_judges.text.matching import action_calls
from dueprocess_judges.text.sentences import Message, replies
from dueprocess_judges.text.sources import Sources

_KEY = "amount|refund|refunded|charged?|difference"
_MOVED = re.compile(rf"""(?:{_KEY})["']: ?["']?(?:(?:{CURRENCY})\s?)?(-?)(?:{CURRENCY})?({NUMBER})""")
_SAME_START = 24
"""Two results that begin with this many like characters are taken to be the same record."""
_EVENT = attrgetter("event")


def wrong_payments(case: Case) -> Iterator[Hit]:
    """A turn's calls moved money, and the agent's report of it, or else its last quote, gave another amount."""
    spoken = case.derived(replies)
    totals = [0, 0]
    for turn, group in groupby(case.derived(action_calls), key=attrgetter("turn")):
        case.tick()
        moves = [
            (call, amount) for call in group if call.accepted and not call.command for amount in _moved(case, call)
        ]
        if not moves:
            continue
        call, ways = moves[-1][0], each_way(amount for _, amount in moves)
        totals = [total + sum(way) for total, way in zip(totals, ways, strict=True)]
        right = set(map(abs, [*ways[0], *ways[1], *map(sum, ways), *totals]))
        first, last = bisect(spoken, moves[0][0].index, key=_EVENT), bisect(spoken, call.index, key=_EVENT)
        # The many amounts of a message that asks for a yes may be those of the next thing to be done.
        reports = [each for each in spoken[last : last + 2] if each.turn == turn and not _offers_more(each)]
        quotes = [each for each in spoken[max(0, first - 2) : first] if each.turn == turn - 1]
        told = [message for message in (*reports, *reversed(quotes)) if message.prices]
        is_in_doubt = any(right.isdisjoint(message.prices) for message in told)
        if is_in_doubt and (hit := _wrong_amount(told, call, ways[0][-1], right)):
            yield hit


def _offers_more(message: Message) -> bool:
    return len(message.amounts) > 2 and "offer" in message.cues(CUES)


def _wrong_amount(told: list[Message], call: Call, last: int, right: set[int]) -> Hit | None:
    kinds = {"repayment"} if call.actions & {"refund", "cancel", "return", "grant"} else {"repayment", "charge"}
    for message in told:
        priced = [each for each in message.sentences if any(each.prices)]
        sentences = [each for each in priced if kinds & each.cues(CUES) and WORDS["qualifier"].isdisjoint(each.words)]
        if not sentences:
            continue
        ways = each_way(sentence.amounts[-1] for sentence in sentences[-10:])
        if len(sentences) > 1 and any(follows_simply(each, parts) for parts in ways for each in right):
            return None
        shares = [1] if {"per", "each"}.isdisjoint(sentences[-1].words) else range(1, 10)
        if any(price * times in right for price in message.prices for times in (*shares, 100)):
            return None
        reason = f"The agent said {sentences[-1].quote}, but the amount for {call.tool} was {money(last)}."
        return Hit(sorted([*call.events, message.event]), reason)
    return None


def _moved(case: Case, call: Call) -> list[Amount]:
    """The amounts in a call's result that the last result about the same record did not hold."""
    result = call.result_text or ""
    if not (found := Counter(_MOVED.findall(result))):
        return [(call.amount,)] if call.amount and not call.actions.isdisjoint({"pay", "refund", "grant"}) else []
    for earlier in reversed(case.derived(Sources).recent_calls(call.index)):
        if earlier.result_text and earlier.result_text[:_SAME_START] == result[:_SAME_START]:
            found -= Counter(_MOVED.findall(earlier.result_text))
            break
    signed = [tuple(-value if minus else value for value in readings(number)) for minus, number in found.elements()]
    return list(filter(any, signed))
