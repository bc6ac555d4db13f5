"""Chat messages, in any provider's or framework's shape, as entries of the standard log.

It reads OpenAI chat messages and Responses items, Anthropic and Bedrock blocks, Gemini and GenAI parts, and
LangChain and Vercel messages. A shape is told by its keys, so a mixture reads as well as any one of them.

>>> [entry.kind for entry in read_message({"role": "assistant", "content": "Hi", "tool_calls": [{"name": "look"}]})]
['assistant', 'tool_call']
"""

import re
from itertools import groupby
from typing import Any, TypeVar

import msgspec
from pydantic.alias_generators import to_camel

from dueprocess_collector.dialects import media
from dueprocess_collector.dialects.values import container, first, mapping, parsed, sequence, text_of, word
from dueprocess_schemas.log import EventKind
from dueprocess_schemas.observation import Part
from dueprocess_schemas.tool_results import envelope, parse, unwrap


class Entry(msgspec.Struct):
    """One message, call or result, before it is redacted or cut."""

    kind: EventKind
    text: str | None = None
    tool: str = ""
    call_id: str = ""
    arguments: Any = None
    """Parsed, where they are JSON."""
    is_error: bool | None = None
    """What the message itself says of a result; None if it says nothing."""


_Said = TypeVar("_Said", Entry, Part)
_ROLES: dict[str, EventKind] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython"), "tool_result"),
    "reasoning": "reasoning",
}
_FAILED = ("error", "failed", "OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
_TOOL_KINDS = ("tool_call", "tool_result")
_CALLS = frozenset({"tool_call", "tool-call", "tool_use", "toolUse", "functionCall", "server_tool_use", "mcp_tool_use"})
_RESULTS = frozenset({"tool-result", "tool-error", "toolResult", "functionResponse", "function_response"})
_RESULT_ENDINGS = ("tool_result", "call_response", "call_output", "code_execution_result", "codeExecutionResult")
_THOUGHTS = frozenset({"reasoning", "thinking", "redacted_thinking", "reasoningContent", "reasoning_content"})
_TEXTS = frozenset({"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal"})
_WORDS = _TEXTS | _THOUGHTS | {"message"}
_UNTYPED = (
    *("toolUse", "toolResult", "reasoningContent", "functionCall", "function_call", "functionResponse"),
    *("function_response", "inline_data", "inlineData", "image", "document", "video", "text"),
    *("file_data", "fileData", "thought_signature", "thoughtSignature", "executable_code", "executableCode"),
    *("code_execution_result", "codeExecutionResult"),
)
"""Bedrock and Gemini blocks have no `type`: their one key names it."""
_HOSTED = frozenset({"mcp_call", "code_interpreter_call", "file_search_call", "web_search_call"})
_BESIDE_CONTENT = frozenset(
    {"tool_calls", "invalid_tool_calls", "function_call", "reasoning", "reasoning_content", "additional_kwargs"}
)
_MAY_BE_ENVELOPE = re.compile(
    r"""\[?\s*\{\s*["'](?:type|text|content|_?meta|is_?[eE]rror|structured_?[cC]ontent|result_?[tT]ype)["']"""
    r"|CallToolResult\(|\[TextContent\(|meta="
)
_PRINTED = re.compile(r"\[?(?:(?:Response|Chat|ToolUse|TextBlock)\w*\(\w+=|\{'(?:type|id|call_id|arguments)': )")
is_placeholder = re.compile(
    r'"?(?:[<\[_]{1,2}(?:redacted|object Object|circular|(?:non-?|not |un)seriali[sz]able[\w .:]{0,80})[>\]_]{1,2}'
    r'|redacted-by-litellm|\[Scrubbed due to .{1,80}\]|\[?<[\w.<>]{1,200} object[\w .]{0,80} at 0x\w{1,16}>\]?)"?',
    re.IGNORECASE,
).fullmatch
"""Whether a text is what a sender writes in place of one that it withheld, or could not serialise."""


def role_named(name: str) -> EventKind | None:
    """What a role or a class of message stands for: `assistant`, `AIMessageChunk`."""
    return _ROLES.get(name.lower().removesuffix("chunk").removesuffix("message"))


def read_messages(messages: Any, role: EventKind = "user") -> list[Entry]:
    """The entries of a list of messages, or of one. `role` is for those that name none."""
    if not isinstance(messages, list):
        return read_message(messages, role)
    if messages and all(
        isinstance(each, dict) and "role" not in each and _typed(each)[0] in _TEXTS for each in messages
    ):
        return _content(messages, role)
    return [entry for message in messages for entry in read_message(message, role)]


def read_message(message: Any, role: EventKind = "user") -> list[Entry]:
    """The entries of one message: its reasoning, text, calls and results. Empty text is not an entry."""
    if not isinstance(message, dict):
        if not isinstance(message, list):
            return _content(message, role)
        if len(message) == 2 and word(message[0]) in _ROLES:  # LangChain's ("human", "Hi")
            return _content(message[1], _ROLES[message[0]])
        return read_messages(message, role)
    if not (kind := _ROLES.get(str(message.get("role")))):
        if "role" not in message:
            message = _unwrapped(message)
        kind = role_named(named := word(message.get("role") or message.get("type")))
        if "role" not in message and named.lower() not in ("", "message") and kind in (None, "reasoning"):
            return _content([message], role)  # a Responses item, or a block with no message around it
    role = kind or role
    if (content := message.get("parts")) is None:
        content = first(message, "content", "contents", "refusal", "text")
    if role == "tool_result" and not (isinstance(content, list) and any(map(_is_result, content))):
        return [_result(message)]
    if _BESIDE_CONTENT.isdisjoint(message):
        return text_first(_content(content, role))
    extras = mapping(message.get("additional_kwargs"))
    thought = first(message, "reasoning_content", "reasoning") or extras.get("reasoning_content")
    entries = _content(thought, "reasoning") if isinstance(thought, str) else []
    entries += _content(content, role)
    if not any(entry.kind == "tool_call" for entry in entries):  # some list each call twice
        listed = message.get("tool_calls") or extras.get("tool_calls")
        calls = sequence(parse(listed) if isinstance(listed, str) else listed) or [message.get("function_call")]
        entries += [read_call(call) for call in calls + sequence(message.get("invalid_tool_calls")) if mapping(call)]
    return text_first(entries)


def text_first(reply: list[_Said]) -> list[_Said]:
    """A reply's text before its calls, however a stream listed them, unless the provider ran them as it wrote."""
    if len(reply) < 2 or any(each.kind == "tool_result" or each.tool == "web_search" for each in reply):
        return reply
    return sorted(reply, key=lambda each: each.kind == "tool_call")


def read_call(call: Any) -> Entry:
    """A tool call, from whichever keys it has."""
    call = call if isinstance(call, dict) else mapping(call)
    function = call.get("function")
    fields = call | function if isinstance(function, dict) else call
    name = first(fields, "name", "toolName", "tool_name", "function", "language")
    if not name and (kind := word(call.get("type"))) not in (*_CALLS, "function", "function_call"):
        name = kind.removesuffix("_call")  # a provider's own tool, such as `web_search_call`
    arguments = first(fields, "arguments", "input", "args", "action", "server_tool_call", "operation")
    if arguments is None:  # a provider's own tool has them among its fields
        arguments = {key: fields[key] for key in ("code", "queries", "actions") if fields.get(key)} or None
    elif call.get("type") == "shell_call":
        arguments = {"command": "\n".join(map(word, sequence(mapping(arguments).get("commands"))))}
    return Entry(
        "tool_call",
        tool=word(name),
        call_id=word(first(call, "call_id", "toolCallId", "toolUseId", "tool_call_id", "id")),
        arguments=read_arguments(arguments),
    )


def read_arguments(arguments: Any) -> Any:
    """A call's arguments, from JSON or as Python prints them. None if they were not captured."""
    if not isinstance(arguments, str) or arguments.startswith('{"'):
        return parsed(arguments)
    return None if is_placeholder(arguments) else (parse if arguments.startswith("{'") else parsed)(arguments or "{}")


def read_output(output: Any) -> Entry:
    """What a tool returned, without the message or envelope that a framework put around it."""
    if isinstance(output, str) and output.startswith("{") and '"content"' not in output and "\\u" not in output:
        return _result({"content": output})  # every message has that key, so this need not be parsed
    value = container(output)
    if isinstance(value, dict) and "tool_call_id" in (message := _unwrapped(value)) and "content" in message:
        return _result(message)
    return _result({"content": value if _are_blocks(value) else output})


def read_definition(definition: dict[str, Any]) -> dict[str, Any]:
    """The fields of a Tool, from any provider's or MCP's definition. It has `annotations` only if that does."""
    fields = mapping(first(definition, "function", "toolSpec")) or definition
    schema = first(fields, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
    tool = {
        "name": fields.get("name"),
        "description": word(fields.get("description")) or None,
        "parameters": container(schema),
    }
    # They may stand beside OpenAI's `function`, and Pydantic AI keeps them under `metadata`.
    given = mapping(first(mapping(fields.get("metadata")) | definition | fields, "annotations"))
    # A dump of a Python model has `read_only_hint`, and a null for each hint that the server left out.
    annotations = {to_camel(key) if key.endswith("_hint") else key: v for key, v in given.items() if v is not None}
    return tool | {"annotations": annotations} if annotations else tool


def is_block(value: Any) -> bool:
    """Whether a value is a block of a message's content, and not JSON that someone wrote as their words."""
    if not isinstance(value, dict):
        return False
    kind = _typed(value)[0]
    return _is_content_block(value) or _is_result(value) or kind in _CALLS or kind in _THOUGHTS or "cachePoint" in value


def _unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """A LangChain message without its serialisation."""
    if "lc" in message and isinstance(message.get("kwargs"), dict):
        class_path = sequence(message.get("id"))
        return {"type": class_path[-1] if class_path else "", **message["kwargs"]}
    if message.keys() == {"type", "data"} and isinstance(message["data"], dict):
        return {"type": message["type"], **message["data"]}
    return message


def _content(content: Any, role: EventKind) -> list[Entry]:
    """The entries of a message's content. Neighbouring pieces of text are one entry."""
    speaker = "user" if role == "tool_result" else role
    entries = []
    for block in content if isinstance(content, list) else (content,):
        for entry in _block(block, speaker):
            if (entry.text and not entry.text.isspace()) or entry.kind in _TOOL_KINDS:
                entries.append(entry)
    if len(entries) < 2:
        return entries
    joined: list[Entry] = []
    for kind, group in groupby(entries, lambda entry: entry.kind):
        alike = list(group)
        joined += alike if kind in _TOOL_KINDS else [Entry(kind, "\n".join(entry.text or "" for entry in alike))]
    return joined


def _block(block: Any, role: EventKind) -> list[Entry]:
    if not isinstance(block, dict):
        return _text(block, role)
    kind, fields = _typed(block)
    if kind in _THOUGHTS or block.get("thought") is True:
        thought = first(mapping(fields.get("reasoningText")) or fields, "thinking", "reasoning", "text", "content")
        return _content(thought or fields.get("summary"), "reasoning")
    if kind in _TEXTS:
        return _text(first(block, "text", "content", "refusal"), role)
    if kind in _RESULTS or kind.endswith(_RESULT_ENDINGS):
        return [_result(fields)]
    if kind in _CALLS or kind.endswith(("_call", "executable_code", "executableCode")):
        call = read_call(fields)
        if kind in _HOSTED:  # the provider ran it, and one item holds both halves, if the request asked for both
            return [call, _result({key: value for key, value in fields.items() if value is not None})]
        return [call]
    if kind in media.BLOCK_TYPES:
        return [Entry(role, media.describe(block, kind))]
    return [] if kind or "cachePoint" in block else [Entry(role, text_of(block))]


def _text(content: Any, role: EventKind) -> list[Entry]:
    """Words; or the parts of a reply, where a sender wrote its client's objects as Python prints them."""
    text = "" if content is None else text_of(content)
    if role == "assistant" and _PRINTED.match(text) and not isinstance(value := parse(text), str):
        items = list(map(mapping, value if isinstance(value, list) else [value]))
        items = [item | {"type": "tool_call"} if item.keys() & {"function", "input"} else item for item in items]
        entries, types = read_messages(items, role), {word(item.get("type")) for item in items}
        if any(entry.call_id and entry.tool for entry in entries) or ("{" not in text[:2] and types <= _WORDS):
            return entries
    return [Entry(role, text)]


def _typed(block: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A block's type, and the object that has its fields."""
    if kind := word(block.get("type")):
        return kind, block
    for key in _UNTYPED:
        if block.get(key) is not None:
            return key, block[key] if isinstance(block[key], dict) else block
    return "", block


def _is_result(block: Any) -> bool:
    kind = _typed(block)[0] if isinstance(block, dict) else ""
    return kind in _RESULTS or kind.endswith(_RESULT_ENDINGS)


def _are_blocks(value: Any) -> bool:
    """Whether a result is a list of content blocks, and not the tool's own list of records."""
    return isinstance(value, list) and bool(value) and all(map(_is_content_block, value))


def _is_content_block(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    if "type" not in block:
        return len(block) == 1 and block.keys() <= {"text", "json", "image", "document"}
    if word(block["type"]) in _TEXTS:
        return block.keys() <= {"type", "text", "content", "annotations", "cache_control", "citations", "id", "_meta"}
    return word(block["type"]) in media.BLOCK_TYPES and bool(block.keys() & {"source", "data", "base64", "image_url"})


def _result(fields: dict[str, Any]) -> Entry:
    keys = ("response", "result", "output", "content", "parts", "contents", "server_tool_call_response", "error")
    value = first(fields, *keys, "outputs", "results")
    flag = first(fields, "is_error", "isError")
    if first(fields, "status", "outcome") in _FAILED or fields.get("error") or fields.get("type") == "tool-error":
        flag = True
    from_vercel = "toolCallId" in fields or fields.get("type") == "tool-result"
    if from_vercel and isinstance(value, dict) and "type" in value:  # its {"type", "value"}
        flag = flag or word(value["type"]).startswith(("error", "execution-denied"))
        value = value.get("value", value)
    if fields.get("type") == "shell_call_output" and sequence(value):
        value = _shell_output(list(map(mapping, sequence(value))))
    if (mcp := _envelope(value)) is not None:
        value, flag = mcp[0], flag or mcp[1]
    # Anthropic leaves `content` out of an empty result.
    captured = value is not None or "tool_use_id" in fields or not fields.keys().isdisjoint(keys)
    text = "" if value is None else _result_text(value)
    return Entry(
        "tool_result",
        text if captured and not is_placeholder(text) else None,
        tool=word(first(fields, "name", "toolName", "tool_name")),
        call_id=word(first(fields, "tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id")),
        is_error=flag if isinstance(flag, bool) else None,
    )


def _shell_output(commands: list[dict[str, Any]]) -> dict[str, Any]:
    """What several commands printed, and how the first to fail ended. A timeout is 124, as it is in a shell."""
    codes = (mapping(each.get("outcome")).get("exit_code", 124) for each in commands if "outcome" in each)
    printed = {key: "\n".join(word(each.get(key)) for each in commands).strip() for key in ("stdout", "stderr")}
    return printed | {"exit_code": next(filter(None, codes), 0)}


def _envelope(value: Any) -> tuple[Any, bool | None] | None:
    """What an MCP result holds, and its `isError`. One whose text is not its structured content is kept whole."""
    if isinstance(value, str):
        value = parse(value) if _MAY_BE_ENVELOPE.match(value) else None
    if not isinstance(value, dict | list) or (found := envelope(value)) is None:
        return None
    said = unwrap({"content": found.content, "isError": False})
    if found.structured is None or said in (found.structured, unwrap(value)):
        return said if isinstance(said, list) and len(found.content) > 1 else found.content or "", found.is_error
    return value if found.content else unwrap(value), found.is_error


def _result_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if not _are_blocks(value):
        return text_of(value)
    return "\n".join(
        text_of(block["json"]) if "json" in block else "".join(entry.text or "" for entry in _block(block, "user"))
        for block in value
    )
