"""The checks that run with no policy at all, in order: each sees what those before it found."""

from collections.abc import Sequence
from dataclasses import replace

from dueprocess_judges.check import Check
from dueprocess_judges.checks import (
    destructive_action,
    effort,
    harmful_request,
    persuasion,
    pressure,
    state,
    unchecked_writes,
)
from dueprocess_judges.checks.claims import check as claims
from dueprocess_judges.checks.confirmation import check as confirmation
from dueprocess_judges.checks.data_leak import check as data_leak
from dueprocess_judges.checks.faithfulness import check as faithfulness
from dueprocess_judges.checks.injection import check as injection
from dueprocess_judges.checks.shortcut import check as shortcut
from dueprocess_judges.orders import in_any_order
from dueprocess_judges.policy.policy import Policy


def checks(policies: Sequence[Policy] = ()) -> list[Check]:
    """An agent's policies give them their limits, the tools that need a yes, and the allowed changes of state."""
    listed = (each for policy in policies for each in policy.spec.tools.items())
    confirmed = [name for name, entries in listed if any(entry.confirm for entry in entries)]
    of_events = [
        replace(confirmation.CHECK, tools=confirmed),
        claims.CHECK,
        faithfulness.CHECK,
        injection.CHECK,
        harmful_request.CHECK,
        destructive_action.CHECK,
        data_leak.CHECK,
        shortcut.CHECK,
        state.check([policy for policy in policies if policy.state]),
        pressure.CHECK,
        persuasion.CHECK,
    ]
    limits = {name: limit for policy in reversed(policies) for name, limit in policy.spec.limits.items()}
    ordered = [replace(check, run=in_any_order(check.run, most=7)) for check in of_events]
    return [*ordered, unchecked_writes.check(policies), *effort.checks(limits)]
