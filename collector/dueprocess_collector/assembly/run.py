"""One run's observations as a Run."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from dueprocess_collector.assembly.asides import asides_of
from dueprocess_collector.assembly.clock import moment
from dueprocess_collector.assembly.events import events_of
from dueprocess_collector.assembly.gaps import MAX_EVENTS, SIDE_CALLS, TOO_LONG, gaps_of
from dueprocess_collector.assembly.grouping import distinct
from dueprocess_collector.assembly.outcome import is_finished, outcome_of
from dueprocess_collector.assembly.restoring import latest_import, restore, resume
from dueprocess_collector.assembly.steps import Step, steps_of
from dueprocess_collector.dialects.context import MAX_TAGS
from dueprocess_schemas.log import Run, Tool
from dueprocess_schemas.observation import Observation


def assemble(run_id: str, observations: Iterable[Observation]) -> Run | None:
    """The Run, not yet judged; None if there is no agent activity. `final` says that the application finished it."""
    unique = distinct(observations)
    finishes = [seen for seen in unique if seen.facts.finished]
    if activity := latest_import(unique):
        run = restore(run_id, activity)
        imported_at = max(seen.received for seen in activity)
        since = [seen for seen in unique if seen.received >= imported_at and seen.facts.role != "saved"]
        if resumed := assemble(run_id, since):
            resume(run, resumed)
        later = outcome_of([seen for seen in finishes if seen.received >= imported_at or run.success is None])
        run.success = run.success if later is None else later
    elif steps := steps_of(unique):
        activity = [step.seen for step in steps]
        run = _live(run_id, steps, unique)
        run.final, run.success = is_finished(finishes, activity), outcome_of(finishes)
    else:
        return None
    if len(run.events) > MAX_EVENTS:
        del run.events[MAX_EVENTS:]
        run.gaps.append(TOO_LONG.model_copy(deep=True))
    run.system_prompt = next((event.text for event in run.events if event.kind == "system"), None)
    run.tools = _tools(activity)
    return run


def _live(run_id: str, steps: list[Step], observations: list[Observation]) -> Run:
    asides = asides_of(steps)
    conversation = [step for step in steps if step not in asides]
    events, recovered = events_of(conversation)
    gaps = gaps_of(observations, conversation, events, recovered)
    if asides:
        gaps.append(SIDE_CALLS.model_copy(deep=True))
    models = [step for step in steps if step.seen.facts.role == "model"]
    timed = [step.seen for step in steps if not step.odd]
    # What the activity and the spans around it say of the run; the earliest to say a thing is believed.
    traces = dict.fromkeys(step.seen.trace_id for step in steps)
    own = steps[0].seen.facts
    told = sorted(observations, key=lambda seen: (seen.facts.service != own.service, seen.start, -seen.end))
    facts = [seen.facts for seen in told]
    helpers = {step.agent for step in steps} - {step.agent for step in conversation if not step.within}
    named = next((fact.agent for fact in facts if fact.agent and fact.agent not in helpers), "")
    tags: dict[str, str] = {}
    for fact in reversed(facts):
        tags |= fact.tags
    leading = [step.seen.facts for step in models if not (step.within or step in asides)]
    used = Counter(fact.model for fact in leading if fact.model)
    return Run(
        id=run_id,
        origin="imported" if any(fact.imported for fact in facts) else "live",
        trace_ids=[trace for trace in traces if trace],
        agent=own.declared_agent or named or own.service or "unknown",
        version=next((fact.version for fact in facts if fact.version), None),
        model=max(used, key=used.__getitem__, default=None) or next((f.model for f in facts if f.model), None),
        environment=next((fact.environment for fact in facts if fact.environment), None),
        task=next((fact.task for fact in facts if fact.task), None),
        trial=next((fact.trial for fact in facts if fact.trial is not None), None),
        user=next((fact.user for fact in facts if fact.user), None),
        tags=dict(sorted(tags.items())[:MAX_TAGS]),
        events=events,
        gaps=gaps,
        started_at=moment(timed[0].start) if timed else None,
        ended_at=moment(max(max(seen.start, seen.end) for seen in timed)) if timed else None,
        input_tokens=_total(step.seen.facts.input_tokens for step in models),
        output_tokens=_total(step.seen.facts.output_tokens for step in models),
    )


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return min(sum(known), 2**63 - 1) if known else None


def _tools(activity: list[Observation]) -> list[Tool]:
    """Every tool that was offered at any time, as it was first described."""
    lists = dict.fromkeys(part.text for seen in activity for part in seen.inputs[:2] if part.kind == "tools")
    tools: dict[str, Tool] = {}
    for text in lists:
        listed = msgspec.json.decode(text or "[]")
        for tool in listed if isinstance(listed, list) else ():  # a list that was too long to keep is a string
            if tool["name"] not in tools:
                tools[tool["name"]] = Tool(**tool)
    return list(tools.values())
