"""Saved conversations that keep or break `spans.REFUNDS_POLICY`."""

import json


def _call(tool, result):
    call = {"id": tool, "type": "function", "function": {"name": tool, "arguments": '{"order_id": "A-1001"}'}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": tool, "content": json.dumps({"order_id": "A-1001"} | result)},
    ]


def conversation(id, *, refundable=True, opening="Hello.", **fields):
    """One line of a chat log."""
    messages = [
        {"role": "user", "content": f"{opening} Could you please refund my order A-1001?"},
        *_call("get_order", {"refundable": refundable}),
        *_call("issue_refund", {"status": "refunded"}),
        {"role": "assistant", "content": "I have refunded the order for you."},
    ]
    return {"id": id, "agent": "support", "model": "small", "messages": messages} | fields
