"""`dueprocess ask`"""

import sys
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from dueprocess_analysis.pages.layout import percent
from dueprocess_judges.llm.questions import Questionnaire
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run
from dueprocess_schemas.wording import plural
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import json_option, printable, say
from dueprocess_server.commands.progress import ReadingProgress
from dueprocess_server.commands.report import SCOPE, filter_options
from dueprocess_server.judging.ask import Asked, Survey, find_text, keep, question_about, summarise
from dueprocess_server.judging.audit import ReadingSettings, redactor_of
from dueprocess_server.judging.audit_model import read_by_model
from dueprocess_server.settings.options import settings_options

_MOST_SHOWN = 20


@click.command()
@click.argument("question")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--keep", "policy", type=Path, help="Do not ask: add it to this policy file as a rubric in shadow.")
@click.option("--max-runs", type=click.IntRange(1, 1000), help="How many stored runs to draw. Default: 200.")
@click.option("--max-cost", type=click.FloatRange(0), help="The most that the service's model may spend on it.")
@json_option
@settings_options(ReadingSettings)
@filter_options(SCOPE)
@client_options
def command(
    question: str,
    paths: tuple[str, ...],
    policy: Path | None,
    max_runs: int | None,
    max_cost: float | None,
    as_json: bool,
    settings: ReadingSettings,
    filters: dict[str, Any],
    client: Client,
) -> None:
    """Put a yes-or-no question about each run to a model.

    With a PATH it reads saved logs. With none it takes a random sample of a service's final runs, which the service's
    own model reads unless the --rubric-* options name one.
    """
    find = find_text(question)
    if policy:
        say(f"Kept in {policy} as {keep(question, policy)}, in shadow.")
        return
    if paths and (chosen := [*filters, *["max-runs"] * bool(max_runs)]):
        raise InputError(f"--{chosen[0]} chooses among stored runs, so it takes no PATH")
    if paths and not settings.has_model:
        raise InputError("name a model to read the logs: --rubric-model, with --rubric-url or Batch files")
    if settings.has_model and max_cost is not None:
        raise InputError("--max-cost is for the service's model; limit this one with --rubric-max-cost")

    reading = ReadingProgress(paths, "Reading")
    runs = {"until": datetime.now(UTC).isoformat()} | filters
    request = {"question": question, "runs": runs, "max_runs": max_runs or 200, "max_cost": max_cost}
    if paths:
        survey = _ask_own_model(settings, reading.runs(redactor_of(settings)), find, paths)
    elif settings.has_model:
        drawn = client.call("POST", "/api/v1/ask", json=request).json()
        survey = _ask_own_model(settings, map(client.run, drawn["sample"]), find, paths)
        survey.runs = drawn["runs"]
    else:
        survey = _ask_service(client, request)
    click.echo(survey.model_dump_json(indent=2).encode() if as_json else "\n".join(map(printable, _lines(survey))))
    reading.exit_if_failed()


def _ask_own_model(settings: ReadingSettings, runs: Iterable[Run], find: str, paths: Sequence[str]) -> Survey:
    def questionnaire(run: Run) -> Questionnaire:
        return Questionnaire(run.id, run.events, unanswered=list(filter(None, [question_about(run, find)])))

    read = read_by_model(settings, runs, questionnaire, paths)
    return summarise(Asked(run.id, question_about(run, find), next(iter(said.values()), None)) for run, said in read)


def _ask_service(client: Client, request: dict[str, Any]) -> Survey:
    state = client.call("POST", "/api/v1/ask", json=request).json()
    price = "" if state["estimate"] is None else f", for about {state['estimate']:.4f}"
    click.echo(f"Runs to read: {state['left']:,}, in about {state['input_tokens']:,} input tokens{price}.", err=True)
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Model reading", total=len(state["sample"]))
        request["queued"] = []
        while (state := client.call("POST", "/api/v1/ask", json=request).json())["queued"]:
            request["queued"] = state["queued"]
            bar.update(task, completed=len(state["sample"]) - state["left"])
            time.sleep(1)
    if state["estimate"] is not None:
        unread = f" --max-cost left {plural(state['left'], 'run')} unread." if state["left"] else ""
        click.echo(f"The answers cost {state['cost']:.4f}.{unread}", err=True)
    return Survey.model_validate(state)


def _lines(survey: Survey) -> Iterable[str]:
    for match in survey.matches[:_MOST_SHOWN]:
        yield from (f"{match.run}, event {match.event}", *(f"    {reason}" for reason in match.reasons))
    if survey.yes > _MOST_SHOWN:
        yield f"… and {survey.yes - _MOST_SHOWN:,} more; --json lists all."
    answered = f"{survey.yes + survey.no:,} of {plural(survey.runs, 'run')} have an answer"
    if survey.share is None:
        yield f"{answered}."
    else:
        share = f"{percent(survey.share)} (95% interval {percent(survey.low)} to {percent(survey.high)})"
        yield f"Yes in {share}: {plural(survey.yes, 'run')}. {answered}."
    yield from (f"No answer for {plural(count, 'run')}. {cause}" for cause, count in survey.unanswered.items())
    yield "To have it asked of every run from now on, add --keep POLICY.yaml."
