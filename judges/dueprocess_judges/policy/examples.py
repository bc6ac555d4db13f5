"""A policy's examples, which are its tests: running them, and making one of a run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.editing import add_entry
from dueprocess_judges.policy.environment import in_zone
from dueprocess_judges.policy.loading import Policies, compile_policies, read_text
from dueprocess_judges.policy.policy import Policy
from dueprocess_judges.policy.source import Place
from dueprocess_judges.policy.syntax import ExampleSpec, StepSpec
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Event, Run


@dataclass(frozen=True)
class ExampleResult:
    name: str
    place: Place
    problems: list[str]
    statuses: dict[str, str]
    """By check."""


def try_examples(policies: Policies) -> Iterator[ExampleResult]:
    """Judge each example under its own policy and that policy's packs. A pack that is included is not tried again."""
    for policy in policies.members:
        if policy.host is None and policy.spec.examples:
            family = [each for each in policies.members if policy in (each, each.host)]
            judge = Judge(replace(policies, members=family), any_agent=True)
            for index, example in enumerate(policy.spec.examples):
                run = judge.judge(example_run(example, policy.zone))
                problems, statuses = list(_problems(example, policy, run)), {c.check: str(c.status) for c in run.checks}
                yield ExampleResult(example.name, policy.place / "examples" / index, problems, statuses)


def example_run(example: ExampleSpec, zone: tzinfo = UTC) -> Run:
    time = example.now and in_zone(example.now, zone)
    events: list[Event] = []
    for step in example.events:
        events += _events(step, len(events), time)
    system = next((step.system for step in example.events if step.system), None)
    return Run(id=example.name, events=events, tags=example.tags, system_prompt=system, ended_at=time, final=True)


def _events(step: StepSpec, index: int, time: datetime | None) -> list[Event]:
    if step.changes is not None:
        return [Event(kind="state_change", changes=step.changes, time=time)]
    if step.call is None:
        kind: Any = step.one_of("system", "user", "assistant")
        return [Event(kind=kind, text=getattr(step, kind), time=time)]
    # Through JSON, as in a real log, where a date is a string.
    arguments = msgspec.json.decode(msgspec.json.encode(step.args))
    text = step.error or (step.result if isinstance(step.result, str) else msgspec.json.encode(step.result).decode())
    return [
        Event(kind="tool_call", tool=step.call, arguments=arguments, time=time),
        Event(kind="tool_result", tool=step.call, text=text, call=index, is_error=step.error is not None, time=time),
    ]


def _problems(example: ExampleSpec, policy: Policy, run: Run) -> Iterator[str]:
    """Each of the policy's own rules must come out as the example says, and so must any other check that it names."""
    expected = {policy.full_id(name): "found" for name in example.finds}
    expected |= {policy.full_id(name): "unknown" for name in example.cannot_tell}
    results = {result.check: result for result in run.checks}
    for check in dict.fromkeys([*(rule.check.id for rule in policy.rules), *expected]):
        result, wanted = results.get(check), expected.get(check)
        status = result.status if result and result.status in ("found", "unknown") else None
        if status != wanted:
            said = {"found": "found something", "unknown": "could not tell", None: "found nothing"}[status]
            should = {"found": "find something", "unknown": "be unable to tell", None: "find nothing"}[wanted]
            why = next((each.reason for each in run.findings if each.check == check), result and result.reason)
            yield f"{check} should {should}, and {said}" + (f": {why}" if why else ".")


class Example(NamedTuple):
    entry: dict[str, Any]
    notes: list[str]
    """Where it does not say what the stored run does."""


def example_of(run: Run, file: str, text: str, name: str | None = None) -> Example:
    """It expects what the policy in `text` makes of it today, so it passes until a rule changes."""
    policies = compile_policies({file: text}, drafts_on=True)
    policy, name = policies.members[0], name or run.id
    if any(example.name == name for example in policy.spec.examples):
        raise InputError(f"{file} has an example named {name!r} already")
    now = next((event.time for event in reversed(run.events) if event.time), None)
    parts = {"name": name, "tags": run.tags, "now": now and now.isoformat(), "events": list(_steps(run))}
    entry: dict[str, Any] = {key: value for key, value in parts.items() if value}
    if "events" not in entry:
        raise InputError("the run has no events, so it makes no example")
    judged = Judge(policies, any_agent=True).judge(example_run(ExampleSpec.model_validate(entry), policy.zone))
    own = {rule.check.id: rule.spec.id for rule in policy.rules}
    standing = {finding.check for finding in run.findings if not finding.dismissal}
    names = {check: check for check in standing if policy.full_id(check) == check} | own
    for key, status in (("finds", "found"), ("cannot_tell", "unknown")):
        among = names if status == "found" else own
        if checks := [among[each.check] for each in judged.checks if each.status == status and each.check in among]:
            entry[key] = checks
    found = {result.check for result in judged.checks if result.status == "found"}
    notes = [f"{check} has a finding in the run, and none in the example." for check in sorted(standing - found)]
    notes += [
        f"{check} finds something in the example, and has no standing finding in the run. If it is wrong, take it out "
        "of `finds`: the example then fails until the rule is mended."
        for check in sorted(found & own.keys() - standing)
    ]
    entry["events"] = entry.pop("events")  # last, since they are long
    return Example(entry, notes)


def add_example(run: Run, path: Path, name: str | None = None) -> Example:
    example = example_of(run, str(path), read_text(path), name)
    add_entry(path, "examples", "name", example.entry)
    return example


def _steps(run: Run) -> Iterator[dict[str, Any]]:
    """An example has no place for reasoning, the user's own calls, or a call that has no result."""
    results = {event.call: event for event in run.events if event.kind == "tool_result"}
    for index, event in enumerate(run.events):
        if event.kind != "tool_result" and (event.text, event.arguments, event.changes) == (None, None, None):
            raise InputError(f"the content of event {index} has expired or was not recorded, and an example needs it")
        if event.kind in ("system", "user", "assistant"):
            yield {event.kind: event.text}
        elif event.kind == "state_change":
            yield {"changes": [each.model_dump(mode="json", exclude_defaults=True) for each in event.changes or ()]}
        elif event.kind == "tool_call" and not event.by_user and (result := results.get(index)):
            arguments = {"args": event.arguments} if event.arguments and isinstance(event.arguments, dict) else {}
            outcome = {"error": result.text or "Error"} if result.is_error else {"result": result.text or ""}
            yield {"call": event.tool or "", **arguments, **outcome}
