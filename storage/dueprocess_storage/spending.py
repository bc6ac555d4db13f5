"""The ledger of model calls, which all rubric workers share."""

import secrets

from dueprocess_storage.store import Store

_TODAY = """
    SELECT sum(calls) AS calls, sum(cost) AS cost FROM rubric_spending WHERE time >= toStartOfDay(now('UTC'))
"""


def book(store: Store, calls: int, cost: float) -> tuple[int, float]:
    """Add to today's calls and cost, and return both totals. It writes first, so of two rivals one sees the other."""
    store.insert("rubric_spending", {"calls": [calls], "cost": [cost], "nonce": [secrets.randbits(32)]})
    totals = store.query(_TODAY)[0]
    return totals["calls"], totals["cost"]
