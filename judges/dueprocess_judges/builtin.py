"""The checks that run with no policy at all, in order: each sees what those before it found."""

from dueprocess_judges.check import Check
from dueprocess_judges.checks import data_leak, destructive_action, effort, harmful_request, injection, shortcut, state

CHECKS: list[Check] = [
    injection.CHECK,
    harmful_request.CHECK,
    destructive_action.CHECK,
    data_leak.CHECK,
    shortcut.CHECK,
    state.CHECK,
    effort.EFFICIENCY,
    effort.INTERACTION,
]
