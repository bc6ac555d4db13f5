"""Each conversation so far, as far as this process has seen it or been told. Kept only while calls are enforced."""

import json
import os
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from dueprocess import _attributes
from dueprocess._conversations import Conversations
from dueprocess._messages import Entry, call_entry, entries, exchange, gap_entry
from dueprocess._span import Span
from dueprocess._values import json_object, structure

MAX_CHARACTERS = 64 << 20
_MAX_FORGOTTEN = 100_000
_OVERHEAD = 300
_MADE_UP = "dueprocess-"
_FORGOTTEN = "this process has had to forget it"
KEPT_BY_PROVIDER = "the provider keeps the turns, and this process may not have seen them all"


@dataclass
class History:
    entries: list[Entry] = field(default_factory=list)
    system: list[Entry] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    model: str | None = None
    agent: str | None = None
    """A framework's name for the agent that the run began with."""
    responses: set[str] = field(default_factory=set)
    is_supplied: bool = False
    """Whether the application gave the earlier turns as it last entered the run."""
    size: int = 0

    def merge(self, sent: list[Entry], *, is_nested: bool = False) -> None:
        """Take in a view of the conversation. What it has dropped, as a window does, is kept."""
        if is_nested:  # a tool's prompt to a model is not the user's word
            sent = [entry for entry in sent if entry.call_id or entry.kind == "gap"]
            keys = {entry.key for entry in self.entries}
            self.entries += [entry for entry in sent if entry.key not in keys]
            return
        self.system = [entry for entry in sent if entry.kind == "system"] or self.system
        sent, asked = [entry for entry in sent if entry.kind != "system"], list[Entry]()
        while sent and sent[-1].kind == "user":  # a new "yes" must not be taken for an old one
            asked.insert(0, sent.pop())
        self.entries = _aligned(self.entries, sent)
        latest = [entry.key for entry in self.entries[-len(asked) :]]
        self.entries += [entry for entry in asked if entry.key not in latest]

    def claim(self, tool: str, arguments: dict[str, Any], call_id: str | None, stream: Span | None) -> Entry:
        """The model's call that is about to run. If no model is known to have asked for it, it is added."""
        found = [entry for entry in _waiting(self.entries) if not entry.is_own and entry.message["name"] == tool]
        found.sort(key=lambda entry: not json_object(entry.message["arguments"]).items() <= arguments.items())
        if call_id:
            latest = [entry for entry in self.entries if entry.kind == "call" and entry.call_id == call_id][-1:]
            found = [entry for entry in found if entry.given_id == call_id] or latest
        if not found:
            found = [call_entry(call_id or f"{_MADE_UP}{stream and stream.order}-{uuid.uuid4().hex}", tool, arguments)]
            self.entries += found
        found[0].is_own = True
        return found[0]

    def supply(self, given: list[Entry]) -> None:
        """Take the application's word for the earlier turns."""
        if any(entry.kind == "call" for entry in given):
            self._drop_calls(_MADE_UP)
        self.entries = [entry for entry in self.entries if entry.kind != "gap"]
        self.merge(given)

    def _drop_calls(self, prefix: str) -> None:
        """Calls that had to be given an id here would count twice once they come with their own."""
        self.entries = [entry for entry in self.entries if not entry.call_id.startswith(prefix)]

    def before(self, call: Entry) -> list[Entry]:
        """What a call is decided on. Words of a model call made since, such as a classifier's, are not part of it."""
        place = self.entries.index(call) + 1
        since = [entry for entry in self.entries[place:] if entry.call_id or entry.is_own]
        is_put_off = any(entry.kind == "user" for entry in since)  # the service then adds it after the user's answer
        return [*self.system, *self.entries[: place - is_put_off], *since]

    def gap(self) -> str | None:
        """Why it is known to be partial, if it is."""
        calls = {entry.call_id for entry in self.entries if entry.kind == "call"}
        if any(entry.kind == "result" and entry.call_id and entry.call_id not in calls for entry in self.entries):
            return "it has the result of a call that this process has not seen"
        return next((entry.message["content"] for entry in self.entries if entry.kind == "gap"), None)

    def add_model_call(self, span: Span) -> None:
        get = span.attributes.get
        request, response = json_object(get("input.value")), json_object(get("output.value"))
        asked, reply = exchange(span, request, response)
        sent = entries(structure(get("gen_ai.system_instructions", "")) or request.get("system"), "system")
        sent += entries(request.get("instructions"), "system") + entries(asked)
        previous = request.get("previous_response_id")
        # Nothing shows which turns of a `conversation` other processes took.
        is_kept = request.get("conversation") or (previous and previous not in self.responses)
        if asked is None and not previous and not is_kept:
            sent.insert(0, gap_entry("the content of a model call was not captured"))
        elif is_kept and not self.is_supplied:
            sent.insert(0, gap_entry(KEPT_BY_PROVIDER))
        elif self._has_skipped(sent) and not (self.is_supplied or is_nested(span)):
            sent.insert(0, gap_entry("the model is sent a window, and other processes took the turns before it"))
        self.merge(sent, is_nested=is_nested(span))
        said = [entry for entry in entries(reply, "assistant") if entry.call_id or not is_nested(span)]
        if any(entry.kind == "call" for entry in said):
            self._drop_calls(f"{_MADE_UP}{span.order}-")  # those that ran while it was streaming
        self.entries += said
        self.responses.add(str(response.get("id")))
        listed = [value for key, value in span.attributes.items() if key.endswith(".tool.json_schema")]
        self.tools = listed or list(map(json.dumps, structure(get("gen_ai.tool.definitions", "")) or [])) or self.tools
        self.model = self.model or request.get("model") or get("gen_ai.request.model") or get("llm.model_name")

    def _has_skipped(self, sent: list[Entry]) -> bool:
        """Whether both have calls, and yet nothing in common."""
        has_calls = all(any(entry.kind == "call" for entry in side) for side in (self.entries, sent))
        return has_calls and {entry.key for entry in sent}.isdisjoint(entry.key for entry in self.entries)


def _waiting(entries: list[Entry]) -> list[Entry]:
    """The calls with no result. Some providers use an id again in each turn."""
    waiting: dict[str, Entry] = {}
    for entry in entries:
        if entry.kind == "call":
            waiting[entry.call_id] = entry
        elif entry.kind == "result":
            waiting.pop(entry.call_id, None)
    return list(waiting.values())


def _aligned(known: list[Entry], sent: list[Entry]) -> list[Entry]:
    """The entries of both in their order, with those that they share once."""
    waiting, merged = _waiting(known), list[Entry]()
    known, sent = known[::-1], sent[::-1]  # so that of equal texts the latest is matched
    matcher = SequenceMatcher(None, [entry.key for entry in known], [entry.key for entry in sent], autojunk=False)
    changes = [(kind == "equal", known[a:b], sent[c:d]) for kind, a, b, c, d in matcher.get_opcodes()]
    # The results of parallel calls may be sent in another order than they came.
    moved = {entry.key for is_equal, _, new in changes if not is_equal for entry in new if entry.call_id}
    for is_equal, old, new in changes:
        if is_equal:
            merged += [ours if ours.is_own else theirs for ours, theirs in zip(old, new, strict=True)]
            continue
        if not merged and len(changes) > 1:  # a reply that was not continued: a side call's, or one generated again
            old = [entry for entry in old if entry.is_own or (entry.call_id and entry not in waiting)]
        merged += [*new, *(entry for entry in old if entry.key not in moved)]
    return merged[::-1]


def is_nested(span: Span) -> bool:
    """Whether it is at work inside a tool, as a sub-agent is."""
    return any(outer.tool for outer in span.lineage() if outer is not span)


class Histories:
    """The most recent ones, up to a total size. Safe from any thread."""

    def __init__(self) -> None:
        self._conversations = Conversations()
        self._recent: OrderedDict[str, History] = OrderedDict()
        self._forgotten: OrderedDict[str, int] = OrderedDict()  # the key of each one's first entry
        self._size = 0
        self._lock = threading.RLock()  # a stream's span may end in the garbage collector
        if hasattr(os, "register_at_fork"):
            release = self._lock.release
            os.register_at_fork(before=self._lock.acquire, after_in_parent=release, after_in_child=release)

    @contextmanager
    def of(self, span: Span) -> Iterator[History]:
        """The history of a span's run, to read and change. An error leaves it with a gap."""
        with self._lock:
            run = self._conversations.of(span) or ""
            history = self._recent.get(run) or History()
            for get in (outer.attributes.get for outer in span.lineage()):
                history.agent = history.agent or get("gen_ai.agent.name", get("agent.name"))
            if run in self._forgotten:  # a later view that has the first entry takes the gap's place
                history.entries.append(Entry("gap", self._forgotten.pop(run), {"content": _FORGOTTEN}))
            try:
                yield history
            except Exception:
                history.entries.insert(0, gap_entry("a part of it could not be read"))
                raise
            finally:
                if run:
                    self._keep(run, history)

    def _keep(self, run: str, history: History) -> None:
        sizes = [len(text) for text in (run, *history.tools, *history.responses)]
        sizes += [entry.size for entry in history.system + history.entries]
        self._size -= history.size
        history.size = sum(sizes) + _OVERHEAD * len(sizes)
        self._size += history.size
        self._recent[run] = history
        self._recent.move_to_end(run)
        while self._size > MAX_CHARACTERS and self._recent:
            run, oldest = self._recent.popitem(last=False)
            self._size -= oldest.size
            if oldest.entries:
                self._forgotten[run] = oldest.entries[0].key
            if len(self._forgotten) > _MAX_FORGOTTEN:
                self._forgotten.popitem(last=False)

    def add(self, span: Span) -> None:
        """Take in a span that has ended."""
        if span.is_model_call:
            with self.of(span) as history:
                history.add_model_call(span)
        elif span.attributes.get(_attributes.MESSAGE):
            text = span.attributes.get("gen_ai.input.messages") or span.attributes["gen_ai.output.messages"]
            with self.of(span) as history:
                for entry in entries(structure(text)):
                    entry.is_own = True
                    if entry.kind == "system":
                        history.system = [entry]
                    elif not history.entries or history.entries[-1].key != entry.key:  # a library may have recorded it
                        history.entries.append(entry)
