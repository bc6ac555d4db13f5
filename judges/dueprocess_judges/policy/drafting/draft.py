"""A model's draft is compiled, tested and tried on the logs, and what is wrong with it goes back to the model."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml.error import YAMLError

from dueprocess_judges.case import Case
from dueprocess_judges.llm.reply import comparable
from dueprocess_judges.policy.drafting.survey import Survey, opening, shown_call
from dueprocess_judges.policy.editing import as_yaml
from dueprocess_judges.policy.examples import try_examples
from dueprocess_judges.policy.loading import Policies, compile_policies
from dueprocess_judges.policy.matches import Matches, count_matches
from dueprocess_judges.policy.source import editing_yaml
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run

MOST_REQUESTS = 4
_NAME = "draft"
_KEYS = ("clock", "tools", "entities", "facts", "let", "rules", "rubrics", "examples")
_FENCED = re.compile(r"^```(?:ya?ml)?[ \t]*\n(.*?)^```", re.MULTILINE | re.DOTALL)
_PLACE = re.compile(r"^draft\.yaml:\d+: (?:(?:rules|rubrics|examples)\[0\]\.?)?", re.MULTILINE)
_FEWEST_RUNS, _MOST_FOUND, _MOST_UNTOLD = 5, 0.8, 0.1
_HEADING = "# A draft changes no verdict. Read it, and delete the line `draft: true` to turn it on.\n"


@dataclass
class Draft:
    sections: dict[str, Any]
    """The policy's keys. They compile."""
    uncovered: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What is still wrong. The first line of each says what, and any more are evidence."""

    def text(self) -> str:
        parts = [as_yaml({"name": _NAME, "draft": True, "agents": "*"})]
        parts += [as_yaml({key: section}) for key, section in self.sections.items() if section]
        notes = "".join(f"# - {''.join(filter(str.isprintable, ' '.join(each.split())))}\n" for each in self.uncovered)
        return _HEADING + "\n".join([*parts, f"# Nothing here covers these:\n{notes}"] if notes else parts)

    def compiled(self) -> Policies:
        """As if it were turned on."""
        return compile_policies({f"{_NAME}.yaml": self.text()}, drafts_on=True)


def draft_by_model(
    survey: Survey,
    document: str | None,
    window: int,
    ask: Callable[[dict[str, Any]], str | None],
    literals: Callable[[str], dict[str, str]],
) -> Draft | None:
    """The last draft that has any content. `ask` gives the reply to a request, or None if there is none."""
    messages = opening(survey, document, window)
    prose = comparable(document or "\n".join(survey.paragraphs()))
    best, told = None, list[str]()
    for _ in range(MOST_REQUESTS):
        if (reply := ask({"messages": messages})) is None:
            break
        try:
            draft = _compiling_part(reply)
            policies = draft.compiled()
            policies.read_literals(literals)
            draft.problems += [*_untested(policies, prose), *_misfits(policies, survey)]
            best, problems = draft, draft.problems
        except InputError as error:
            problems = [_PLACE.sub("", str(error))]
        if not problems or problems == told:
            break
        told = problems
        listed = "\n\n".join(problems)[: window // 2]
        request = f"It was compiled, tested and tried on the logs.\n\n{listed}\n\nReply with the whole policy again."
        messages = [*messages[:2], {"role": "assistant", "content": reply}, {"role": "user", "content": request}]
    return best


def _compiling_part(reply: str) -> Draft:
    """Each rule, rubric and example is compiled by itself, so that all mistakes show at once and the rest is kept."""
    try:
        given = editing_yaml().load((_FENCED.findall(reply) or [reply])[-1])
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"Not valid YAML: {error}") from None
    if not isinstance(given, dict) or given.keys().isdisjoint(_KEYS):
        raise InputError("The reply holds no policy: give one fenced YAML block.")
    lists = {key: _mappings(given, key) for key in ("rules", "rubrics", "examples", "uncovered")}
    uncovered = [f"{each.get('quote')} ({each.get('why')})" for each in lists.pop("uncovered")]
    shared = {key: given[key] for key in _KEYS if key in given and key not in lists}
    draft = Draft(shared | lists, uncovered)
    if _mistake(draft.sections) is None:
        return draft
    Draft(shared).compiled()
    for key in "rules", "rubrics":
        for each in list(lists[key]):
            if mistake := _mistake(shared | {key: [each]}):
                lists[key].remove(each)
                draft.problems.append(f"`{each.get('id')}` is left out, since it does not compile: {mistake}")
                draft.uncovered.append(f"{each.get('quote')} (What was drafted for it did not compile.)")
    for each in list(lists["examples"]):
        if mistake := _mistake(draft.sections | {"examples": [each]}):
            lists["examples"].remove(each)
            draft.problems.append(f"The example “{each.get('name')}” is left out: {mistake}")
    return draft


def _mappings(given: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = given.get(key) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise InputError(f"`{key}` must be a list of mappings.")
    return list(items)


def _mistake(sections: dict[str, Any]) -> str | None:
    try:
        Draft(sections).compiled()
    except InputError as error:
        return " ".join(_PLACE.sub("", str(error)).split())
    return None


def _untested(policies: Policies, prose: str) -> Iterator[str]:
    policy, trials = policies.members[0], list(try_examples(policies))
    quotes = {each.id: each.quote for each in policy.spec.rules} | {each.id: each.quote for each in policy.spec.rubrics}
    for name, quote in quotes.items():
        if not ((words := comparable(quote or "")) and words in prose):
            yield f"`{name}` has no `quote` that is in the prose."
    for trial in trials:
        yield from (f"The example “{trial.name}” fails: {problem}" for problem in trial.problems)
    for rule in policy.rules:
        shown = {trial.statuses.get(rule.check.id) for trial in trials}
        for status, example in ("found", "breaks it"), ("passed", "it applies to and passes"):
            if status not in shown:
                yield f"`{rule.spec.id}` has no example that {example}."


def _misfits(policies: Policies, survey: Survey) -> Iterator[str]:
    for check, matches in count_matches(policies, survey.runs).items():
        yield from _misfit(check.removeprefix(f"{_NAME}/"), matches, survey.runs)


def _misfit(rule: str, matches: Matches, runs: Sequence[Run]) -> Iterator[str]:
    total = matches.counts.total()
    if matches.counts["unknown"] > _MOST_UNTOLD * total:
        status, what = "unknown", "cannot tell on"
    elif total >= _FEWEST_RUNS and matches.counts["found"] >= _MOST_FOUND * total:
        status, what = "found", "may be too strict (if it is right, leave it): it flags"
    else:
        return
    lines = [f"`{rule}` {what} {matches.counts[status]} of the {total} runs that it applies to."]
    for run_id, reason in matches.samples[status][:2]:
        calls = Case(next(run for run in runs if run.id == run_id).transcript()).calls
        lines += [f"- {reason} That run's last calls:", *(f"  {shown_call(call, 300)}" for call in calls[-12:])]
    yield "\n".join(lines)
