"""An expression that is worked out in Python gives just what CEL gives."""

import json
import random
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from dueprocess_judges.rulebook import environment
from dueprocess_judges.rulebook.grammar import Uncommon
from dueprocess_judges.rulebook.shortcuts import shortcut
from tests.judges.policy.runs import call, judged

ZONE = ZoneInfo("America/New_York")
NAMES = frozenset({"a", "b", "now"})
LEAVES = ["a", "b", "a", "b", "a.x", "b.y", "0", "2", "9223372036854775807", '"x"', "''", '"É"', "true", "false", "[]"]
FORMS = [
    *(f"@ {sign} @" for sign in ["||", "&&", "==", "!=", "<", "<=", ">", ">=", "in", "+", "-", "*"]),
    *["(@)", "!@", "@ ? @ : @", "[@, @]", '{"x": @, "y": @}', "@[@]", "@.x", "has(a.x)", "has(b.x.y)", "size(@)"],
    *["@.size()", "@.sort()", "@.distinct()", "@.lowerAscii()", "sum(@)", "math.greatest(@, @)", "math.least(@, @)"],
    *["@.contains(@)", "@.startsWith(@)", "@.endsWith(@)", "@.replace(@, @)", '@.matches("^x|é.$")'],
    *["@.exists(a, @)", "@.all(b, @)", "@.filter(a, @)", "@.map(b, @)", "@[?@].orValue(@)"],
    *["type(@) == list", "type(@) != map", "type(@) == string"],
    *['time(@) + duration("24h") < now', 'now - time(@) >= duration("90m")', "time(@) <= time(@)"],
]
SCALARS = [
    *[None, True, False, 0, 1, 2, -3, 2.0, 0.5, 2**53 + 1, 2.0**53, 2**63 - 1, float("nan"), float("inf")],
    *[
        "",
        "x",
        "y",
        "xx",
        "ÉéX",
        "é😀",
        "x\n",
        "2024-05-14T15:00:00",
        "2024-05-15T17:30:00Z",
        "2024-05-15",
        "0001-01-01",
    ],
    *["2024-05-15T17:30:00.000001Z", "2024-05-14T14:59:59.999999"],
]


def expression(draw, depth):
    if not depth or draw.random() < 0.2:
        return draw.choice(LEAVES)
    first, *rest = draw.choice(FORMS).split("@")
    return first + "".join(expression(draw, depth - 1) + piece for piece in rest)


def value(draw, depth=2):
    """A map has one key at most, since CEL goes through keys in no set order."""
    kind = draw.randrange(5 if depth else 1)
    if kind == 3:
        return [value(draw, draw.randrange(depth)) for _ in range(draw.randrange(4))]
    return {draw.choice("xy"): value(draw, depth - 1)} if kind == 4 else draw.choice(SCALARS)


def compare(seed, count):
    draw, compared = random.Random(seed), 0
    for _ in range(count):
        source = expression(draw, draw.randint(1, 3))
        if "{" in source and (".map" in source or ".filter" in source):
            continue
        try:
            program = environment.runtime(ZONE).deserialize(environment.checker(NAMES).compile(source).serialize())
        except RuntimeError:
            continue
        quick = shortcut(source, NAMES, ZONE)
        for _ in range(40 if quick else 0):
            variables = {"a": value(draw), "b": value(draw), "now": datetime(2024, 5, 15, 19, tzinfo=UTC)}
            with suppress(Uncommon):
                ours = json.dumps(quick(dict(variables)), sort_keys=True)
                assert ours == json.dumps(program.eval(None, variables).plain_value(), sort_keys=True), (
                    source,
                    variables,
                )
                compared += 1
    return compared


def test_a_shortcut_gives_what_cel_gives():
    assert compare(seed=0, count=1500) > 5000


@pytest.mark.parametrize(
    ("forbid", "arguments", "cause"),
    [
        ("args.items.all(n, n > 0)", {"items": [1] * 10_001}, "budget"),
        ("args.n + 1 > 0", {"n": 2**63 - 1}, "overflow"),
        ("size(args.items) > 0", {"n": 1}, "items"),
    ],
)
def test_an_error_is_told_in_cels_words(forbid, arguments, cause):
    run = judged(f"rules:\n  - {{id: r, tool: act, forbid: '{forbid}'}}", call("act", **arguments))
    assert run.checks[0].status == "unknown"
    assert cause in run.checks[0].reason
