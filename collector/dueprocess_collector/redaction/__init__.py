"""Replaces secrets and personal data with keyed tokens, such as `[card:3fa9c2d17b40]`, before they are stored."""

from dueprocess_collector.redaction.redactor import Redactor

__all__ = ["Redactor"]
