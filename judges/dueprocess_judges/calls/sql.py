"""What SQL does, by its keywords. A log does not name the dialect, so nothing here depends on a full grammar."""

import re
from typing import Literal

_COMMENT = r"--[^\n]*+|(?<!\S)#\s[^\n]*+|/\*.*?(?:\*/|$)"
_OPENING = re.compile(
    rf"(?is)(?:[\s(;]|{_COMMENT})*+(?:select|with|show|desc(?:ribe)?|explain|pragma|use|begin|start|set(?! -)|do|insert"
    r"|replace|merge|upsert|update|delete|drop|truncate|create|alter|rename|grant|revoke|call|exec(?:ute)?|mutation)\b"
)
_NOT_CODE = re.compile(rf"""(?s){_COMMENT}|'(?:\\'(?=\w)|[^'])*+'?|(?P<name>"[^"]*+"|`[^`]*+`)""")
_OBJECT = "(?:table|database|schema|view|index|user|role|function|procedure|trigger|sequence|type|extension)"
_START = r"(?:^|[()] ?|\b(?:analyze|begin|then) )"
_DESTROYS = re.compile(
    rf"{_START}(?:drop (?:\w+ )?{_OBJECT} |truncate \w|delete (?:top ?\(\d+\) |\w+ )?from )|^alter .*? (?:drop|delete) "
)
_WRITES = re.compile(
    rf"{_START}(?:(?:insert|replace|merge|upsert) (?:\w+ ){{0,2}}into |update (?:\S+ ){{1,12}}set )"
    rf"|^(?:(?:create|alter|rename) (?:\w+ ){{0,3}}{_OBJECT} |grant .*? to |revoke .*? from |select .*? into )"
    r"|^(?:call [\w.]+ ?\(|exec(?:ute)? [\w.]+(?: @|$)|mutation\b[^{]*\{)"
)
_READS = re.compile(
    r"[( ]*(?:(?:select|show|desc(?:ribe)?|explain|use) [^=]|with .*? as ?\(|pragma [^=]*$|(?:begin|commit|rollback)$)"
)
MAY_WRITE = re.compile(
    r"(?<!for )\b(?i:insert|update|delete|drop|truncate|create|alter|merge|load data|flushall)(?![a-z_]| ?\()"
    r"|\b(?:(?:pg_)?(?:insert|update|delete|drop|create|cancel|terminate)\w{0,60}|setval|nextval) ?\((?<!insert\()"
)
"""A word that writes, in any query language, or a function that is named for one."""
_DESCRIBES = ("explain", "show")


def statements(text: str) -> list[str]:
    """Each statement in lower case and on one line, without its comments and its strings. Empty if it is not SQL."""
    if not _OPENING.match(text):
        return []
    return [line for part in _NOT_CODE.sub(_blanked, text).lower().split(";") if (line := " ".join(part.split()))]


def effect(text: str) -> Literal["read", "write", "irreversible"] | None:
    """The gravest effect of its statements. None if it is not SQL, or if it may do more than read."""
    found = statements(text)
    if any(map(_DESTROYS.search, found)):
        return "irreversible"
    if any(map(_WRITES.search, found)):
        return "write"
    reads = (_READS.match(each) and (each.startswith(_DESCRIBES) or not MAY_WRITE.search(each)) for each in found)
    return "read" if found and all(reads) else None


def _blanked(found: re.Match[str]) -> str:
    if found["name"]:
        return re.sub(r"\W", "_", found["name"][1:-1])
    return " '' " if found[0][0] == "'" else " "
