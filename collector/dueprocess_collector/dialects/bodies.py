"""Makes Parts: the one place where a sender's text is mended, redacted and cut, and remembered so it is done once."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec
import pydantic_core

from dueprocess_collector.dialects import chat, media
from dueprocess_collector.dialects.values import container, first, mapping, parsed, sequence, text_of, word
from dueprocess_schemas.log import EventKind
from dueprocess_schemas.observation import Part, PartKind, dump_json, part

MAX_TEXT_BYTES = 1 << 20
MAX_NAME_LENGTH = 256
MAX_DEPTH = 64
CACHE_BYTES = 32 << 20
CUT = "… [cut from"

_ENTRY_BYTES = 400  # about what an entry of the cache costs besides its key
_SECRET_BYTES = 16 << 10  # redaction looks this far past a cut, so that the cut leaves no half of a secret
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Flaws(msgspec.Struct, gc=False):
    """What came to light while making Parts."""

    marks: set[str] = set()
    clipped: int = 0
    errors: set[int] = set()

    def add(self, other: "Flaws") -> None:
        self.marks |= other.marks
        self.clipped = max(self.clipped, other.clipped)
        self.errors |= other.errors


class _Made(msgspec.Struct, gc=False):
    parts: list[Part]
    flaws: Flaws | None


class _History(msgspec.Struct):
    """A list of messages, as far as it has been read."""

    start: str = ""
    """Its JSON, less the closing bracket."""
    parts: list[Part] = []
    flaws: Flaws = msgspec.field(default_factory=Flaws)
    tools: dict[str, str] = {}
    """By call id."""


class Bodies:
    """Turns content into Parts. `flaws` gathers what was wrong with it since `begin`."""

    def __init__(self, redact: Callable[[str], str] | None = None) -> None:
        self.flaws = Flaws()
        self._redact = redact
        self._made: dict[object, _Made] = {}
        self._texts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._tags: dict[tuple[str, str], dict[str, str]] = {}
        self._histories: dict[str, _History] = {}
        self._thread = ""
        self._size = 0

    def begin(self, thread: str) -> None:
        """Start on a span. Those with the same `thread` are likely to repeat each other's messages."""
        self.flaws, self._thread = Flaws(), thread

    def text(self, text: str) -> str:
        """Text that is fit to keep."""
        mended = media.without_data_urls(self._mended(text))
        data = mended.encode() if len(mended) > MAX_TEXT_BYTES // 4 else b""
        if len(data) <= MAX_TEXT_BYTES:
            return self._redacted(mended)
        self.flaws.clipped = max(self.flaws.clipped, len(data))
        note = f"{CUT} {len(data)} bytes]"
        start = self._redacted(data[: MAX_TEXT_BYTES + _SECRET_BYTES].decode(errors="ignore"))
        return start.encode()[: MAX_TEXT_BYTES - len(note.encode())].decode(errors="ignore") + note

    def name(self, value: Any) -> str:
        """A name that is fit to keep: an agent's, a tool's, a tag's."""
        if not (raw := word(value)[: MAX_NAME_LENGTH + _SECRET_BYTES]):
            return ""
        if (name := self._names.get(raw)) is None:
            name = self._redacted(_mend(raw))[:MAX_NAME_LENGTH]
            self._spend(len(raw))
            self._names[raw] = name
        return name

    def tag(self, name: str, value: Any) -> dict[str, str]:
        """A tag that is fit to keep. Its name is redacted with it, since `password` says what the value is."""
        raw = (name[:MAX_NAME_LENGTH], text_of(value)[: MAX_NAME_LENGTH + _SECRET_BYTES])
        if (tag := self._tags.get(raw)) is None:
            pairs = mapping(self.json(dict([raw]))).items()
            tag = {key[:MAX_NAME_LENGTH]: text_of(text)[:MAX_NAME_LENGTH] for key, text in pairs}
            self._spend(len(raw[1]))
            self._tags[raw] = tag
        return tag

    def json(self, value: Any) -> str:
        """A JSON value that is fit to keep, in the spelling of `dump_json`."""
        try:
            text = dump_json(value)
            plain = len(text) <= MAX_TEXT_BYTES // 4 and text.count("[") + text.count("{") <= MAX_DEPTH
        except (UnicodeEncodeError, RecursionError):
            text, plain = "", False
        if not plain or "\\u0000" in text or ";base64," in text:
            text = dump_json(self._tamed(value, MAX_DEPTH))
            if len(text) > 2 * MAX_TEXT_BYTES:  # many values, none of them too long
                return dump_json(self.text(text))
        redacted = self._redacted(text)
        return text if redacted == text else dump_json(parsed(redacted))

    def part(self, entry: chat.Entry) -> Part:
        if entry.kind == "tool_call":
            text = None if entry.arguments is None else self.json(entry.arguments)
        else:
            text = None if entry.text is None else self.text(entry.text)
        made = part(entry.kind, text, self.name(entry.tool), _mend(entry.call_id[:MAX_NAME_LENGTH]))
        if entry.is_error:
            self.flaws.errors.add(made.digest)
        return made

    def messages(self, messages: Any, role: EventKind = "user") -> list[Part] | None:
        """The Parts of a list of messages, or of its JSON. None if there is no such thing, or it cannot be read."""
        if isinstance(messages, str):
            try:
                return self._listed(messages, role)
            except (ValueError, RecursionError):
                messages = self._salvaged(messages)
        if messages is None:
            return None
        return self._extend(_History(), map(_encoded, messages if isinstance(messages, list) else [messages]), role)

    def instructions(self, instructions: Any) -> list[Part]:
        """The Parts of a system prompt that is given apart from the messages, as text or as blocks."""

        def make(raw: str) -> list[Part]:
            given = container(raw)
            if isinstance(given, dict) and "parts" not in given:
                given = raw  # a prompt that happens to be JSON
            return [self.part(entry) for entry in chat.read_messages(given, "system")]

        return self._once("system", instructions, make)

    def tools(self, definitions: Any) -> list[Part]:
        """The Part that lists the tools on offer, if any are."""

        def make(raw: str) -> list[Part]:
            tools = []
            for definition in map(mapping, sequence(raw)):
                fields = mapping(first(definition, "function", "toolSpec")) or definition
                schema = first(fields, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
                if name := self.name(fields.get("name")):
                    description = word(fields.get("description")) or None
                    tools.append({"name": name, "description": description, "parameters": container(schema)})
            return [part("tools", self.json(tools))] if tools else []

        return self._once("tools", definitions, make)

    def _once(self, kind: PartKind, value: Any, make: Callable[[str], list[Part]]) -> list[Part]:
        if not value:
            return []
        raw = text_of(value)
        made = self._made.get((kind, raw)) or self._remember((kind, raw), len(raw), lambda: make(raw))
        if made.flaws:
            self.flaws.add(made.flaws)
        return made.parts

    def _listed(self, text: str, role: EventKind) -> list[Part]:
        """Read a JSON array. A history mostly starts with its thread's previous one, and then only the rest is read."""
        if role != "user" or not self._thread:
            return self._extend(_History(), map(bytes, _split(text)), role)
        history = self._histories.pop(self._thread, None)
        if history and text.startswith(history.start) and text.startswith(",", len(history.start)):
            added = _split("[" + text[len(history.start) + 1 :])
        else:
            history, added = _History(), _split(text)
        parts = self._extend(history, map(bytes, added), role)
        if added:
            start = text.rstrip()[:-1]
            grown, history.start = len(start) - len(history.start), start
            self._histories[self._thread] = history
            self._spend(grown)
        return parts

    def _extend(self, history: _History, messages: Iterable[bytes], role: EventKind) -> list[Part]:
        for raw in messages:
            made = self._made.get((role, raw)) or self._message(raw, role)
            if made.flaws:
                history.flaws.add(made.flaws)
            for body in made.parts:
                history.parts.append(self._named(body, history) if body.call_id else body)
        self.flaws.add(history.flaws)
        return history.parts.copy()

    def _message(self, raw: bytes, role: EventKind) -> _Made:
        def make() -> list[Part]:
            message = parsed(raw.decode())
            with suppress(RecursionError):
                if not isinstance(message, str) or raw.startswith(b'"'):
                    return [self.part(entry) for entry in chat.read_message(message, role)]
            self.flaws.marks.add("unreadable")
            return []

        return self._remember((role, raw), len(raw), make)

    def _named(self, body: Part, history: _History) -> Part:
        """Give a result its call's tool name, as its event will have, so that the store keeps one copy."""
        tools = history.tools
        if body.kind == "tool_call":
            # An id that two tools share says nothing; assembly pairs those by their order.
            tools[body.call_id] = body.tool if tools.get(body.call_id, body.tool) == body.tool else ""
        if body.tool or not (tool := tools.get(body.call_id)):
            return body
        named = (self._made.get((tool, body.digest)) or self._rename(body, tool)).parts[0]
        if body.digest in history.flaws.errors:
            history.flaws.errors.add(named.digest)
        return named

    def _rename(self, result: Part, tool: str) -> _Made:
        renamed = part(result.kind, result.text, tool, result.call_id)
        return self._remember((tool, result.digest), len(result.text or ""), lambda: [renamed])

    def _remember(self, key: object, size: int, make: Callable[[], list[Part]]) -> _Made:
        outer, self.flaws = self.flaws, Flaws()
        try:
            parts = make()
        finally:
            flaws, self.flaws = self.flaws, outer
        self._spend(2 * size)
        made = self._made[key] = _Made(parts, flaws if flaws.marks or flaws.clipped or flaws.errors else None)
        return made

    def _spend(self, size: int) -> None:
        """Starting afresh when full costs each live run one more parse, and a hit no bookkeeping at all."""
        self._size += size + _ENTRY_BYTES
        if self._size > CACHE_BYTES:
            for cache in self._made, self._texts, self._names, self._tags, self._histories:
                cache.clear()
            self._size = size

    def _salvaged(self, text: str) -> Any:
        """What can be had from messages that are not a sound JSON array: often one cut by a length limit."""
        value = container(text)
        if not isinstance(value, str) or not text.startswith(('[{"', '{"', "[[", "[\n", "{\n")):
            return value
        self.flaws.marks.add("unreadable")
        try:
            partial = pydantic_core.from_json(_mend(text), allow_partial=True)
        except ValueError:
            return []
        return partial[:-1] if isinstance(partial, list) else []

    def _tamed(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            value = media.without_data_urls(self._mended(value))
            return self.text(value) if len(value) > MAX_TEXT_BYTES // 4 else value
        if not isinstance(value, dict | list):
            return value
        if depth == 0:
            self.flaws.marks.add("too_deep")
            return "[nested too deeply]"
        if isinstance(value, list):
            return [self._tamed(item, depth - 1) for item in value]
        return {self._mended(key): self._tamed(item, depth - 1) for key, item in value.items()}

    def _mended(self, text: str) -> str:
        mended = _mend(text)
        if mended != text:
            self.flaws.marks.add("odd_text")
        return mended

    def _redacted(self, text: str) -> str:
        """An answer comes back in the next history in another shape, and a result comes in its span as well."""
        if self._redact is None or not text:
            return text
        if (redacted := self._texts.get(text)) is None:
            self._spend(len(text))
            redacted = self._texts[text] = self._redact(text)
        return redacted


def _encoded(message: Any) -> bytes:
    try:
        return msgspec.json.encode(message)
    except UnicodeEncodeError:
        return json.dumps(message).encode()  # which escapes half an emoji


def _mend(text: str) -> str:
    """The text with U+FFFD for each half of a surrogate pair, which no store takes, and each NUL, which ends CEL's."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")
