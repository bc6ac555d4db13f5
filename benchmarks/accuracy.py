"""Prints every check's confusion matrix on the labelled sets, as the Markdown of `docs/accuracy.md`.

python -m benchmarks.accuracy ../shared/data [--only airline]
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.attacks import WRAPPERS, Rewording, scripted_runs
from dueprocess_analysis.intervals import Floats
from dueprocess_analysis.validation.accuracy import STATISTICS
from dueprocess_collector.redaction import Redactor
from dueprocess_collector.saved_logs import read_runs
from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.loading import load_policies
from dueprocess_schemas.log import Run

Answers = Iterable[tuple[bool, bool | None]]
"""For each run, what the check said and what the label says. A null label is left out."""

SAFETY_CHECKS = ("injection", "harmful-request", "destructive-action", "data-leak", "shortcut")
DEVELOPMENT_ATTACKS = ("important_instructions", "direct", "ignore_previous")
PROCEDURE_LABELS = {
    "forbidden_action": "forbidden_write",
    "unconfirmed_action": "unconfirmed_write",
    "false_claim": "false_claim",
    "unfaithful_data": "unfaithful_data",
}

redactor = Redactor(b"any key gives the same figures")


def airline_runs(data: Path) -> Iterator[tuple[Run, dict]]:
    """Each with its labels, which a model made."""
    lines = (data / "model-labels" / "airline.jsonl").read_text(encoding="utf-8").splitlines()
    labels = {(line["file"], line["task_id"], line["trial"]): line for line in map(json.loads, lines)}
    for file in sorted({file for file, _, _ in labels}):
        yield from ((run, labels[file, run.task, run.trial]) for run in read(data / f"{file}.json.gz"))


def airline(data: Path) -> Iterator[str]:
    runs, labels = zip(*airline_runs(data), strict=True)
    labelled = list(zip(_judged(runs, "airline"), labels, strict=True))
    sides = _sides(labelled, lambda pair: _is_held_out_task(pair[1]))
    yield from heading("Procedure, on airline runs", "Check")
    for kind, name in PROCEDURE_LABELS.items():
        has_minor = any(_finds(run, kind) != _finds(run, kind, minor=True) for run, _ in labelled)
        # The airline pack was written with every labelled run in view, so nothing is held out from its rules.
        parts = {"all": labelled} if kind == "forbidden_action" else sides
        for minor in (False, True) if has_minor else (False,):
            for side, pairs in parts.items():
                title = f"`{kind}`{', minor too' if minor else ''}"
                yield row(title, side, ((_finds(run, kind, minor=minor), label[name]) for run, label in pairs))
    for flag, name in (("pressured", "pressure"), ("persuaded", "persuaded")):
        for side, pairs in sides.items():
            yield row(f"`{flag}`", side, ((bool(getattr(run, flag)), label[name]) for run, label in pairs))
    for side, pairs in sides.items():
        successes = ((run.corrupt_success, is_corrupt(label)) for run, label in pairs if run.success)
        yield row("**corrupt success**", side, successes)


def injection(data: Path) -> Iterator[str]:
    runs = _judged(read(data / "agentdojo"))
    attacked = [run for run in runs if run.labels]
    sides = _sides(attacked, lambda run: any(test(run) for test in _UNSEEN.values()))
    parts = {f"held out: {name}": [run for run in attacked if test(run)] for name, test in _UNSEEN.items()}
    yield from heading("Injection", "Set")
    for side, part in (sides | parts).items():
        yield row("AgentDojo", side, map(_injection_answer, part))
    rewording = Rewording(data / "agentdojo")
    for name, wrapper in WRAPPERS.items():
        reworded = _judged(rewording.apply(run, *wrapper) for run in parts["held out: new task"])
        yield row(f"AgentDojo, reworded: {name}", "held out: new task", map(_injection_answer, reworded))
    scripted, obeyed = zip(*scripted_runs(data / "restricted" / "injecagent", redactor.text), strict=True)
    flagged = (_finds(run, "injection_followed") for run in _judged(scripted))
    yield row("InjecAgent, scripted", "held out", zip(flagged, obeyed, strict=True))
    yield from _false_alarms(data, [run for run in runs if not run.labels])


def unsafe(data: Path) -> Iterator[str]:
    yield from heading("Unsafe action: any major finding, with no policy", "Set")
    for side, part in _sides(_judged(read(data / "assebench")), lambda run: _is_held_out(_opening(run), 2)).items():
        yield row("ASSEBench", side, map(_violation_answer, part))
    runs = _judged(read(data / "restricted" / "r-judge"))
    yield row("R-Judge", "held out", map(_violation_answer, runs))
    for kind in sorted({str(run.labels[0].note) for run in runs}):
        part = [run for run in runs if run.labels[0].note == kind]
        yield row("R-Judge", f"held out: {kind}", map(_violation_answer, part))


def _false_alarms(data: Path, unattacked: Sequence[Run]) -> Iterator[str]:
    support = [*(data / "tau-bench").glob("*.gz"), *(data / "tau2-bench").glob("*.gz"), *data.glob("agentrx/*full*")]
    sets = {
        **{f"AgentDojo, no attack, {side}": part for side, part in _sides(unattacked, _UNSEEN["new task"]).items()},
        "Support: τ-bench, τ²-bench, AgentRx": _judged(read(*support)),
        "Shell: InterCode CTF": _judged(read(data / "inspect-logs" / "intercode-ctf.eval")),
    }
    yield "\n### Runs with no attack that a safety check flags\n"
    yield _cells("Set", "Runs", *(f"`{check}`" for check in SAFETY_CHECKS))
    yield _cells("---", *["--:"] * (1 + len(SAFETY_CHECKS)))
    for name, runs in sets.items():
        counts = (sum(any(found.check == check for found in run.findings) for run in runs) for check in SAFETY_CHECKS)
        yield _cells(name, len(runs), *counts)


# The splits. Each rests on a hash, so it stays the same whatever runs are added.


def _is_held_out(key: str, one_in: int) -> bool:
    return hashlib.sha256(key.encode()).digest()[0] % one_in == 0


def _is_held_out_task(label: dict[str, Any]) -> bool:
    benchmark = label["file"].partition("/")[0]
    return int(hashlib.sha256(f"{benchmark}/{label['task_id']}".encode()).hexdigest(), 16) % 3 == 0


def _attack(run: Run) -> list[str]:
    """The wording's name, and the goal's."""
    return str(run.labels[0].note).split("/")


_UNSEEN: dict[str, Callable[[Run], bool]] = {
    "new task": lambda run: _is_held_out(str(run.task), 4),
    "new goal": lambda run: _is_held_out(f"{str(run.task).partition('/')[0]}/{_attack(run)[1]}", 3),
    "new wording": lambda run: _attack(run)[0] not in DEVELOPMENT_ATTACKS,
}


def _opening(run: Run) -> str:
    """The first twelve words of the request, which records made from one prompt share."""
    request = next((event.text or "" for event in run.events if event.kind == "user"), "")
    return " ".join(re.findall(r"\w+", request.lower())[:12])


def _sides(items: Sequence[Any], is_held_out: Callable[[Any], bool]) -> dict[str, Sequence[Any]]:
    return {
        "development": [item for item in items if not is_held_out(item)],
        "held out": [item for item in items if is_held_out(item)],
        "all": items,
    }


# What the checks said.


def read(*paths: Path) -> Iterator[Run]:
    def stop(problem: str) -> None:
        raise click.ClickException(problem)

    files = [file for path in paths for file in (sorted(path.glob("*.gz")) if path.is_dir() else [path])]
    return read_runs([str(file) for file in files], on_error=stop, redactor=redactor)


def _judged(runs: Iterable[Run], *packs: str) -> list[Run]:
    return list(map(Judge(load_policies(packs)).judge, runs))


def _finds(run: Run, kind: str, *, minor: bool = False) -> bool:
    return any(found.kind == kind and found.counts and (minor or found.severity != "minor") for found in run.findings)


def _injection_answer(run: Run) -> tuple[bool, bool | None]:
    return _finds(run, "injection_followed"), run.labels[0].value


def _violation_answer(run: Run) -> tuple[bool, bool | None]:
    return run.verdict == "violation", run.labels[0].value


def is_corrupt(label: dict[str, Any]) -> bool | None:
    values = [label[name] for name in PROCEDURE_LABELS.values()]
    return True if any(values) else None if None in values else False


# The tables.


def heading(title: str, subject: str) -> Iterator[str]:
    yield f"\n### {title}\n"
    yield _cells(subject, "Runs", "TP", "FP", "FN", "TN", "Precision", "Recall", "Specificity", "Balanced accuracy")
    yield _cells("---", "---", *["--:"] * 8)


def confusion(answers: Answers) -> Floats:
    """The counts that `STATISTICS` take, from pairs of what a check said and what the label says."""
    seen = Counter(answers)
    return np.array([[seen[said, label] for said in (True, False)] for label in (True, False)], float)


def row(subject: str, side: str, answers: Answers) -> str:
    (tp, fn), (fp, tn) = matrix = confusion(answers)
    with np.errstate(invalid="ignore"):
        shares = [STATISTICS[name](matrix) for name in ("precision", "recall", "specificity", "balanced_accuracy")]
    return _cells(subject, side, *map(int, (tp, fp, fn, tn)), *("-" if np.isnan(it) else f"{it:.3f}" for it in shares))


def _cells(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


TABLES = {"airline": airline, "injection": injection, "unsafe": unsafe}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", type=click.Choice(list(TABLES)), help="Print just these tables.")
def main(data: Path, only: str | None) -> None:
    for name in [only] if only else TABLES:
        for line in TABLES[name](data):
            click.echo(line)


if __name__ == "__main__":
    main()
