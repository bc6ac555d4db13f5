"""Makes Parts: the one place where a sender's text is repaired, redacted and cut, and cached so it is done once."""

import json
from collections.abc import Callable, Iterable
from sys import getsizeof
from typing import Any, Literal

import msgspec
import pydantic_core

from dueprocess._values import well_formed
from dueprocess_collector.dialects import chat, media
from dueprocess_collector.dialects.values import container, mapping, parsed, sequence, shortened, text_of, word
from dueprocess_schemas.log import EventKind
from dueprocess_schemas.observation import Part, dump_json, part

MAX_TEXT_BYTES = 1 << 20
MAX_NAME_LENGTH = 256
MAX_DEPTH = 64
CACHE_BYTES = 32 << 20
CUT = "… [cut from"

_ENTRY_BYTES = 400  # what an entry of a cache holds besides the characters of its texts
_PART_BYTES = 256  # and a Part or a Note
_SECRET_BYTES = 16 << 10  # redaction looks this far past a cut, so that the cut leaves no half of a secret
_decode = msgspec.json.Decoder().decode
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode

Note = tuple[Literal["marks", "clipped", "errors", "secret_lengths"], Any]
"""Something noticed while making Parts: a field of Facts, and a value for it."""


class _History(msgspec.Struct):
    """A list of messages, as far as it has been read."""

    start: str = ""
    """Its JSON, less the closing bracket."""
    parts: list[Part] = []
    notes: set[Note] = set()
    tools: dict[str, str] = {}
    """By call id."""
    size: int = 0
    """The bytes that it counts for in the cache."""


class Bodies:
    """Turns content into Parts. `notes` gathers what was noticed in it since `begin`."""

    def __init__(
        self, redact: Callable[[str], str] | None = None, secret_lengths: Callable[[str], set[int]] | None = None
    ) -> None:
        self.notes: list[Note] = []
        self._redact, self._secret_lengths = redact or str, secret_lengths
        self._parsed: dict[object, tuple[list[Part], list[Note]]] = {}
        self._texts: dict[str, tuple[str, list[Note]]] = {}
        self._names: dict[str, str] = {}
        self._histories: dict[str, _History] = {}
        self._conversation = ""
        self._size = 0

    def begin(self, conversation: str) -> None:
        """Start on a span. Those of one conversation, or trace, are likely to repeat each other's messages."""
        self.notes, self._conversation = [], conversation

    def mark(self, mark: str) -> None:
        """Say what is wrong with the span's content. Assembly makes a gap of it."""
        self.notes.append(("marks", mark))

    def text(self, text: str) -> str:
        """Text that is fit to keep."""
        if not text.isascii() or "\0" in text or ";base64," in text:
            text = media.without_data_urls(self._repaired(text))
        if len(text) <= MAX_TEXT_BYTES // 4 or len(data := text.encode()) <= MAX_TEXT_BYTES:
            return self._redacted(text)
        self.notes.append(("clipped", len(data)))
        ending = f"{CUT} {len(data)} bytes]"
        start = self._redacted(data[: MAX_TEXT_BYTES + _SECRET_BYTES].decode(errors="ignore"))
        return start.encode()[: MAX_TEXT_BYTES - len(ending.encode())].decode(errors="ignore") + ending

    def name(self, value: Any) -> str:
        """A name that is fit to keep: an agent's, a tool's, a tag's. It adds no notes."""
        if (name := self._names.get(raw := word(value))) is None:
            name = self._names[raw] = _short(self._redact(_repair(shortened(raw, MAX_NAME_LENGTH + _SECRET_BYTES))))
            self._count(_size(raw) + _size(name))
        return name

    def tag(self, name: str, value: Any) -> dict[str, str]:
        """A tag that is fit to keep. Its name is redacted with it, since `password` says what the value is."""
        tag = mapping(self.json({_short(name): shortened(text_of(value), MAX_NAME_LENGTH + _SECRET_BYTES)}))
        return {_short(key): _short(text_of(text)) for key, text in tag.items()}

    def json(self, value: Any) -> str:
        """A JSON value that is fit to keep, in the spelling of `dump_json`."""
        try:
            text = dump_json(value)
            plain = len(text) <= MAX_TEXT_BYTES // 4 and text.count("[") + text.count("{") <= MAX_DEPTH
        except (UnicodeEncodeError, RecursionError):
            text, plain = "", False
        if not plain or "\\u0000" in text or ";base64," in text:
            text = dump_json(self._within_limits(value, MAX_DEPTH))
            if len(text) > 2 * MAX_TEXT_BYTES:  # many values, none of them too long
                return dump_json(self.text(text))
        redacted = self._redacted(text)
        return text if redacted == text else dump_json(parsed(redacted))

    def part(self, entry: chat.Entry) -> Part:
        if entry.kind == "tool_call":
            text = None if entry.arguments is None else self.json(entry.arguments)
        else:
            text = None if entry.text is None else self.text(entry.text)
        call_id = entry.call_id and _repair(shortened(entry.call_id, MAX_NAME_LENGTH))
        made = part(entry.kind, text, entry.tool and self.name(entry.tool), call_id)
        if entry.is_error:
            self.notes.append(("errors", made.digest))
        return made

    def messages(self, messages: Any, role: EventKind = "user") -> list[Part] | None:
        """The Parts of a list of messages, or of its JSON. None if there is no such thing, or it cannot be read."""
        if isinstance(messages, str):
            try:
                if role == "user" and self._conversation:
                    return self._continued(messages)
                return self._extend(_History(), map(bytes, _split(messages)), role)
            except (ValueError, RecursionError):
                messages = self._partial(messages)
        if messages is None:
            return None
        return self._extend(_History(), map(_encoded, messages if isinstance(messages, list) else [messages]), role)

    def instructions(self, instructions: Any) -> list[Part]:
        """The Parts of a system prompt that is given apart from the messages, as text or as blocks."""
        return self._once(Bodies._prompt, text_of(instructions)) if instructions else []

    def tools(self, definitions: Any) -> list[Part]:
        """The Part that lists the tools on offer, if any are."""
        return self._once(Bodies._tool_list, text_of(definitions)) if definitions else []

    def _prompt(self, raw: str) -> list[Part]:
        given = container(raw)
        if isinstance(given, dict) and "parts" not in given:
            given = raw  # a prompt that happens to be JSON
        return [self.part(entry) for entry in chat.read_messages(given, "system")]

    def _tool_list(self, raw: str) -> list[Part]:
        definitions = (chat.read_definition(mapping(definition)) for definition in sequence(raw))
        tools = [tool | {"name": name} for tool in definitions if (name := self.name(tool["name"]))]
        return [part("tools", self.json(tools))] if tools else []

    def _message(self, raw: bytes, role: EventKind = "user") -> list[Part]:
        try:
            message = _decode(raw)
        except (ValueError, RecursionError):
            message = parsed(raw.decode())
        try:
            if not isinstance(message, str) or raw.startswith(b'"'):
                parts = []
                for entry in chat.read_message(message, role):
                    if entry.kind in ("user", "assistant") and chat.is_placeholder(entry.text or ""):
                        self.mark(f"no_{entry.kind}")
                    else:
                        parts.append(self.part(entry))
                return parts
        except RecursionError:
            pass
        self.mark("unreadable")
        return []

    def _with_tool(self, body: Part, tool: str) -> list[Part]:
        return [part(body.kind, body.text, tool, body.call_id)]

    def _once(self, make: Callable[..., list[Part]], *arguments: Any) -> list[Part]:
        """What a method makes of these arguments. Its notes are kept too, for each span that repeats them."""
        if known := self._parsed.get(key := (make, *arguments)):
            self.notes += known[1]
            return known[0]
        start, parts = len(self.notes), make(self, *arguments)
        self._parsed[key] = parts, self.notes[start:]
        size = 2 * arguments[0].__sizeof__() + _PART_BYTES * (len(self.notes) - start)
        for body in parts:
            size += _PART_BYTES + _size(body.text or "") + 4 * len(body.call_id)
        self._count(size)
        return parts

    def _continued(self, text: str) -> list[Part]:
        """Read a JSON array. A history mostly starts with the previous one, and then only the rest is read."""
        histories, key, added = self._histories, self._conversation, None
        if history := histories.pop(key, None):
            self._size -= history.size + _ENTRY_BYTES
            if text.startswith(history.start) and text.startswith(",", len(history.start)):
                added = _split("[" + text[len(history.start) + 1 :])
        if not (history and added):
            history, added = _History(), _split(text)
        parts = self._extend(history, map(bytes, added), "user")
        if len(parts) > 1 and histories is self._histories:  # else the cache was emptied, and does not count its Parts
            history.start, histories[key] = text.rstrip()[:-1], history
            entries = _ENTRY_BYTES + _PART_BYTES * (len(parts) + len(history.notes))
            history.size = entries + 2 * history.start.__sizeof__() + 4 * len(key)
            self._count(history.size)
        return parts.copy()

    def _extend(self, history: _History, messages: Iterable[bytes], role: EventKind) -> list[Part]:
        """A result gets its call's tool name, as its event will have, so that the store keeps one copy."""
        parts, tools = history.parts, history.tools
        may_repeat = role == "user" and not parts  # an output is new, and so is what a history adds to the last one
        self.notes += history.notes
        for raw in messages:
            start = len(self.notes)
            for body in self._once(Bodies._message, raw) if may_repeat else self._message(raw, role):
                if body.call_id and body.kind == "tool_call":
                    # An id that two tools share says nothing; assembly pairs those by their order.
                    tools[body.call_id] = body.tool if tools.get(body.call_id, body.tool) == body.tool else ""
                elif body.call_id and not body.tool and (tool := tools.get(body.call_id)):
                    failed = ("errors", body.digest) in self.notes[start:]
                    [body] = self._once(Bodies._with_tool, body, tool) if may_repeat else self._with_tool(body, tool)
                    if failed:
                        self.notes.append(("errors", body.digest))
                parts.append(body)
            if self.notes:
                history.notes.update(self.notes[start:])
        return parts

    def _count(self, size: int) -> None:
        """Count a new entry. Starting afresh when full costs each live run one more parse, and a hit no bookkeeping."""
        self._size += size + _ENTRY_BYTES
        if self._size > CACHE_BYTES:
            self._parsed, self._texts, self._names, self._histories, self._size = {}, {}, {}, {}, 0

    def _partial(self, text: str) -> Any:
        """What can be had from messages that are not a sound JSON array: often one cut by a length limit."""
        value = container(text)
        if not isinstance(value, str) or not text.startswith(('[{"', '{"', "[[", "[\n", "{\n")):
            return value
        self.mark("unreadable")
        try:
            partial = pydantic_core.from_json(_repair(text), allow_partial=True)
        except ValueError:
            return []
        return partial[:-1] if isinstance(partial, list) else []

    def _within_limits(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            value = media.without_data_urls(self._repaired(value))
            return self.text(value) if len(value) > MAX_TEXT_BYTES // 4 else value
        if not isinstance(value, dict | list):
            return value
        if depth == 0:
            self.mark("too_deep")
            return "[nested too deeply]"
        if isinstance(value, list):
            return [self._within_limits(item, depth - 1) for item in value]
        return {self._repaired(key): self._within_limits(item, depth - 1) for key, item in value.items()}

    def _repaired(self, text: str) -> str:
        if (repaired := _repair(text)) != text:
            self.mark("odd_text")
        return repaired

    def _redacted(self, text: str) -> str:
        """An answer comes back in the next history in another shape, and a result comes in its span as well."""
        if (made := self._texts.get(text)) is None:
            redacted = self._redact(text)
            lengths = self._secret_lengths(text) if redacted != text and self._secret_lengths else ()
            made = self._texts[text] = redacted, [("secret_lengths", length) for length in lengths] if lengths else []
            self._count(_size(text) if redacted is text else _size(text) + _size(redacted) + _PART_BYTES * len(lengths))
        self.notes += made[1]
        return made[0]


def _short(name: str) -> str:
    return shortened(name, MAX_NAME_LENGTH)


def _size(text: str) -> int:
    """The bytes of a text's characters. Beyond ASCII each may take four, and Python keeps their UTF-8 as well."""
    return len(text) if text.isascii() else getsizeof(text) + len(text.encode(errors="surrogatepass"))


def _encoded(message: Any) -> bytes:
    try:
        return msgspec.json.encode(message)
    except UnicodeEncodeError:
        return json.dumps(message).encode()  # which escapes half an emoji


def _repair(text: str) -> str:
    """The text with U+FFFD for each half of a surrogate pair, which no store takes, and each NUL, which ends CEL's."""
    return well_formed(text).replace("\0", "\ufffd")
