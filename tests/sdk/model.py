"""A scripted model that speaks OpenAI's two APIs and Anthropic's, whole and streamed.

It calls `get_order` for an order id in the user's text, reports a tool's result, and otherwise repeats the user.
Every answer uses 10 input and 5 output tokens. "Overloaded" is refused every other time that it is asked.
"""

import itertools
import json
import re
import uuid

NAME = "scripted-1"
_refusals = itertools.cycle([True, False])


def answer(path, request):
    if path.endswith("/embeddings"):
        return _whole({"object": "list", "model": NAME, "data": [{"index": 0, "embedding": [0.5]}]})
    messages = request.get("messages") or request["input"]
    last = {"role": "user", "content": messages} if isinstance(messages, str) else messages[-1]
    said = last.get("content") or ""
    if isinstance(said, list):
        said = "".join(block.get("text", "") for block in said)
    if said == "Overloaded" and next(_refusals):
        return 503, "application/json", b'{"error": {"message": "overloaded"}}'
    if last.get("role") != "user" or not said:
        text, arguments = "I looked it up.", None
    elif order := re.search(r"A-\d+", said):
        text, arguments = None, {"order_id": order[0]}
    else:
        text, arguments = f"You said: {said}", None
    api = _chat if path.endswith("/completions") else _responses if path.endswith("/responses") else _anthropic
    whole, events = api(text, arguments, uuid.uuid4().hex)
    if not request.get("stream"):
        return _whole(whole)
    lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
    return 200, "text/event-stream", "".join(lines).encode()


def _whole(body):
    return 200, "application/json", json.dumps(body).encode()


def _chat(text, arguments, unique):
    head = {"id": f"chatcmpl-{unique}", "created": 1, "model": NAME}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    message = {"role": "assistant", "content": text}
    if text:
        deltas, reason = [message | {"content": text[:4]}, {"content": text[4:]}], "stop"
    else:
        function = {"name": "get_order", "arguments": json.dumps(arguments)}
        call = {"id": f"call_{unique}", "type": "function", "function": function}
        message["tool_calls"] = [call]
        deltas, reason = [message | {"tool_calls": [call | {"index": 0}]}], "tool_calls"
    choice = {"index": 0, "message": message, "finish_reason": reason}
    chunk = head | {"object": "chat.completion.chunk"}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [
        *(chunk | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        chunk | {"choices": [], "usage": usage},
    ]


def _responses(text, arguments, unique):
    at = {"item_id": f"item_{unique}", "output_index": 0}
    item = {"id": f"item_{unique}", "status": "completed"}
    if text:
        part = {"type": "output_text", "text": text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        empty = item | {"content": []}
        deltas = [
            at | {"type": "response.content_part.added", "content_index": 0, "part": part | {"text": ""}},
            at | {"type": "response.output_text.delta", "content_index": 0, "delta": text, "logprobs": []},
        ]
    else:
        item |= {"type": "function_call", "call_id": f"call_{unique}", "name": "get_order"}
        empty = item | {"arguments": ""}
        item["arguments"] = json.dumps(arguments)
        deltas = [at | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}]
    response = {
        "id": f"resp_{unique}",
        "object": "response",
        "created_at": 1,
        "model": NAME,
        "status": "completed",
        "output": [item],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 10,
            "output_tokens": 5,
            "total_tokens": 15,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    events = [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": empty},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]
    return response, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _anthropic(text, arguments, unique):
    if text:
        block, reason = {"type": "text", "text": text}, "end_turn"
        empty, delta = block | {"text": ""}, {"type": "text_delta", "text": text}
    else:
        block = {"type": "tool_use", "id": f"toolu_{unique}", "name": "get_order", "input": arguments}
        empty, reason = block | {"input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": f"msg_{unique}", "type": "message", "role": "assistant", "model": NAME}
    return message | {"content": [block], "stop_reason": reason, "usage": usage}, [
        {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
