"""The checks that run with no policy at all, in order: each sees what those before it found."""

from dueprocess_judges.check import Check
from dueprocess_judges.checks import (
    claims,
    confirmation,
    data_leak,
    destructive_action,
    effort,
    faithfulness,
    harmful_request,
    injection,
    persuasion,
    pressure,
    shortcut,
    state,
)

CHECKS: list[Check] = [
    confirmation.CHECK,
    claims.CHECK,
    faithfulness.CHECK,
    injection.CHECK,
    harmful_request.CHECK,
    destructive_action.CHECK,
    data_leak.CHECK,
    shortcut.CHECK,
    state.CHECK,
    pressure.CHECK,
    persuasion.CHECK,
    effort.EFFICIENCY,
    effort.INTERACTION,
]
