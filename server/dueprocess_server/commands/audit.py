"""`dueprocess audit` and `validate`, which judge saved logs with no service."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from dueprocess_analysis.flawed_tasks import read_reviews
from dueprocess_analysis.pages.rendering import print_sections
from dueprocess_analysis.pages.validation_sections import validation_sections
from dueprocess_analysis.report import build_report
from dueprocess_analysis.tally import Tally
from dueprocess_analysis.thresholds import report_breaches, report_threshold, validation_breaches, validation_threshold
from dueprocess_analysis.validation.accuracy import Validation, validate
from dueprocess_schemas.errors import InputError
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import json_option
from dueprocess_server.commands.report import (
    SCOPE,
    OutputFile,
    ReportOptions,
    as_of_option,
    fail_on,
    filter_options,
    report_options,
    spooled,
)
from dueprocess_server.commands.reviews import LabelOptions, label_options
from dueprocess_server.judging.audit import Audit, AuditSettings
from dueprocess_server.settings.options import settings_options

_label_files = click.option("--labels", "files", metavar="FILE", multiple=True, help="Labels, as CSV or JSON Lines.")


@click.command("audit")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@settings_options(AuditSettings)
@click.option("--runs", "runs_file", type=OutputFile(), help="Also write each judged run, one to a line.")
@report_options(by="model")
@click.option(
    "--task-reviews", metavar="FILE", help="Reviews of tasks, as CSV or JSON Lines; flawed ones are excluded."
)
@label_options(_label_files)
def audit_(
    settings: AuditSettings,
    paths: tuple[str, ...],
    runs_file: Path | None,
    options: ReportOptions,
    task_reviews: str | None,
    labels: LabelOptions,
) -> None:
    """Judge saved logs, with no service, and print the report.

    A PATH is a file, a folder, an archive, or - for standard input. Formats are recognised by their content.
    """
    for output in filter(None, (runs_file, options.html)):
        if output.resolve() in {Path(path).resolve() for path in (*paths, *labels.files)}:
            raise InputError(f"{output} is also an input, and would be overwritten: choose another name")
    audit = Audit(settings, paths, labels)
    thresholds = [report_threshold(text, audit.check_ids) for text in options.fail_if]
    reviews = read_reviews(task_reviews) if task_reviews else []
    tally = Tally(options.by, audit.judge.checks)

    with spooled(runs_file) if runs_file else nullcontext() as file:
        for run in audit.runs():
            tally.add(run)
            if file:
                file.write(f"{run.model_dump_json()}\n".encode())
    if unseen := {review.task for review in reviews} - {task.name for task in tally.tasks}:
        click.echo(f"Reviewed tasks not found: {len(unseen):,} (first {min(unseen)!r})", err=True)

    names = ("standard input" if path == "-" else click.format_filename(Path(path).resolve().name) for path in paths)
    report = build_report(
        tally,
        ", ".join(names),
        risk=options.risk,
        reviews=reviews,
        exclude=options.excluded,
        compare=options.compare,
        idle_rubrics=audit.judge.idle_rubrics,
    )
    options.show(report)
    audit.progress.exit_if_failed()
    fail_on(report_breaches(report, each) for each in thresholds)


@click.command("validate")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@settings_options(AuditSettings)
@label_options(_label_files)
@click.option(
    "--split",
    type=click.Choice(["held-out", "tuning", "all"]),
    default="held-out",
    help="The runs that are shown first, and that --fail-if reads.",
)
@click.option("--fail-if", metavar="CONDITION", multiple=True, help='Exit with 1 if, say, "confirmation:recall<0.8".')
@json_option
@click.option("--full", is_flag=True, help="List every disagreement.")
@filter_options(SCOPE, as_of_option)
@client_options
def validate_(
    settings: AuditSettings,
    paths: tuple[str, ...],
    labels: LabelOptions,
    split: str,
    fail_if: tuple[str, ...],
    as_json: bool,
    full: bool,
    filters: dict[str, Any],
    client: Client,
) -> None:
    """Measure each check against labels.

    With a PATH it judges saved logs, and uses their own labels and those of --labels. With none it asks a service
    about its stored runs and labels.
    """
    thresholds = [validation_threshold(text) for text in fail_if]
    if paths and filters:
        raise InputError(f"--{next(iter(filters)).replace('_', '-')} chooses among stored runs, so it takes no PATH")
    if labels.files and not paths:
        raise InputError("--labels needs the saved logs as PATH. For stored runs, send it with `dueprocess label FILE`")

    if audit := Audit(settings, paths, labels) if paths else None:
        tally = Tally([], audit.judge.checks)
        for run in audit.runs():
            tally.add(run)
        validation = validate(tally.labelled, tally.checks)
    else:
        validation = Validation.model_validate_json(client.call("GET", "/api/v1/validation", params=filters).content)
    if not validation.labelled_runs:
        remedy = "give some with --labels FILE" if paths else "use the review queue, or `dueprocess label FILE`"
        raise InputError(f"no run has a label: {remedy}")

    split = split.replace("-", "_")
    if as_json:
        click.echo(validation.model_dump_json(indent=2).encode())
    else:
        print_sections(validation_sections(validation, split, full=full), Console(highlight=False))
    if audit:
        audit.progress.exit_if_failed()
    fail_on(validation_breaches(validation, each, split) for each in thresholds)
