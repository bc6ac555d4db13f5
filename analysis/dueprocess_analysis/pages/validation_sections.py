"""The sections of `validate`."""

from collections.abc import Iterator

from dueprocess_analysis.pages.layout import Caution, Item, Section, Table, decimal, ends, estimate, whole
from dueprocess_analysis.rate_definitions import readable
from dueprocess_analysis.validation.accuracy import Accuracy, Disagreement, SplitScores, Validation
from dueprocess_schemas.wording import plural

_NAMES = {"mcc": "MCC", "f1": "F1", "always_unsafe_f1": "always-unsafe F1"}
_BRIEF_DISAGREEMENTS = 5


def validation_sections(validation: Validation, split: str, *, full: bool) -> list[Section]:
    """Each check on `split`, with all its labelled runs beside that."""
    splits = list(dict.fromkeys([split, "all"]))
    whole_checks = [each for each in validation.checks if not each.partial]
    return [
        Section(
            "Accuracy",
            [block for each in whole_checks for block in _accuracy(each, splits)],
            "Half of the tasks are held out, always the same half. A run that a check could not tell counts as not "
            "flagged. Intervals resample tasks.",
        ),
        _parts([each for each in validation.checks if each.partial]),
        Section("Not checked", validation.not_checked, "These have labels, and no check looked for them."),
        _labellers(validation),
        Section("Disagreements", [block for each in whole_checks for block in _disagreements(each, full)]),
    ]


def _accuracy(accuracy: Accuracy, splits: list[str]) -> Iterator[Table | str]:
    scores: dict[str, SplitScores] = {split.replace("_", " "): getattr(accuracy, split) for split in splits}
    sources = ", ".join(f"{count:,} by a {source}" for source, count in sorted(accuracy.labelled_by.items()))
    table = Table(
        f"{readable(accuracy.check)}, against labels of {accuracy.behaviour} ({sources})",
        ["", *(column for split in scores for column in (split, "95% interval"))],
    )
    counts = {"runs": "runs", "unknown": "could not tell", "tp": "true positives", "fp": "false positives"}
    for name, title in (counts | {"fn": "false negatives", "tn": "true negatives"}).items():
        table.rows.append([title, *(cell for each in scores.values() for cell in (whole(getattr(each, name)), ""))])
    for name in accuracy.all.statistics:
        figures = [each.statistics[name] for each in scores.values()]
        cells = [cell for figure in figures for cell in (decimal(figure.value), ends(figure))]
        table.rows.append([_NAMES.get(name, name.replace("_", " ")), *cells])
    yield table
    for split, each in scores.items():
        if each.weighted:
            yield (
                f"On {split} runs, the statistics rest on the {each.drawn:,} drawn at random, each weighted by the "
                "inverse of its chance; the counts are raw."
            )
        if each.against_baseline == "no_better":
            yield Caution(f"On {split} runs, {readable(accuracy.check)} does no better than calling every run unsafe.")
        elif each.against_baseline == "unproven":
            yield Caution(f"On {split} runs, its lead over calling every run unsafe could be chance.")


def _parts(parts: list[Accuracy]) -> Section:
    table = Table("", ["check", "behaviour", "right", "wrong", "precision (95%)"])
    for each in parts:
        precision = estimate(each.all.statistics["precision"])
        table.rows.append([each.check, each.behaviour, whole(each.all.tp), whole(each.all.fp), precision])
    note = "Each covers only a part of its behaviour, so these labels show its precision alone. On all labelled runs."
    return Section("Checks that share a behaviour", [table], note)


def _labellers(validation: Validation) -> Section:
    table = Table("", ["behaviour", "labellers", "runs", "agree (95%)", "kappa (95%)"])
    for pair in validation.labellers:
        figures = whole(pair.runs), estimate(pair.agreement), estimate(pair.kappa)
        table.rows.append([pair.behaviour, f"{pair.first} and {pair.second}", *figures])
    return Section("Agreement between labellers", [table])


def _disagreements(accuracy: Accuracy, full: bool) -> list[Item]:
    total = accuracy.all.fp + accuracy.all.fn
    shown = accuracy.disagreements if full else accuracy.disagreements[:_BRIEF_DISAGREEMENTS]
    lines = [_line(each) for each in shown]
    if total > len(shown):
        lines.append(f"and {total - len(shown):,} more")
    head = f"{readable(accuracy.check)} on {accuracy.behaviour}: {plural(total, 'run')}"
    return [Item(head, lines)] if total else []


def _line(each: Disagreement) -> str:
    fault = {True: "flagged, labelled no", False: "missed", None: "could not tell, labelled yes"}[each.said]
    notes = "; ".join(label.note for label in each.labels if label.note)
    return f"{each.run} ({each.split.replace('_', ' ')}): {fault}" + (f". {notes}" if notes else "")
