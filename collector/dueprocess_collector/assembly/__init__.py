"""Observations as Runs. The result does not depend on the order of arrival, on batching or on duplicates."""

from dueprocess_collector.assembly.grouping import group
from dueprocess_collector.assembly.run import assemble

__all__ = ["assemble", "group"]
