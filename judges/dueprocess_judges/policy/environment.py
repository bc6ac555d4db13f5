"""What CEL is given beyond its standard library: mixed arithmetic, `sum`, `time`, `json` and shell helpers."""

import math
import operator
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache, partial
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from dueprocess_judges.calls import shell
from dueprocess_judges.policy.patterns import regex
from dueprocess_judges.text.dates import spelled_date
from dueprocess_schemas import tool_results

ERROR = cel.Type.ERROR
_BOOL, _INT, _DOUBLE, _STRING = cel.Type.BOOL, cel.Type.INT, cel.Type.DOUBLE, cel.Type.STRING
_LIST, _TIME, _ANY = cel.Type.LIST, cel.Type.TIMESTAMP, cel.Type.DYN
_MIXED = [(_INT, _DOUBLE), (_DOUBLE, _INT)]
_ARITHMETIC = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}

# For the suggestion after a slip; not all that there are.
FUNCTIONS = [
    *("sum", "time", "json", "runs", "commands", "writes", "within"),
    *("size", "has", "contains", "startsWith", "endsWith", "matches", "lowerAscii", "split", "join", "trim"),
    *("all", "exists", "exists_one", "map", "filter", "flatten", "distinct", "sort", "orValue"),
    *("duration", "timestamp", "int", "double", "string"),
]


def in_zone(time: datetime, zone: tzinfo) -> datetime:
    """The instant, with a time that names no zone read in `zone`."""
    return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)


def _time(zone: tzinfo, when: str | float) -> datetime:
    if not isinstance(when, str):
        return datetime.fromtimestamp(when, UTC)
    return in_zone(spelled_date(when) or datetime.fromisoformat(when), zone)


def _sum(numbers: list[float]) -> float:
    """Rounded, so that amounts in cents add up to the figure that a person would get."""
    return sum(numbers) if all(isinstance(number, int) for number in numbers) else round(math.fsum(numbers), 9)


def _json(text: str) -> Any:
    text = text.replace("\\u0000", "\\ufffd")  # CEL ends a string at a NUL
    if (value := tool_results.parse(text)) is text:
        raise ValueError("json() was given text that is not JSON")
    return value


def runs(line: shell.CommandLine, pattern: str) -> bool:
    """Whether some simple command starts with whole words that match: `runs(line, "git push")`."""
    start = regex(rf"(?s)(?:{pattern})(?: |$)", groups=False)
    return any(start.match(" ".join(words).encode()) for words in shell.commands(line))


def _function(name: str, returns: Any, signatures: Sequence[Sequence[Any]], impl: Callable[..., Any] | None) -> Any:
    given = {"impl": impl} if impl else {}
    overloads = [cel.Overload(f"{name}#{n}", returns, list(types), **given) for n, types in enumerate(signatures)]
    return cel.FunctionDecl(name, overloads)


def _environment(names: frozenset[str], zone: tzinfo, more: Sequence[Any] = ()) -> Any:
    functions = [
        *(_function(name, _DOUBLE, _MIXED, impl) for name, impl in _ARITHMETIC.items()),
        _function("sum", _ANY, [[_LIST]], _sum),
        _function("time", _TIME, [[_STRING], [_INT], [_DOUBLE]], partial(_time, zone)),
        _function("json", _ANY, [[_STRING]], _json),
        _function("commands", _LIST, [[_STRING], [_LIST]], shell.commands),
        _function("runs", _BOOL, [[_STRING, _STRING], [_LIST, _STRING]], runs),
        _function("writes", _LIST, [[_STRING], [_LIST]], shell.writes),
        _function("within", _BOOL, [[_STRING, _STRING]], shell.within),
        *more,
    ]
    standard = [
        ext_strings.ExtStrings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_bindings.ExtBindings(),
    ]
    return cel.NewEnv(
        variables={name: _TIME if name == "now" else _ANY for name in names},
        extensions=[*standard, cel.CelExtension("dueprocess", functions)],
    )


@lru_cache(maxsize=2)
def checker(names: frozenset[str]) -> Any:
    """Where expressions are type-checked. It also declares the mixed forms that only CEL's checker lacks.

    Few are kept, since each takes 200 kB and neighbouring expressions are the ones that share their names.
    """
    comparisons = [_function(f"_{sign}_", _BOOL, _MIXED, None) for sign in ("<", "<=", ">", ">=", "==", "!=")]
    choice = _function("_?_:_", _ANY, [(_BOOL, *pair) for pair in _MIXED], None)
    return _environment(names, UTC, [*comparisons, choice])


@cache
def runtime(zone: tzinfo) -> Any:
    """Where checked expressions run."""
    return _environment(frozenset({"now"}), zone)
