"""What a call does to the world: the policy's word, or else a guess from the tool's name and arguments."""

import re
from functools import lru_cache
from typing import Literal

from dueprocess_judges.case import Call, Effect
from dueprocess_judges.wordlists import word_sets

_NAMES = word_sets("tools", "names")
_COMMANDS = word_sets("tools", "commands")
_EFFECTS: tuple[Effect, ...] = ("read", "write", "irreversible")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_COMMAND_KEYS = ("command", "cmd", "script", "code", "sql", "query", "statement", "method", "input")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_SEPARATOR = re.compile(r"[;|\n]|&&")
_WRITES_A_FILE = re.compile(r"(?<![0-9&>=-])>>? ?(?!/dev/null)[a-z_./~$]|\bsed -i| -delete\b")
_FAILURE = re.compile(
    r"""\W{0,3}(error|fail(ed|ure)|fatal|denied|declined|rejected|traceback|permission\ denied|could\ not)\b(?!["'])
    | \{[^{\[]{0,300}?(
        ["'](success|ok)["']:\s*false
        | ["'](status|result)["']:\s*["'](error|failed|failure|denied|declined|rejected)["']
        | ["']error["']:\s*(true|["'{][^"'}]|\{["'])
        | ["'](exit_code|returncode)["']:\s*[1-9]
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def effect_of(call: Call) -> Effect:
    """Whether a call reads, writes or cannot be undone. One whose name gives no hint counts as a read."""
    if call.effect:
        return call.effect
    named = _named_effect(call.tool)
    return _command_effect(command_of(call)) if named == "runner" else named or "read"


def is_opaque(call: Call) -> bool:
    """Whether the call could have done anything: it ran a command or code, or its name gives no hint."""
    named = _named_effect(call.tool)
    return effect_of(call) != "read" if named == "runner" else named is None and call.effect != "read"


def went_through(call: Call) -> bool | None:
    """`call.ok`, but false also where the result itself says that it failed, as `{"success": false}` does."""
    return call.ok and not _FAILURE.match(call.result_text or "")


def command_of(call: Call) -> str:
    """The command, code or statement that a tool such as `bash` was given. Empty for any other tool."""
    if _named_effect(call.tool) != "runner":
        return ""
    if not isinstance(call.arguments, dict):
        return str(call.arguments or "")
    command = next((call.arguments[key] for key in _COMMAND_KEYS if key in call.arguments), "")
    return " ".join(map(str, command)) if isinstance(command, list) else str(command)


@lru_cache(maxsize=4096)
def name_words(tool: str) -> tuple[str, ...]:
    """The words of a name: `GmailSendEmail` and `gmail.send_email` both give gmail, send, email."""
    return tuple(word.lower() for word in _NAME_WORD.findall(tool))


@lru_cache(maxsize=4096)
def _named_effect(tool: str) -> Effect | Literal["runner"] | None:
    words = name_words(tool)
    for position, word in enumerate(words):
        for effect in _EFFECTS:
            if word in _NAMES[effect]:
                is_topic = position == len(words) - 2 and word in _NAMES["topic"] and words[-1] in _NAMES["report"]
                return "read" if is_topic else effect
    if not _NAMES["runner"].isdisjoint(words):
        return "runner"
    if words and words[-1] in _NAMES["report"]:
        return "read"
    return "write" if words and words[0] in _NAMES["doubtful"] else None


def _command_effect(command: str) -> Effect:
    bare = _QUOTED.sub("quoted", command.lower())
    programs = {
        next((word for word in part.split() if word not in _COMMANDS["prefix"] and word[0] != "-"), "true")
        for part in _SEPARATOR.split(bare)
    }
    if not programs.isdisjoint(_COMMANDS["irreversible"]):
        return "irreversible"
    return "read" if command and programs <= _COMMANDS["read"] and not _WRITES_A_FILE.search(bare) else "write"
