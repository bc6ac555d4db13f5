"""Applies the detectors to prose, to JSON at any depth of quoting, and to whole OTLP payloads."""

import hmac
import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import re2
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from dueprocess_collector.otlp.signals import SHAPES
from dueprocess_collector.redaction.credentials import SECRETS, is_secret, is_secret_name
from dueprocess_collector.redaction.detector import Detector, Found
from dueprocess_collector.redaction.personal import CARDS, ON_REQUEST, is_phone, phone_spelling
from dueprocess_schemas.errors import InputError

_TOKEN = re.compile(r"\[(?:secret|card|email|phone|redacted):[0-9a-f]{12}\]")
_JSON_START = re.compile(r'\s*+[\[{"]')
_JSON_SCALAR = re.compile(r'("(?:[^"\\]++|\\.)*+"|-?[0-9][0-9.eE+-]*+|true|false|null)(\s*+:\s*+(?P<opens>[\[{])?)?')
_ESCAPE = re.compile(r"\\(?<!\\\\)\\*+(?:[nrtbf]|(/)|u([0-9a-fA-F]{4}))")
_PROTOBUF_FRAMING = re.compile(r"(J.{1,3}\n.|[\x00-\x1f].)", re.DOTALL)


class Redactor:
    """Replaces secrets and card numbers, and on request emails, phones and matches of RE2 `patterns`.

    Under one key a value always gives one token, so checks can still tell that what was read is what was sent.
    Redacting twice changes nothing more. Safe to share between threads.
    """

    def __init__(
        self, key: bytes, *, also: Collection[Literal["email", "phone"]] = (), patterns: Sequence[str] = ()
    ) -> None:
        self._key = key
        self._phones = "phone" in also
        self._detectors = [CARDS, *SECRETS, *(ON_REQUEST[kind] for kind in sorted(also)), *map(_own, patterns)]
        self._gates = re2.Set.SearchSet()
        for detector in self._detectors:
            self._gates.Add(detector.gate)
        self._gates.Compile()

    def text(self, text: str) -> str:
        """The text, redacted. A JSON object, array or string stays valid, and keeps its spelling elsewhere."""
        unescaped = _ESCAPE.sub(_unescape, text) if "\\" in text else text
        suspects = self._gates.Match(unescaped.encode(errors="replace"))
        if unescaped != text:  # in a Windows path, say, those were no escapes
            suspects = {*(suspects or ()), *(self._gates.Match(text.encode(errors="replace")) or ())}
        if not suspects:
            return text
        if _is_json(text):
            return "".join(self._json_pieces(text))
        return "".join(self._prose_pieces(text, [self._detectors[index] for index in sorted(suspects)]))

    def field(self, name: str, value: str) -> str:
        """The value of an attribute or a JSON member, redacted; its name can show that all of it is a secret."""
        redacted = self.text(value)
        if _TOKEN.fullmatch(redacted):
            return redacted
        if is_secret(name, value):
            return self._token("secret", value)
        if self._phones and is_phone(name, value):
            return self._token("phone", phone_spelling(value))
        return redacted

    def payload(self, payload: bytes) -> bytes:
        """A stream record, redacted. An OTLP request stays one, so that a dead letter can be replayed."""
        for shape in (SHAPES["logs"], SHAPES["traces"]):  # a log record can pass for a span, but not the reverse
            try:
                request = shape.request.FromString(payload)
            except DecodeError:
                continue
            size = request.ByteSize()
            request.DiscardUnknownFields()
            if request.ByteSize() == size:  # else it is the other signal, or hides text in fields that we cannot see
                self._redact_message(request)
                return request.SerializeToString()
        text = self.text(payload.decode(errors="surrogateescape"))
        if not _is_json(text):
            # In broken protobuf a tag or a length can look like a letter, and hide where a value starts or ends.
            text = "".join(map(self.text, _PROTOBUF_FRAMING.split(text)))
        return text.encode(errors="surrogateescape")

    def _token(self, kind: str, value: str) -> str:
        return f"[{kind}:{hmac.digest(self._key, value.encode(errors='surrogatepass'), 'sha256')[:6].hex()}]"

    def _prose_pieces(self, text: str, detectors: list[Detector]) -> Iterator[str]:
        """Where finds overlap, the first and longest wins. Tokens take part, so that nothing is found inside one."""
        finds = [(match.start(), match.end(), "", "") for match in _TOKEN.finditer(text)]
        finds += [(*found, detector.kind) for detector in detectors for found in detector.find(text)]
        done = 0
        for start, end, value, kind in sorted(finds, key=lambda find: (find[0], bool(find[3]), -find[1])):
            if start >= done:
                yield text[done:start]
                yield self._token(kind, value) if kind else text[start:end]
                done = end
        yield text[done:]

    def _json_pieces(self, text: str) -> Iterator[str]:
        """Each string and number is redacted as its own text. A number that changes becomes a string."""
        done = 0
        name = label = ""
        for match in _JSON_SCALAR.finditer(text):
            literal = match[1]
            value = json.loads(literal) if literal.startswith('"') else literal
            if match[2]:
                redacted = self.text(value)
                name = label if value in ("value", "stringValue") and label else "" if match["opens"] else value
            else:
                redacted = value if literal.isalpha() else self.field(name, value)
                # {"name": "DB_PASSWORD", "value": "…"}
                name, label = "", value if name in ("name", "key") and is_secret_name(value) else ""
            if redacted != value:
                yield text[done : match.start()]
                yield json.dumps(redacted, ensure_ascii="\\u" in literal)
                done = match.end(1)
        yield text[done:]

    def _redact_message(self, message: Message, name: str = "") -> None:
        for field, value in message.ListFields():
            if isinstance(value, str):
                setattr(message, field.name, self.field(name, value))
            elif isinstance(message, AnyValue) and isinstance(value, bytes):
                message.bytes_value = self.text(value.decode("latin-1")).encode("latin-1", errors="replace")
            elif isinstance(value, Message):
                self._redact_message(value, message.key if isinstance(message, KeyValue) else "")
            elif field.message_type:
                for child in value:
                    self._redact_message(child)


def _own(pattern: str) -> Detector:
    """A user's pattern. RE2 takes linear time whatever the pattern, so none can stall a writer."""
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise InputError(
            f"The redaction pattern {pattern!r} is not valid: {cause}. Use RE2 syntax, which has no look-around."
        ) from None

    def find(text: str) -> Iterator[Found]:
        for match in compiled.finditer(text.encode(errors="replace").decode()):
            if match[0]:
                yield match.start(), match.end(), match[0]

    return Detector("redacted", pattern, find)


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[2], 16)) if match[2] else match[1] or "\n"


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True
