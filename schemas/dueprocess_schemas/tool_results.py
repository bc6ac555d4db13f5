"""What a tool returned, read from the text that a log holds: JSON or a Python repr, perhaps in an MCP envelope."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

_REPR = re.compile(r"\s*(?:[\[({]|(?:True|False|None)\s*$|[A-Z]\w*\(\w+=)")
_PYDANTIC_STR = re.compile(r"meta=\S+ content=\[")
_PYDANTIC_FIELD = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(?<!,) (?=[a-zA-Z_]+=)""")
_LONGEST_REPR = 200_000
_ENVELOPE_KEYS = frozenset(
    {"content", "structuredContent", "structured_content", "isError", "is_error"}
    | {"meta", "_meta", "resultType", "result_type"}
)
_BLOCK_KEYS = frozenset({"type", "text", "annotations", "meta", "_meta", "id", "cache_control", "citations"})


class Envelope(NamedTuple):
    """What an MCP server answered."""

    content: list[Any]
    structured: Any
    is_error: bool | None


def parse(text: str) -> Any:
    """The JSON value that a text spells, as JSON or as Python does: `(True, 750)` is a list. Otherwise the text."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    source = text
    if _PYDANTIC_STR.match(text):
        source = f"Result({_PYDANTIC_FIELD.sub(lambda found: found[1] or ', ', text)})"
    if len(source) <= _LONGEST_REPR and _REPR.match(source):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of an unknown escape in a string
            return msgspec.json.decode(msgspec.json.encode(_literal(ast.parse(source.strip(), mode="eval").body)))
    return text


def _literal(node: ast.expr | None) -> Any:
    """An object with named fields is a dict. Any other, such as a date or a decimal, stays as it is written."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
        case ast.Dict(keys, values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(args=[], keywords=[_, *_] as fields):
            return {str(field.arg): _literal(field.value) for field in fields}
        case ast.Call():
            return ast.unparse(node)
    return ast.literal_eval(node or "")


def envelope(value: Any) -> Envelope | None:
    """The parts of a parsed MCP result, or of the text blocks that are all that most frameworks keep of one."""
    if isinstance(value, dict) and "content" in value and value.keys() <= _ENVELOPE_KEYS:
        content, flag = value["content"], value.get("isError", value.get("is_error"))
        if isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content):
            structured = value.get("structuredContent", value.get("structured_content"))
            is_bare = not content and len(value) == 1
            return None if is_bare else Envelope(content, structured, flag if isinstance(flag, bool) else None)
    blocks = value if isinstance(value, list) else [value]
    return Envelope(blocks, None, None) if blocks and all(map(_is_text, blocks)) else None


def unwrap(value: Any) -> Any:
    """The tool's own value: an envelope's structured content, or else what its text spells."""
    if (found := envelope(value)) is None:
        return value
    structured = found.structured
    if structured is not None:
        # MCP allows only an object there, so servers put a list or a single value under `result`.
        inner = structured["result"] if isinstance(structured, dict) and list(structured) == ["result"] else structured
        return parse(inner) if isinstance(inner, str) and _REPR.match(inner) else inner
    texts = [block["text"] for block in found.content if _is_text(block)]
    items = list(map(parse, texts))
    if len(items) > 1 and all(isinstance(item, dict) for item in items):  # a list is sent as a block for each item
        return items
    return items[0] if len(items) == 1 else "\n".join(texts)


def _is_text(block: Any) -> bool:
    is_typed = isinstance(block, dict) and block.get("type") in ("text", "input_text", "output_text")
    return is_typed and isinstance(block.get("text"), str) and block.keys() <= _BLOCK_KEYS
