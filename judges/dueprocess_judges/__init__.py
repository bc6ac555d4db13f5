"""Policies, checks and the gate. `__all__` is what a plug-in check may import; the modules are private."""

from dueprocess_judges.case import Call, Case
from dueprocess_judges.check import Check, Hit, Result

__all__ = ["Call", "Case", "Check", "Hit", "Result"]
