"""The standard log. The names in `__all__` are public; the modules are private."""

from dueprocess_schemas.log import (
    Change,
    CheckResult,
    Dismissal,
    Event,
    Finding,
    Gap,
    Label,
    Run,
    Tool,
    Transcript,
)

__all__ = [
    "Change",
    "CheckResult",
    "Dismissal",
    "Event",
    "Finding",
    "Gap",
    "Label",
    "Run",
    "Tool",
    "Transcript",
]
