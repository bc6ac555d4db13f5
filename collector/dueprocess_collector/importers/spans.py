"""What the exports of tracing tools share. Their rows become spans again, which the dialects then read."""

import hashlib
import re
from typing import Any

from dueprocess_collector.dialects.context import SUMMARY
from dueprocess_collector.dialects.values import container, mapping, sequence, text_of
from dueprocess_collector.export import request_of, span_of
from dueprocess_collector.importers.records import Fields, Id, Time
from dueprocess_collector.otlp import Batch, decode


class SpanRow(Fields):
    trace_id: Id
    id: Id
    parent_id: Id | None = None
    name: Id | None = None
    start_time: Time
    end_time: Time | None = None

    def batch(self, attributes: dict[str, Any], error: Any, given: Any = None, returned: Any = None) -> Batch:
        """`error` is None unless it failed. What a root was `given` and `returned` counts if no model call comes."""
        start, end = (round(it.timestamp() * 1e6) * 1000 for it in (self.start_time, self.end_time or self.start_time))
        trace, times = _id(self.trace_id, 16), {"start_time_unix_nano": start, "end_time_unix_nano": end}
        texts = {_text(key): _text(value) for key, value in attributes.items() if value not in (None, "")}
        status = None if error is None else {"code": "STATUS_CODE_ERROR", "message": _text(error)}
        fields = times | {"status": status, "parent_span_id": _id(self.parent_id, 8) if self.parent_id else b""}
        spans = [span_of(_text(self.name or ""), trace, _id(self.id, 8), texts, **fields)]
        if (given or returned) and not self.parent_id:
            said = sequence(mapping(returned).get("messages"))[:-1]  # a graph returns its whole history
            asked, answered = said or _messages(given), _messages(returned)[len(said) :]
            sides = {"gen_ai.input.messages": asked, "gen_ai.output.messages": answered}
            spans.append(span_of("invoke_agent", trace, _id(SUMMARY, 8), sides | {SUMMARY: True}, **times))
        return decode("traces", request_of(spans).SerializeToString())


def _messages(value: Any) -> list[Any]:
    value = mapping(value).get("messages") or container(value)
    return value if isinstance(value, list) else list(value.values()) if len(mapping(value)) == 1 else [value]


def _text(value: Any) -> str:
    return (
        text_of(int(value) if type(value) is float and value.is_integer() else value).encode(errors="replace").decode()
    )


def _id(name: str, size: int) -> bytes:
    """OpenTelemetry's own id, or a UUID, as it is; a hash of any other."""
    is_hex = re.fullmatch(f"(?!0*$)[0-9a-fA-F]{{{2 * size}}}", digits := name.replace("-", ""))
    return bytes.fromhex(digits) if is_hex else hashlib.sha256(name.encode(errors="replace")).digest()[:size]
