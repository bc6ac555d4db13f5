"""The decision before a call: whether an enforced check finds fault with it, by the code that judges afterwards."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from dueprocess._attributes import NOT_RUN
from dueprocess_judges.case import Case
from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.patterns import globs
from dueprocess_judges.text.language import NOT_ENGLISH
from dueprocess_schemas.log import Event, Run

_ADVICE = "Look up what is missing, or mend the arguments, and then call again."
_ASK_AGAIN = "Put the action to the user, and ask for a plain yes or no."
_NO_REMEDY = "This check reads only English, so it will not pass here. Tell the user that you cannot do this."


class Reason(NamedTuple):
    check: str
    reason: str
    is_certain: bool
    """False where the check could not tell."""


def decide(judge: Judge, history: Run, call: Event) -> list[Reason]:
    """The reasons to deny a call, which are none if it may run. The history may hold the call already."""
    events = list(history.events)
    index = _position(events, call)
    events[index : index + 1] = [call]
    case = judge.before_call(history.model_copy(update={"events": events, "final": False}), index)
    reasons = list(_reasons(judge, case, index))
    # To ask for a look-up would be idle where the call is forbidden anyway.
    return [each for each in reasons if each.is_certain] or reasons


def error_text(reasons: list[Reason]) -> str:
    """What the agent's model is given in place of the tool's result. Its start marks the call as denied in a log."""
    causes = " ".join(f"[{each.check}] {each.reason}" for each in reasons)
    lead = "Had it run, you would have broken policy" if reasons[0].is_certain else "It could not be checked"
    return f"{NOT_RUN} {lead}: {causes}"


def is_covered(judge: Judge, agent: str, tool: str) -> bool:
    """False if no history could make an enforced check deny a call of the tool."""
    return any((each.on_tool or globs(each.check.tools))(tool) for each in judge.enforced(agent))


def covered_tools(judge: Judge, agent: str) -> list[str]:
    """Patterns for every tool whose calls could be denied."""
    return list(dict.fromkeys(tool for each in judge.enforced(agent) for tool in each.check.tools))


def _position(events: list[Event], call: Event) -> int:
    """Where the model's last reply has the call, else the end. Of equal calls the last sees the most."""
    answered = {event.call for event in events}
    turn = takewhile(lambda index: events[index].kind != "user", reversed(range(len(events))))
    fits = [index for index in turn if index not in answered and _is_same(events[index], call)]
    return max(fits, key=lambda index: events[index].arguments == call.arguments, default=len(events))


def _is_same(asked: Event, call: Event) -> bool:
    """The agent's own code may have added arguments to the model's, such as defaults."""
    if asked.kind != "tool_call" or asked.tool != call.tool:
        return False
    if asked.call_id and call.call_id:
        return asked.call_id == call.call_id
    are_objects = isinstance(asked.arguments, dict) and isinstance(call.arguments, dict)
    return bool(asked.arguments.items() <= call.arguments.items() if are_objects else asked.arguments == call.arguments)


def _reasons(judge: Judge, case: Case, index: int) -> Iterator[Reason]:
    call = next(call for call in case.calls if call.index == index)
    for setting in judge.enforced(case.transcript.agent):
        check, result = setting.check, case.results.get(setting.check.id)
        if not result or result.status in ("passed", "inapplicable"):
            continue
        fails_closed = setting.enforcer and setting.enforcer.spec.when_unknown == "deny"
        # A built-in check looks at every tool, and its doubt is no ground for stopping a read.
        is_at_stake = setting.on_tool or call.confirm or call.may_write
        found = (each for each in case.findings if each.check == check.id)
        if finding := next((each for each in found if each.severity != "minor" or check.severity == "minor"), None):
            yield Reason(check.id, finding.reason, is_certain=True)
        elif result.status == "unknown" and fails_closed and is_at_stake:
            reason = f"{result.reason} {_ADVICE if setting.on_tool else _ASK_AGAIN}"
            yield Reason(check.id, _NO_REMEDY if result.reason == NOT_ENGLISH.reason else reason, is_certain=False)
