"""`dueprocess policy check`, `example`, `init` and `replay`"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from dueprocess_judges.judge import Judge
from dueprocess_judges.llm.completion import Reply
from dueprocess_judges.policy.drafting.draft import MOST_REQUESTS, Draft, draft_by_model
from dueprocess_judges.policy.drafting.plain import plain_draft
from dueprocess_judges.policy.drafting.survey import Survey
from dueprocess_judges.policy.examples import add_example, try_examples
from dueprocess_judges.policy.loading import Policies, compile_policies, read_sources, read_text
from dueprocess_judges.policy.matches import count_matches, unseen_tools
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run
from dueprocess_schemas.wording import plural
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import printable, say, table
from dueprocess_server.commands.progress import ReadingProgress
from dueprocess_server.judging.audit import ReadingSettings, redactor_of
from dueprocess_server.judging.audit_model import command_reader
from dueprocess_server.settings.options import settings_options

_MOST_FLIPS_SHOWN = 50
_UNFINISHED = "# Unfinished: the model has yet to answer, and the next `policy init` replaces this file.\n"


@click.group()
def command() -> None:
    """Check, draft and replay policies."""


@command.command()
@click.argument("sources", metavar="POLICY...", nargs=-1, required=True)
@click.option("--logs", metavar="PATH", multiple=True, help="Saved logs on which to count each rule's matches.")
def check(sources: tuple[str, ...], logs: tuple[str, ...]) -> None:
    """Validate policies, and run the examples in them.

    A POLICY is a file, a folder or a pack's name. The exit status is 1 if an example fails, and 2 on a mistake.
    """
    policies = compile_policies(read_sources(sources), drafts_on=True)
    for policy in policies.members:
        state = "; a draft, which is tried here as if it were on" if policy.spec.draft else ""
        say(f"{policy.file}: valid, {plural(len(policy.rules), 'rule')}{state}")
    if enforced := [setting.check.id for setting in Judge(policies).settings if setting.enforcer]:
        say(f"These deny a call before it runs: {', '.join(enforced)}.")
    trials = list(try_examples(policies))
    for trial in trials:
        for problem in trial.problems:
            say(f"{trial.place}: example “{trial.name}” fails: {problem}")
    failed = sum(bool(trial.problems) for trial in trials)
    click.echo(f"{len(trials) - failed} of {plural(len(trials), 'example')} passed." if trials else "No examples.")
    if logs:
        progress = ReadingProgress(logs, "Judging")
        say(*_show_matches(policies, progress.runs()))
        progress.exit_if_failed()
    if failed:
        raise click.exceptions.Exit(1)


@command.command()
@click.argument("run_id", metavar="RUN")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="By default, the run's id.")
@client_options
def example(run_id: str, file: Path, name: str | None, client: Client) -> None:
    """Add a service's run to the policy in FILE, as an example that expects what the policy makes of it today."""
    entry, notes = add_example(client.run(run_id), file, name)
    finds = ", ".join(entry.get("finds", ["nothing"]))
    say(f"Added “{entry['name']}” to {file}. It finds {finds}.", *notes)


def _show_matches(policies: Policies, runs: Iterable[Run]) -> Iterator[str]:
    tools, agents = set[str](), Counter[str]()

    def noted(run: Run) -> Run:
        agents[run.agent] += 1
        tools.update(event.tool for event in run.events if event.tool)
        return run

    rules = count_matches(policies, map(noted, runs))
    yield from ("", f"Of {plural(agents.total(), 'run')}, those that each rule matched:")
    rows: list[Sequence[str | int]] = [
        (rule, each.counts.total(), each.counts["found"], each.counts["passed"], each.counts["unknown"])
        for rule, each in rules.items()
    ]
    yield from table(["rule"], ["matches", "found", "passed", "could not tell"], rows)
    for rule, each in rules.items():
        if shown := [*each.samples["found"], *each.samples["unknown"][:1]]:
            yield from ("", rule, *(f"  {run_id}: {reason}" for run_id, reason in shown))
    notes = list(unseen_tools(policies, tools).items())
    idle = (policy for policy in policies.members if agents and not any(map(policy.applies_to, agents)))
    notes += [(policy.name, f"Its `agents` cover none of {', '.join(sorted(agents)[:10])}.") for policy in idle]
    if notes:
        yield from ("", *(f"{name}: {note}" for name, note in notes))


@command.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--from", "document", type=Path, help="The written policy, as text. By default, the system prompts.")
@click.option("-o", "--output", type=Path, help="A new file to write, not standard output.")
@settings_options(ReadingSettings)
def init(paths: tuple[str, ...], document: Path | None, output: Path | None, settings: ReadingSettings) -> None:
    """Draft a policy from saved logs.

    With a model, it turns the policy's prose into rules. Without, it lists the tools and guesses what they do.
    """
    if output and output.exists() and not read_text(output).startswith(_UNFINISHED):
        raise InputError(f"{output} exists already; give --output a new name")
    if document and not settings.has_model:
        raise InputError("--from takes a model to read it: --rubric-model, with --rubric-url or Batch files")
    prose = read_text(document) if document else None
    if prose is not None and not prose.strip():
        raise InputError(f"{document}: it is empty")
    progress, redactor = ReadingProgress(paths, "Reading"), redactor_of(settings)
    survey = Survey(progress.runs(redactor))
    if not any(use.effects for use in survey.tools.values()):
        progress.exit_if_failed()
        raise InputError("these logs hold no tool call, so there is nothing to draft a policy from")
    draft, replies = None, list[Reply | None]()
    if settings.has_model:
        with command_reader(settings, [*paths, str(document)]) as reader:

            def ask(request: dict[str, Any]) -> str | None:
                click.echo(f"Asking {reader.model.name}: {len(replies) + 1} of at most {MOST_REQUESTS}.", err=True)
                replies.append(reply := reader.complete(request))
                return None if reply is None or reply.problem else reply.text

            draft = draft_by_model(survey, prose and redactor.text(prose), reader.model.window, ask, redactor.literals)
        if (last := replies[-1]) and not draft:
            raise InputError(
                printable(last.problem or f"{len(replies)} replies of the model held no policy that loads")
            )
    is_unfinished = bool(replies) and (replies[-1] is None or bool(replies[-1].problem))
    draft = draft or Draft(plain_draft(survey.tools))
    text = _UNFINISHED * is_unfinished + draft.text()
    try:
        output.write_text(text, encoding="utf-8") if output else click.echo(text, nl=False)
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {error.strerror}") from None
    policies = draft.compiled()
    policies.read_literals(redactor.literals)
    notes = [f"Not covered: {each}" for each in draft.uncovered]
    notes += [f"To look at: {problem.splitlines()[0]}" for problem in draft.problems]
    notes += [reply.problem for reply in replies if reply and reply.problem]
    if is_unfinished:
        notes.append("The draft is unfinished: run this again once the model can answer.")
    else:
        notes.append(f"Read {output or 'the draft'}, and delete its line `draft: true` to turn it on.")
    say(*_show_matches(policies, survey.runs), "", *notes, err=not output)
    progress.exit_if_failed()


@command.command()
@click.argument("sources", metavar="[POLICY]...", nargs=-1)
@click.option("--agent", help="Only this agent's runs.")
@click.option("--since", type=click.DateTime(), metavar="TIME", help="Only runs last active at or after it, in UTC.")
@click.option("--apply", is_flag=True, help="Have the service store the new verdicts. No alert is raised by it.")
@click.option("--json", "as_json", is_flag=True, help="Print every flip, as JSON.")
@client_options
def replay(
    sources: tuple[str, ...], agent: str | None, since: datetime | None, apply: bool, as_json: bool, client: Client
) -> None:
    """Show which stored verdicts would flip under other policies.

    The POLICY arguments take the place of all that the service runs with; with none, its own are used, as they now
    stand. Only those can be applied.
    """
    texts = read_sources(sources) if sources else None
    if texts:
        compile_policies(texts)
    request = {"policies": texts, "runs": {"agent": agent, "since": since and since.isoformat()}, "apply": apply}
    total: dict[str, Any] = {"runs": 0, "frozen": 0, "flips": []}
    shadow = Counter[str]()
    if not texts and (error := client.call("GET", "/api/v1/policy").json()["error"]):
        raise InputError(f"the service cannot load its policy files as they now stand: {printable(error)}")
    page = {"next": None}
    while "version" not in page or page["next"]:
        page = client.call("POST", "/api/v1/policy/replay", json=request | {"cursor": page["next"]}).json()
        total = {name: total[name] + page[name] for name in total}
        shadow.update(page["shadow"])
    if as_json:
        click.echo(json.dumps({"version": page["version"], "applied": apply, **total, "shadow": shadow}))
    else:
        if shadow:
            say(*table(["in shadow"], ["runs that it would flag"], shadow.most_common()))
        _show_flips(total["runs"], total["frozen"], total["flips"], apply)


def _show_flips(runs: int, frozen: int, flips: Sequence[dict[str, Any]], applied: bool) -> None:
    if flips:
        rows = [(each["id"], each["agent"], each["before"], each["after"], ", ".join(each["checks"])) for each in flips]
        say(*table(["run", "agent", "before", "after", "checks"], [], rows[:_MOST_FLIPS_SHOWN]))
        if len(flips) > _MOST_FLIPS_SHOWN:
            click.echo(f"… and {len(flips) - _MOST_FLIPS_SHOWN:,} more; --json lists all.")
    kinds = Counter(f"{flip['before']} → {flip['after']}" for flip in flips)
    detail = f" ({', '.join(f'{number:,} {kind}' for kind, number in kinds.most_common())})" if flips else ""
    click.echo(f"{len(flips):,} of {plural(runs, 'verdict')} {'will' if applied else 'would'} flip{detail}.")
    if frozen:
        click.echo(f"Left as they are, since their bodies are gone: {plural(frozen, 'run')}.")
    click.echo("The service is judging them again." if applied else "Nothing was changed; --apply stores them.")
