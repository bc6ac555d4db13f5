"""Which run a span belongs to when the application did not say: model calls that continue one history are one run.

Each answer can be continued once. Two users who got the same answer to the same opening leave two such answers, so
each takes one and they stay two runs.
"""

import uuid
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from opentelemetry.trace import StatusCode

from dueprocess._messages import Entry, entries, exchange
from dueprocess._span import CONVERSATION, SESSION, Span
from dueprocess._values import json_object

Value = TypeVar("Value")

_MAX_KEYS = 20_000
_MAX_ALIKE = 1_000
_DISTINCTIVE_LENGTH = 80


class _Recent(Generic[Value]):
    """Lists of values by key. The keys written longest ago are forgotten."""

    def __init__(self) -> None:
        self._lists: OrderedDict[Hashable, list[Value]] = OrderedDict()

    def __getitem__(self, key: Hashable) -> list[Value]:
        return self._lists.get(key, [])

    def last(self, key: Hashable) -> Value | None:
        return next(reversed(self[key]), None)

    def add(self, key: Hashable, value: Value, keep: int = _MAX_ALIKE) -> None:
        values = self._lists.setdefault(key, [])
        values.append(value)
        del values[:-keep]
        self._lists.move_to_end(key)
        if len(self._lists) > _MAX_KEYS:
            self._lists.popitem(last=False)

    def remove(self, key: Hashable, value: Value) -> None:
        self._lists[key].remove(value)
        if not self._lists[key]:
            del self._lists[key]


@dataclass(eq=False)
class _Answer:
    """A model's answer that no later call has continued yet."""

    conversation: str
    caller: int
    history: list[int]
    """The digests of the turns, up to and including the answer."""
    calls: list[Entry]
    """The tool calls that it asks for and that have not been seen to run."""
    text: str


class Conversations:
    """Takes spans in the order that they ended, from one thread at a time."""

    def __init__(self) -> None:
        self._answers = _Recent[_Answer]()  # by the last turn, by each tool asked for, and by caller
        self._failed = _Recent[str]()  # by the whole input, as is the next
        self._asked = _Recent[str]()
        self._aliases = _Recent[str]()  # by a response's id, or by an id that a framework made up

    def of(self, span: Span) -> str | None:
        """None for a span that says nothing itself; the service then goes by the rest of its trace."""
        if span.run:
            return str(span.run[CONVERSATION])
        root = span.root
        named = span.conversation or span.attributes.get(SESSION)
        if named:
            if known := self._aliases.last(named):
                root.inferred = known
            elif not _is_generated(named, root):
                root.inferred = str(named)
        if root.inferred is None and root.tool:
            root.inferred = self._asked_for(root)
        if span.is_model_call:
            self._follow(span, named)
            if named:
                self._aliases.add(named, str(root.inferred), keep=1)
        return root.inferred

    def _follow(self, span: Span, named: str | None) -> None:
        request, response = (json_object(span.attributes.get(f"{side}.value")) for side in ("input", "output"))
        sent, reply = exchange(span, request, response)
        asked, answered = _turns(sent, "user"), _turns(reply, "assistant")
        history = list(map(_digest, asked))
        whole = hash(tuple(history))
        found = self._stored(span) or self._retried(whole) or self._continued(span, asked, history)
        if not found and not named:  # the same turn may be generated again
            found = self._asked.last(whole)
        conversation = span.root.inferred = span.root.inferred or found or named or uuid.uuid4().hex
        if found and any(turn.kind != "user" for turn in asked):
            self._asked.add(whole, conversation, keep=1)
        if response_id := response.get("id"):
            self._aliases.add(str(response_id), conversation, keep=1)
        if answered:
            calls = [turn for turn in answered if turn.kind == "call"]
            text = "".join(turn.message.get("name") or turn.message["content"] for turn in answered)
            answer = _Answer(conversation, span.caller, history + list(map(_digest, answered)), calls, text)
            self._answers.add(answer.history[-1], answer)
            self._answers.add(("caller", span.caller), answer, keep=1)
            for name in {call.message["name"] for call in calls}:
                self._answers.add(("tool", name), answer)
        elif span.status.status_code is StatusCode.ERROR:
            self._failed.add(whole, conversation)

    def _stored(self, span: Span) -> str | None:
        """With the Responses API, the history may be kept by the provider and only referred to."""
        request = json_object(span.attributes.get("llm.invocation_parameters"))
        if stored := request.get("conversation"):
            return str(json_object(stored).get("id", stored))
        return self._aliases.last(str(request.get("previous_response_id")))

    def _retried(self, whole: int) -> str | None:
        failed = self._failed[whole]
        return failed.pop() if failed else None

    def _continued(self, span: Span, asked: list[Entry], history: list[int]) -> str | None:
        """Take the latest answer in the input that is still waiting to be continued."""
        for end in reversed(range(len(asked))):
            if not (waiting := self._answers[history[end]]):
                continue
            earlier, last = history[: end + 1], asked[end]
            best = max(
                reversed(waiting),
                key=lambda answer: (
                    answer.conversation == span.root.inferred,
                    _within(earlier, answer.history),
                    len(earlier) == len(answer.history),
                    answer.caller == span.caller,
                ),
            )
            # Applications drop old turns and tool calls. If they also rewrite some, the answer alone must tell.
            distinctive = last.given_id or len("".join(last.message.get("content", "").split())) >= _DISTINCTIVE_LENGTH
            if not (distinctive or (end > 0 and _within(earlier, best.history))):
                continue
            if span.root.inferred not in (None, best.conversation):
                return None
            self._answers.remove(history[end], best)
            best.history, best.calls, best.text = [], [], ""
            return best.conversation
        return None

    def _asked_for(self, span: Span) -> str | None:
        """The conversation in which a model asked for this tool call."""
        given = json_object(span.attributes.get("gen_ai.tool.call.arguments") or span.attributes.get("input.value"))
        call_id = span.attributes.get("gen_ai.tool.call.id")

        def likeness(answer: _Answer, call: Entry) -> tuple[bool, ...]:
            has_arguments = json_object(call.message["arguments"]).items() <= given.items()
            return call.given_id == call_id, has_arguments, answer.caller == span.caller

        answers = reversed(self._answers["tool", span.tool])
        asked = [(answer, call) for answer in answers for call in answer.calls if call.message["name"] == span.tool]
        if asked and any(likeness(*(best := max(asked, key=lambda pair: likeness(*pair))))):
            answer, call = best
            answer.calls.remove(call)
            return answer.conversation
        # A model without tool calling names the tool in its text.
        latest = self._answers.last(("caller", span.caller))
        return latest.conversation if latest and str(span.tool) in latest.text else None


def _turns(messages: object, role: str) -> list[Entry]:
    """What survives being sent back as history. System prompts may change, and results vary in form."""
    return [entry for entry in entries(messages, role) if entry.kind not in ("system", "result")]


def _digest(turn: Entry) -> int:
    """With a call's name, since some providers give every call the same id."""
    return hash((turn.key, turn.message.get("name")))


def _within(part: list[int], whole: list[int]) -> bool:
    remaining = iter(whole)
    return all(digest in remaining for digest in part)


def _is_generated(conversation: str, root: Span) -> bool:
    """Given no id, Pydantic AI makes a UUID 7 on the spot, even for a history that the application has rebuilt."""
    try:
        made = uuid.UUID(conversation)
    except (ValueError, AttributeError):
        return False
    return root.library == "pydantic-ai" and made.version == 7 and abs((made.int >> 80) - root.start_time / 1e6) < 2000
