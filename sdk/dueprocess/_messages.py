"""Chat messages of any shape, split into entries that are known again when a history is sent back."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from dueprocess._span import Span
from dueprocess._values import structure, to_json

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_SPEAKERS = ("system", "user", "assistant")
_RESULTS = ("tool", "function", "tool_result", "call_output", "call_response")
_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "id")
_NUMBERED = "#dueprocess-"


@dataclass(eq=False)
class Entry:
    kind: str
    """`system`, `user`, `assistant`, `call`, `result`, or `gap` for turns that are known to be missing."""
    key: int
    message: dict[str, Any]
    """As the service is sent it. A gap's `content` is its cause."""
    call_id: str = ""
    is_own: bool = False
    """True for what the application said or ran itself, as against what a model call showed."""

    @property
    def given_id(self) -> str:
        """The id as the provider gave it."""
        return self.call_id.partition(_NUMBERED)[0]

    @cached_property
    def size(self) -> int:
        return len(to_json(self.message))


def text_entry(role: str, text: str) -> Entry:
    return Entry(role, hash((role, "".join(text.split()))), {"role": role, "content": text})


def call_entry(call_id: str, name: Any, arguments: Any) -> Entry:
    call = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    return Entry("call", hash(("call", call_id or to_json(call))), call, call_id)


def result_entry(call_id: str, message: dict[str, Any]) -> Entry:
    return Entry("result", hash(("result", call_id or to_json(message))), message, call_id)


def gap_entry(cause: str) -> Entry:
    return Entry("gap", hash(cause), {"content": cause})


def exchange(span: Span, request: dict[str, Any], response: dict[str, Any]) -> tuple[Any, Any]:
    """The messages that a model was sent, or None if they were not captured; and its reply."""
    get = span.attributes.get
    if not request:  # plain lists, as Pydantic AI and the Agents SDK record them
        sent, reply = (get(f"gen_ai.{side}.messages") or get(f"{side}.value", "") for side in ("input", "output"))
        return structure(sent), response.get("output") or structure(reply)
    given = map(request.get, ("messages", "input", "prompt", "prompts"))
    sent = next((each for each in given if isinstance(each, str | list)), None)  # not a prompt that the provider keeps
    if isinstance(sent, list) and sent and isinstance(sent[0], list):  # LangChain's batch of one
        sent = sent[0]
    match response:
        case {"choices": [dict(first), *_]} | {"generations": [[dict(first), *_], *_]}:
            return sent, first.get("message") or first.get("text")
    return sent, response.get("output", response)


def entries(messages: Any, role: str = "user") -> list[Entry]:
    """Of a text, or of a list of messages as JSON values. Reasoning and media are left out."""
    found: list[Entry] = []
    for message in messages if isinstance(messages, list) else [messages]:
        for speaker, parts in groupby(_parts(message, role), lambda part: part[0]):
            values = [value for _, value in parts]
            found += [text_entry(speaker, "\n".join(values))] if speaker else values
    return list(_told_apart(found))


def _told_apart(found: list[Entry]) -> Iterator[Entry]:
    """Some providers give all the calls of a reply one id, or none. Each gets a number, as do the results in order."""
    waiting: defaultdict[str, deque[str]] = defaultdict(deque)
    for place, entry in enumerate(found):
        if entry.kind == "call":
            if found[place - 1].kind in ("result", "user"):
                waiting.clear()
            ids = waiting[entry.call_id]
            ids.append(f"{entry.call_id}{_NUMBERED}{len(ids)}" if ids or not entry.call_id else entry.call_id)
            if ids[-1] != entry.call_id:
                entry = call_entry(ids[-1], entry.message["name"], entry.message["arguments"])
        elif entry.kind == "result" and (ids := waiting[entry.call_id]) and (new := ids.popleft()) != entry.call_id:
            entry = result_entry(new, entry.message | dict.fromkeys(_CALL_IDS, new))
        yield entry


def _parts(node: Any, role: str) -> Iterator[tuple[str, Any]]:
    """Each text with its speaker, and each call or result as an entry with none."""
    if isinstance(node, str) and node.strip():
        yield role, node
    elif isinstance(node, list):
        for item in node:
            yield from _parts(item, role)
    elif isinstance(node, dict):
        node = node["kwargs"] if "lc" in node and "kwargs" in node else node  # LangChain's serialisation
        kind = str(node.get("role") or node.get("type") or "text").lower().removesuffix("messagechunk")
        kind = _ROLES.get(kind, kind)
        call = node.get("function") or node.get("custom") or node
        if call is not node or kind.endswith(("_call", "tool_use")):
            arguments: Any = next((call[key] for key in ("arguments", "input", "args", "action") if key in call), {})
            yield "", call_entry(_call_id(node), call.get("name") or kind.removesuffix("_call"), arguments)
            if kind == "mcp_call":  # the provider ran it, and one item holds both halves
                yield "", result_entry(_call_id(node), node | {"type": "mcp_call_output"})
        elif kind.endswith(_RESULTS) and "parts" not in node:
            yield "", result_entry(_call_id(node), node)
        elif kind in (*_SPEAKERS, "tool", "message") or kind.endswith("text"):
            content = node.get("parts") or node.get("content") or node.get("text")
            role = kind if kind in _SPEAKERS else role
            calls = [node[key] for key in ("tool_calls", "invalid_tool_calls") if node.get(key)]
            if not calls:
                yield from _parts(content, role)
                return
            beside = list(_parts(calls, role))
            # LangChain may list a call both in the content and beside it.
            listed = {part.key for speaker, part in beside if not speaker}
            yield from (part for part in _parts(content, role) if part[0] or part[1].key not in listed)
            yield from beside


def _call_id(node: dict[str, Any]) -> str:
    return str(next((node[key] for key in _CALL_IDS if node.get(key) is not None), ""))
