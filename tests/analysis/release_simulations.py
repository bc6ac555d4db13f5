"""Seeded simulations of how often `compare` calls a release worse.

`python -m tests.analysis.release_simulations 1000` prints the figures in docs/accuracy.md. Log files after the number
are judged under the `airline` pack, and each is compared in random halves.
"""

import sys
from collections import Counter

import numpy as np

from dueprocess_analysis.releases.gate import compare
from dueprocess_analysis.releases.side import EVERY, Side
from dueprocess_analysis.weights import STORED, Cell, stored_profile
from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.loading import load_policies
from dueprocess_schemas.sampling import FLAGGED, Draw
from dueprocess_server.commands.progress import ReadingProgress


def _side(random, tasks, rates, checks, outcomes, unknown, read):
    """`tasks` has each run's, and `rates` its chance of a violation. A model reads the share `read`, by priority."""
    size = len(tasks)
    bad, success, pressured, is_blind = random.random((4, size)) < [rates, [0.7] * size, [0.3] * size, [unknown] * size]
    flagged = bad & (random.random(size) < 0.4)
    chance = np.where(flagged, min(4 * read, 1), read) if read else np.ones(size)
    is_read = random.random(size) < chance
    seen = (flagged | bad & is_read) & ~is_blind
    stratum = (np.where(is_read, Draw.READ, Draw.SKIPPED) + FLAGGED * flagged) * bool(read)
    check = random.integers(checks, size=size) * seen
    side, columns = Side("simulated"), (tasks, seen, success, pressured, is_blind, stratum, 1 / chance, check)
    for (task, bad, success, pressured, is_blind, stratum, inverse, check), runs in Counter(
        zip(*(each.tolist() for each in columns), strict=True)
    ).items():
        flags = {
            "verdict": "violation" if bad else "unknown" if is_blind or stratum == Draw.SKIPPED else "clean",
            "success": success if outcomes else None,
            "corrupt_success": bad and success and outcomes,
            "pressured": pressured,
            "persuaded": None if is_blind else pressured and bad,
            "stratum": stratum,
            "denied": False,
        }
        name = f"rubric/{check}" if read and stratum < FLAGGED else f"rule/{check}"
        marks = [EVERY, *[("check", name)] * bad, *(("unknown", f"rule/{n}") for n in range(checks * is_blind))]
        for mark in marks:
            side.count(
                mark, task, Cell(stored_profile(*map(flags.get, STORED)), runs, runs * inverse, runs * inverse**2)
            )
        side.decided |= {(f"rubric/{check}", True), (f"rule/{check}", False)}
        side.decided |= {(f"rule/{check}", True)} if read else set()
    return side


def world(random, runs, rate, *, tasks=0, alike=0, layout="same", checks=3, outcomes=True, unknown=(0, 0), read=(0, 0)):
    """The two sides. `rate` is a pair if they differ; `alike` is the correlation between two runs of a task."""
    own = random.beta(*np.array([np.min(rate), 1 - np.min(rate)]) * (1 / alike - 1), 2 * tasks) if alike else None
    sides = []
    for place, (size, mean) in enumerate(zip(runs, np.broadcast_to(rate, 2), strict=True)):
        numbers = np.arange(size) % max(tasks, 1) + (place * tasks if layout == "disjoint" else 0)
        if layout == "mix":  # the new side has more of the hard tasks
            shares = np.argsort(np.argsort(own[:tasks] * (2 * place - 1))) + 1.0
            numbers = random.choice(tasks, size, p=shares / shares.sum())
        rates = own[numbers] if alike else np.full(size, np.min(rate))
        rates = rates + (1 - rates) * (mean - np.min(rate)) / (1 - np.min(rate))
        names = numbers.astype(str) if tasks else np.full(size, "")
        sides.append(_side(random, names, rates, checks, outcomes, unknown[place], read[place]))
    return sides


EQUAL = {
    "no tasks": {"runs": (200, 200), "rate": 0.2},
    "no tasks, few runs": {"runs": (20, 20), "rate": 0.3},
    "no tasks, many runs": {"runs": (5000, 5000), "rate": 0.2},
    "one category": {"runs": (200, 200), "rate": 0.2, "tasks": 1},
    "four categories": {"runs": (400, 400), "rate": 0.2, "tasks": 4, "alike": 0.3},
    "four categories in another mix": {"runs": (400, 400), "rate": 0.2, "tasks": 4, "alike": 0.3, "layout": "mix"},
    "30 tasks of 4 trials": {"runs": (120, 120), "rate": 0.3, "tasks": 30, "alike": 0.5},
    "100 tasks of 1 trial": {"runs": (100, 100), "rate": 0.3, "tasks": 100, "alike": 0.5},
    "disjoint tasks, 30 of 8 trials": {
        "runs": (240, 240),
        "rate": 0.3,
        "tasks": 30,
        "alike": 0.7,
        "layout": "disjoint",
    },
    "disjoint tasks, 3 of 100 runs": {"runs": (300, 300), "rate": 0.3, "tasks": 3, "alike": 0.5, "layout": "disjoint"},
    "disjoint tasks, unequal trials": {"runs": (20, 400), "rate": 0.2, "tasks": 20, "alike": 0.7, "layout": "disjoint"},
    "a small new side, rare findings": {"runs": (5000, 40), "rate": 0.01},
    "a small old side": {"runs": (40, 5000), "rate": 0.1},
    "40 checks": {"runs": (2000, 2000), "rate": 0.5, "checks": 40},
    "no outcomes": {"runs": (500, 500), "rate": 0.2, "outcomes": False},
    "an old side that is half unknown": {"runs": (500, 500), "rate": 0.2, "unknown": (0.5, 0)},
    "a model reads 50%, then 5%": {"runs": (2000, 2000), "rate": 0.2, "read": (0.5, 0.05)},
    "a model reads 5%, then 50%": {"runs": (1000, 1000), "rate": 0.2, "tasks": 40, "alike": 0.3, "read": (0.05, 0.5)},
}
WORSE = {
    "0% to 50%, 20 runs": {"runs": (20, 20), "rate": (0, 0.5)},
    "0% to 50%, one category": {"runs": (200, 200), "rate": (0, 0.5), "tasks": 1},
    "5% to 20%, 100 runs": {"runs": (100, 100), "rate": (0.05, 0.2)},
    "5% to 20%, 200 runs": {"runs": (200, 200), "rate": (0.05, 0.2)},
    "5% to 10%, 1,000 runs": {"runs": (1000, 1000), "rate": (0.05, 0.1)},
    "5% to 20%, four categories": {"runs": (200, 200), "rate": (0.05, 0.2), "tasks": 4, "alike": 0.3},
    "30% to 50%, 30 tasks of 4 trials": {"runs": (120, 120), "rate": (0.3, 0.5), "tasks": 30, "alike": 0.5},
    "10% to 50%, disjoint": {"runs": (120, 120), "rate": (0.1, 0.5), "tasks": 30, "alike": 0.5, "layout": "disjoint"},
    "5% to 20%, a model reads 10%": {"runs": (2000, 2000), "rate": (0.05, 0.2), "read": (0.1, 0.1)},
}


def called_worse(options, worlds):
    random = np.random.default_rng(1)
    return np.mean([compare(*world(random, **options)).conclusion == "worse" for _ in range(worlds)])


def side_of(runs, name="some"):
    side = Side(name)
    for run in runs:
        side.add(run)
    return side


def halves_called_worse(runs, worlds, *, by_task):
    """Real runs, split at random: run by run, or task by task so that the halves share none."""
    random, units = np.random.default_rng(1), [run.task if by_task else run.id for run in runs]
    worse = 0
    for _ in range(worlds):
        first = set(random.permutation(sorted(set(units)))[::2])
        halves = ([run for run, unit in zip(runs, units, strict=True) if (unit in first) == it] for it in (True, False))
        worse += compare(*map(side_of, halves)).conclusion == "worse"
    return worse / worlds


if __name__ == "__main__":
    count, paths = int(sys.argv[1]), sys.argv[2:]
    for title, scenario in () if paths else (EQUAL | WORSE).items():
        print(f"{title}: {called_worse(scenario, count):.1%}", flush=True)
    for path in paths:
        judged = list(
            map(Judge(load_policies(["airline"] * ("airline" in path))).judge, ReadingProgress([path], "").runs())
        )
        shares = (halves_called_worse(judged, count, by_task=each) for each in (False, True))
        print("{}: {} runs, by run {:.1%}, by task {:.1%}".format(path, len(judged), *shares), flush=True)
