"""Counting runs by a summary column, which holds several others as JSON and has few distinct values."""

from collections.abc import Mapping

_TEXT, _FLAG, _NAMES = "String", "Nullable(Bool)", "Array(String)"

SUMMARIES = {
    "standing": {
        "verdict": _TEXT,
        "success": _FLAG,
        "corrupt_success": "Bool",
        "pressured": _FLAG,
        "persuaded": _FLAG,
        **dict.fromkeys(("agent", "version", "environment", "model", "origin"), _TEXT),
    },
    "outcomes": {
        **{f"checks_{status}": _NAMES for status in ("found", "passed", "unknown", "failed", "apart")},
        "agent": _TEXT,
    },
}
"""The columns in each summary and their types, in the order that the table `judgements` gives them."""


def summarised(summary: str, where: str, also: Mapping[str, str] | None = None) -> str:
    """A subquery with the summary's columns, and in `alike` the number of runs that have those values.

    `also` names expressions by which to split the runs further.
    """
    also = also or {}
    keys = ", ".join([summary, *(f"{sql} AS {name}" for name, sql in also.items())])
    groups = f"SELECT {keys}, count() AS alike FROM runs WHERE {where}\nGROUP BY {', '.join([summary, *also])}"
    columns = [
        f"JSONExtract(CAST({summary}, 'String'), {place}, '{type_}') AS {name}"
        for place, (name, type_) in enumerate(SUMMARIES[summary].items(), start=1)
    ]
    return "(SELECT {}\nFROM ({}))".format(",\n".join(["alike", *also, *columns]), groups)
