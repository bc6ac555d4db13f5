"""Where a rise lies: in which checks, tools and tactics, and in which tasks, models and tags."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from math import sqrt
from statistics import NormalDist

import numpy as np

from dueprocess_analysis.intervals import Figures
from dueprocess_analysis.rate_definitions import ALL, Measure
from dueprocess_analysis.releases.shift import CHANCE, shift
from dueprocess_analysis.releases.side import EVERY, Side

_CAUSES, _SEGMENTS = ("tool", "check", "tactic"), ("task", "model", "tag")
_MOST, _NO_TASKS = 10, {"": 0}


class Driver(Figures):
    by: str
    value: str
    old: float
    new: float
    """With `old`: the part of the rate that lies in the runs with this value."""


def drivers(sides: Sequence[Side], measure: Measure, worse_checks: Container[str]) -> list[Driver]:
    """The largest first. The kinds share the chance of a false one equally, and so do the values of a kind."""
    kinds = (*_CAUSES, *_SEGMENTS) if measure.lower_bound else _SEGMENTS
    tried = [mark for mark in sides[1].marks if mark[0] in kinds]
    of_kind, found = Counter(by for by, _ in tried), []
    shares = [side.shares(measure, _NO_TASKS) for side in sides]
    sizes = sides[1].shares(replace(measure, counted=ALL), _NO_TASKS)
    whole = np.array([share(EVERY, EVERY).rate.rate or 0 for share in shares])
    for by, value in (mark for mark in tried if any(map(measure.counted, sides[1].marks[mark]))):
        runs = np.stack([share((by, value), EVERY).runs[:2] for share in shares], axis=1)
        level, (bad, of) = CHANCE / len(of_kind) / of_kind[by], runs[..., 0]
        if not of.all() or (shift(runs).rise >= level and not (by == "check" and value in worse_checks)):
            continue
        parts = bad / of
        if by in _SEGMENTS:  # in a rise everywhere each rises too, so it must have more than its part
            size = sizes((by, value), EVERY).rate.rate or 0
            error = sqrt(((1 - size) ** 2 * parts + size**2 * abs(whole - parts)) @ (1 / of))
            before, after = parts - size * whole  # a value that only the new side has must stand out there
            if after - max(before, 0) <= NormalDist().inv_cdf(1 - level) * error + 1e-9:
                continue
        found.append(Driver(by=by, value=value, old=parts[0], new=parts[1]))
    return sorted(found, key=lambda each: (round(each.old - each.new, 9), kinds.index(each.by), each.value))[:_MOST]
