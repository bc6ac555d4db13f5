"""Recorded calls of a chat API: `{request: {body}, response: {body}}`. Calls that continue one history are one run."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import accumulate
from typing import Any

from dueprocess_collector.dialects.chat import read_messages
from dueprocess_collector.dialects.span import usage
from dueprocess_collector.dialects.values import first, mapping, parsed, sequence, word
from dueprocess_collector.importers.chats import read_chat
from dueprocess_collector.importers.records import Importer, Record, digest
from dueprocess_schemas.log import Gap, Run

_MAX_OPEN = 1000
"""Conversations that are kept in memory in case a later call continues them."""
_UNREAD_CALL = Gap(
    kind="no_content",
    reason="The last call was not recorded in full, or is of an unknown kind.",
    remedy="Record whole requests and responses.",
    lacks=["user", "assistant", "tool_arguments", "tool_results"],
)


def _request(exchange: dict[str, Any]) -> dict[str, Any]:
    return mapping(mapping(exchange.get("request")).get("body"))


def _response(exchange: dict[str, Any]) -> dict[str, Any]:
    return mapping(body := mapping(exchange["response"]).get("body")) or _from_stream(body)


def _failed(exchange: dict[str, Any]) -> bool:
    status = first(mapping(exchange["response"]), "status_code", "status")
    return isinstance(status, int) and status >= 400


def _from_stream(body: Any) -> dict[str, Any]:
    """The message that an Anthropic event stream adds up to; nothing if the stream broke off."""
    message: dict[str, Any] = {}
    blocks: list[dict[str, Any]] = []
    for event in sequence(body) or word(body).split("\n"):
        match mapping(event.removeprefix("data:") if isinstance(event, str) else event):
            case {"type": "message_start", "message": dict(message)}:
                pass
            case {"type": "content_block_start", "content_block": dict(block)}:
                blocks.append(dict(block))
            case {"type": "content_block_delta", "delta": dict(delta)} if blocks:
                for key in delta.keys() & {"text", "thinking", "partial_json"}:
                    blocks[-1][key] = word(blocks[-1].get(key)) + word(delta[key])
            case {"type": "content_block_stop"} if blocks and blocks[-1].get("partial_json"):
                blocks[-1]["input"] = parsed(blocks[-1]["partial_json"])
            case {"type": "message_delta", "usage": dict(counts)}:
                message = message | {"usage": mapping(message.get("usage")) | {k: n for k, n in counts.items() if n}}
            case {"type": "message_stop"}:
                return message | {"content": blocks}
    return {}


def _replies(exchange: dict[str, Any]) -> list[Any]:
    response = _response(exchange)
    chosen = mapping(next(iter(sequence(response.get("choices"))), response.get("output")))
    return [response] if "role" in response else [chosen["message"]] if "message" in chosen else []


def history_hashes(exchange: dict[str, Any], replies: list[Any]) -> list[bytes]:
    """A hash of each start of the request's history and these replies, the shortest first."""
    entries = read_messages(sequence(_request(exchange)["messages"]) + replies)
    return list(accumulate(entries, lambda above, entry: sha256(above + ascii(entry).encode()).digest(), initial=b""))


def conversations(records: Iterator[Record]) -> Iterator[Record]:
    """The last call of each conversation, with the usage of all its calls. Two that open alike differ by a reply."""
    waiting: list[tuple[bytes, bytes, Record]] = []  # with the hash of its history, and of that with its reply
    for record in records:
        hashes, answered = history_hashes(call := record.value, []), history_hashes(call, _replies(call))[-1]
        counts = [usage((_response(call) | mapping(call["response"])).get("usage"))]
        lengths = {start: length for length, start in enumerate(hashes) if length}
        continued = [
            (lengths[history], with_reply in lengths, at)
            for at, (history, with_reply, earlier) in enumerate(waiting)
            if history in lengths and (history != hashes[-1] or _failed(earlier.value))  # which makes this a retry
        ]
        counts += waiting.pop(max(continued)[2])[2].value["usage"] if continued else []
        waiting.append((hashes[-1], answered, replace(record, value=call | {"usage": counts})))
        if len(waiting) > _MAX_OPEN:
            yield waiting.pop(0)[2]
    yield from (record for _, _, record in waiting)


def read_run(record: Record) -> Run:
    request, response, replies = _request(record.value), _response(record.value), _replies(record.value)
    chat = {key: (mapping(request.get("toolConfig")) | request).get(key) for key in ("model", "system", "tools")}
    run = read_chat(chat | {"messages": sequence(request["messages"]) + replies})
    run.id = f"api-{digest([run.id, response.get('id') or mapping(record.value['response']).get('id')])}"
    if counts := [each for each in record.value["usage"] if each != (None, None)]:
        run.input_tokens, run.output_tokens = (sum(filter(None, side)) for side in zip(*counts, strict=True))
    if not request["messages"] or not (replies or _failed(record.value)):
        run.gaps.append(_UNREAD_CALL)
    return run


def _recognises(value: dict[str, Any]) -> bool:
    return "response" in value and "messages" in _request(value)


IMPORTER = Importer("recorded Anthropic or OpenAI API calls", _recognises, read_run, conversations)
