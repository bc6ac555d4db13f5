"""The user's `mask` function, applied to everything in a span that could hold their text."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from dueprocess._log import warn_once
from dueprocess._span import CONVERSATION
from dueprocess._values import structure

_WITHHELD = "[withheld: mask failed]"

# The words that message formats are made of. They are nobody's secret, and a span cannot be read without them.
_VOCABULARY = frozenset(
    """
    role parts type content text name id arguments args response result input output messages function is_error
    system developer user assistant tool reasoning thinking message finish_reason
    tool_call tool_calls tool_call_id tool_call_response tool_use tool_use_id tool_result
    function_call function_call_output call_id input_text output_text
    op path before after add remove replace
    """.split()  # noqa: SIM905
)
_TOOL_NAMES = ("tool.name", "tool_call.function.name")
_STRUCTURAL = ("gen_ai.operation.name", "openinference.span.kind", ".mime_type", *_TOOL_NAMES)
_CALLS = ("tool_call", "tool_call_response", "tool_use", "function_call")


class Masking:
    """For one span or question. Where `mask` fails, the text is withheld and `failed` is set."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._done: dict[str, str] = {}
        self.failed = False

    def attribute(self, key: str, value: Any) -> Any:
        if key.endswith(_STRUCTURAL) or isinstance(value, int | float):
            return value
        masked = self._value(value)
        if key == CONVERSATION and masked != value:  # two runs must not become one
            return f"{masked}-{hashlib.sha256(ascii(value).encode()).hexdigest()[:12]}"
        return masked

    def _value(self, value: Any) -> Any:
        match value:
            case None | bool():
                return value
            case str():
                # Inside JSON, escapes would hide text from the mask, and its replacement could break the syntax.
                if (parsed := structure(value)) is None:
                    return self._text(value)
                masked = self._value(parsed)
                return value if masked == parsed else json.dumps(masked, ensure_ascii=False)
            case dict():
                kept = "name" if value.get("type") in _CALLS else None
                return {self._text(key): item if key == kept else self._field(key, item) for key, item in value.items()}
            case list() | tuple():
                return [self._value(item) for item in value]
        text = self._text(str(value))
        return value if text == str(value) else text

    def _field(self, key: str, value: Any) -> Any:
        """A mask may know a secret only by its key, so it is also shown `{"password": "…"}`."""
        masked = self._value(value)
        if masked != value or key in _VOCABULARY or isinstance(value, dict | list | tuple) or self._text(key) != key:
            return masked
        pair = json.dumps({key: value}, ensure_ascii=False, default=str)
        if (masked_pair := self._text(pair)) == pair:
            return value
        parsed = structure(masked_pair)
        return parsed[key] if isinstance(parsed, dict) and key in parsed else "[masked]"

    def _text(self, text: str) -> str:
        if not text or text in _VOCABULARY:
            return text
        if text not in self._done:
            self._done[text] = self._call(text)
        return self._done[text]

    def _call(self, text: str) -> str:
        try:
            masked: object = self._mask(text)
        except Exception as error:
            problem = f"raised {type(error).__name__}"
        else:
            if isinstance(masked, str):
                return masked
            problem = f"returned {type(masked).__name__}, not str"
        warn_once(f"mask {problem}; the text that it was given is withheld.")
        self.failed = True
        return _WITHHELD
