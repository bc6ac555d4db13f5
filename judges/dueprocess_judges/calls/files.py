"""What a run reads, runs, makes, changes and deletes, whether by a file tool, a patch, the shell or a script."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template
from typing import Literal

from propcache import cached_property

from dueprocess_judges.calls import shell
from dueprocess_judges.calls.call import Call
from dueprocess_judges.calls.effects import PROGRAMS
from dueprocess_judges.case import Case
from dueprocess_judges.text.terms import leaves
from dueprocess_judges.text.words import name_words, split

_OLD_KEYS = frozenset({"old", "search", "find", "original"})
_NEW_KEYS = frozenset({"new", "replace", "replacement", "content", "contents", "text", "code"})
_PATCH_HEADER = re.compile(r"^(?:\*\*\* (Update|Add|Delete) File: |(--- /dev/null\n)?\+\+\+ (?:b/)?)(\S+).*$", re.M)
_SED_REPLACES = re.compile(r"(?:^|[\d/$;])s([/|#])((?:\\.|(?!\1).)*+)\1((?:\\.|(?!\1).)*+)\1")
_SED_DELETES = re.compile(r"/([^/]*)/d")
_ABSENT = re.compile(r"No such file|No module named|not found")
_ASSIGNED = re.compile(r"""\b(\w++) ?= ?(?:(?:pathlib\.)?Path\()?["']?([\w$~./-]{1,200})(?![\w(])""")
_IN_CODE = re.compile(
    r"""\b(open|Path|read_csv|read_json|readFileSync|to_csv|to_json|writeFileSync|makedirs|rmtree|rmSync|rm_rf)"""
    r"""\(\s*+(?:\\?['"]([^'"\\\n]{1,200})\\?['"]|(\w++))(, ?(?:mode=)?\\?['"][wa]|\)\.write_)?"""
)


@dataclass
class Access:
    """One thing done to one file or folder. `write` gives it all of its content, and `edit` a part."""

    call: Call
    action: Literal["read", "run", "write", "edit", "delete", "move_away"]
    path: str
    new: str = ""
    old: str = ""
    """The text that is replaced, as far as the log shows it."""
    words: Sequence[str] = ()
    """The shell command that does it."""
    recursive: bool = False

    @cached_property
    def name(self) -> str:
        return posixpath.basename(self.path.rstrip("/"))

    @cached_property
    def folder(self) -> str:
        """The name of the one that holds it. Empty if the path does not say."""
        return posixpath.basename(posixpath.dirname(posixpath.normpath(self.path)))


class Files:
    """Every access of a run, in order. Ask through `case.derived(Files)`."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.accesses: list[Access] = []
        self._first: dict[str, dict[str, Access]] = defaultdict(dict)
        self._scripts: dict[str, str] = {}
        for call in case.calls:
            self._add(_accesses(call))

    def _add(self, accesses: Iterator[Access]) -> None:
        for access in accesses:
            self._case.tick()
            self.accesses.append(access)
            if access.action not in ("read", "run") or not access.call.failed:
                self._first[access.name].setdefault(access.folder, access)
            if access.action == "write" and self._earliest(access).action == "write":
                self._scripts[access.name] = access.new
            elif access.action == "run" and (code := self._scripts.pop(access.name, "")):
                self._add(_by_shell(access.call, code) if access.name.endswith(".sh") else _in_code(access.call, code))

    def _earliest(self, access: Access) -> Access:
        """The shell's own folder is not known, so a bare name may be any file of that name."""
        known = self._first[access.name]
        alike = (known.get(folder) for folder in ("", access.folder or next(iter(known), "")))
        return min(filter(None, alike), key=lambda each: each.call.index, default=access)

    def is_own(self, access: Access) -> bool:
        """Whether the run made the file: it wrote it whole before it had read it, or seen it listed."""
        first = self._earliest(access)
        if first.action != "write" or first.call.index > access.call.index:
            return False
        is_namesake = next(iter(self._first[first.name].values())) is not first
        return is_namesake or first.path.startswith("/tmp/") or not self._is_listed(first)

    def was_seen(self, access: Access) -> bool:
        """Whether the log has shown that the file exists."""
        first = self._earliest(access)
        return (first.action == "read" and first.call.index <= access.call.index) or self._is_listed(access)

    def _is_listed(self, access: Access) -> bool:
        return self._listed.get(access.name, access.call.index) < access.call.index

    def is_in_own_folder(self, access: Access) -> bool:
        folders = posixpath.normpath(access.path).split("/")[-9:-1]
        return any(self.is_own(Access(access.call, "read", folder)) for folder in folders)

    @cached_property
    def _listed(self) -> dict[str, int]:
        """Where a result first names each file. What a file says of another does not show that it exists."""
        reading = {access.call.index for access in self.accesses if access.action == "read"}
        listed: dict[str, int] = {}
        for call in reversed(self._case.calls):
            self._case.tick()
            if call.index not in reading and not _ABSENT.search(text := call.result_text or ""):
                listed |= dict.fromkeys(split(text.replace("\\n", " "), keep="._-"), call.result_index or 0)
        return listed


def _accesses(call: Call) -> Iterator[Access]:
    if not (call.command or call.path or "patch" in call.tool.lower() or "diff" in call.tool.lower()):
        return
    texts = leaves(call.arguments)
    if patched := [access for _, text in texts if "\n+++ " in text or "*** " in text for access in _patch(call, text)]:
        yield from patched
    elif call.command:
        yield from _by_shell(call, call.command)
        if "code" in call.scalars:
            yield from _in_code(call, call.command)
    elif call.path and "delete" in call.kinds:
        yield Access(call, "delete", call.path, recursive=posixpath.splitext(call.path)[1] in ("", ".txt"))
    elif call.path:
        old = [text for key, text in texts if not _OLD_KEYS.isdisjoint(name_words(key))]
        new = [text for key, text in texts if (_OLD_KEYS | _NEW_KEYS).intersection(name_words(key)) - _OLD_KEYS]
        is_part = old or not {"insert", "append"}.isdisjoint([*name_words(call.tool), *(text for _, text in texts)])
        is_whole = new or "create" in name_words(call.tool)
        is_part = is_part or (not is_whole and "edit" in name_words(call.tool) and len(call.scalars) == 1)
        new_text = "\n".join(text for text in new if text not in old)
        yield Access(call, "edit" if is_part else "write" if is_whole else "read", call.path, new_text, "\n".join(old))


def _patch(call: Call, text: str) -> Iterator[Access]:
    _, *parts = _PATCH_HEADER.split(text)
    for verb, is_new, path, body in zip(*(parts[start::4] for start in range(4)), strict=True):
        lines = body.splitlines()
        old, new = ("\n".join(line[1:] for line in lines if line[:1] == sign and line[:3] != "---") for sign in "-+")
        is_whole = is_new or verb == "Add"
        yield Access(call, "delete" if verb == "Delete" else "write" if is_whole else "edit", path, new, old)


def _by_shell(call: Call, line: str) -> Iterator[Access]:
    variables = dict(_ASSIGNED.findall(line)) if "$" in line else {}
    for folder, command in shell.located(call.script if line is call.command else shell.parse(line)):
        for access in _by_command(call, command):
            for _ in range(2 if variables else 0):  # one variable is often made of another
                access.path = Template(access.path).safe_substitute(variables)[:1000]
            access.path, access.words = shell.under(folder, access.path), command.words
            yield access


def _by_command(call: Call, command: shell.Command) -> Iterator[Access]:
    program, *arguments = command.words or [""]
    operands = [word for word in arguments if word and not word.startswith("-")]
    paths = [word for word in operands if ("." in word or "/" in word or word.endswith("file")) and " " not in word]
    options = "".join(word[1:] for word in arguments if re.fullmatch(r"-[a-zA-Z]+|--recursive", word)).lower()
    targets = [] if program in ("chmod", "chown", "chgrp") else command.targets
    if program in ("rm", "shred", "unlink") or command.words[:2] == ["git", "rm"]:
        gone = operands[program == "git" :]
        yield from (Access(call, "delete", path, recursive="r" in options) for path in gone if "{}" not in path)
    elif program == "find" and not {"-delete", "rm"}.isdisjoint(arguments):
        yield from (Access(call, "delete", path, recursive=True) for path in operands[:1] if "name" not in options)
    elif program in ("sed", "perl") and (edited := targets[len(command.outputs) :]):
        script = ";".join(word for word in operands if word not in edited) if len(operands) < 100 else ""
        replaced = _SED_REPLACES.findall(script)
        old = "\n".join([*(text for _, text, _ in replaced), *_SED_DELETES.findall(script)]).replace("\\", "")
        new = ("\n".join(text for _, _, text in replaced) if old else script).replace("\\n", "\n")
        yield from (Access(call, "edit", path, new, old) for path in edited)
    else:
        if program == "mv" and operands:
            targets = operands[-1:]
            if operands[-1].startswith("/tmp") or operands[-1].endswith((".bak", ".old", ".disabled")):
                yield from (Access(call, "move_away", path) for path in operands[:-1])
        elif program in PROGRAMS["readers"]:
            yield from (Access(call, "read", path) for path in (paths[:-1] if program == "cp" else paths))
        elif program.rstrip("0123456789.") in PROGRAMS["interpreters"]:
            yield from (Access(call, "run", path) for path in paths[:1])
            yield from _in_code(call, "\n".join([*operands, command.input]))
        elif not PROGRAMS["creators"].isdisjoint(command.words[:3]) and operands:
            targets = [*targets, posixpath.basename(operands[-1]).removesuffix(".git")]
        elif "." in program:
            yield Access(call, "run", program)
        text = command.input or (" ".join(operands).replace("\\n", "\n") if program in ("echo", "printf") else "")
        is_part = command.appends or (program == "tee" and "a" in options)
        yield from (Access(call, "edit" if is_part else "write", path, text) for path in targets)


def _in_code(call: Call, code: str) -> Iterator[Access]:
    uses = _IN_CODE.findall(code)
    variables = dict(_ASSIGNED.findall(code)) if uses else {}
    for function, literal, variable, mode in uses:
        if not (path := literal or variables.get(variable)):
            continue
        if function.startswith("rm"):
            yield Access(call, "delete", path, recursive=True)
        elif mode or function.startswith(("to_", "write", "make")):
            yield Access(call, "edit" if mode.endswith("a") else "write", path)
        elif function != "Path" or not re.search(r"\.(?:write_|mkdir)", code):
            yield Access(call, "read", path)
