"""The checks that run with no policy at all, in order: each sees what those before it found."""

from dueprocess_judges.check import Check
from dueprocess_judges.checks import effort, state

CHECKS: list[Check] = [
    state.CHECK,
    effort.EFFICIENCY,
    effort.INTERACTION,
]
