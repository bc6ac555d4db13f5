"""The one shell parser: what a command line runs, and where it writes. It takes linear time on any text.

tree-sitter-bash does not: it is quadratic on a long pipeline, and loses the `rm` in `cat <<EOF; rm x`.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

CommandLine = str | list[str]

_TOKEN = re.compile(
    r"""(?P<comment>(?<![^\s;|&(])\#[^\n]*)
      | (?P<substitution>[$<>]\((?!\([^()]*+\)\))|`)
      | (?P<redirect>\d*+(?:&>>?|>>|>\||>&|<<<|<<-?|<&|[<>]))
      | (?P<break>&&|\|\||\|&|[;|&()\n])
      | \\\n
      | (?P<word>(?:[^\s'"\\;|&()<>`$]++|\$\(\([^()]*+\)\)|\$(?!\()|\\.|'[^']*+'?
            |"(?:[^"\\$`]++|\\.|\$(?!\())*+(?:"|\Z))++)
      | (?P<quote>")""",
    re.VERBOSE | re.DOTALL,
)
_IN_QUOTES = re.compile(r'\\.|\$\(|[`"]', re.DOTALL)
_QUOTING = re.compile(r"""\\\n|\$?'([^']*+)'?|"((?:[^"\\]++|\\.)*+)"?|\\(.)""", re.DOTALL)
_ESCAPED = re.compile(r'\\(["$`])')
_ASSIGNMENT = re.compile(r"\w+\+?=")
_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})(?=/|$)")
_DRIVE = re.compile(r"[a-zA-Z]:[\\/]")
_HOME_OF = re.compile(r"/(?:root|home/[^/]+|Users/[^/]+)(?=/|$)")
_DEEPEST = 10
_LONGEST_FOLDER = 1024

_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "}", "fi", "done"}
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "su"}
# Programs that run another, each with those of its options that take a value.
_WRAPPERS = {
    "sudo": {"-u", "-g", "-D", "--user", "--group"},
    "doas": {"-u"},
    "env": {"-u", "-C", "--unset", "--chdir"},
    "nice": {"-n"},
    "ionice": {"-c", "-n"},
    "timeout": {"-s", "-k", "--signal", "--kill-after"},
    "xargs": {"-n", "-I", "-P", "-L", "-d", "-a", "-s"},
    **{name: set[str]() for name in ("builtin", "busybox", "command", "exec", "nohup", "setsid", "stdbuf", "time")},
}
_STREAMS = {"-", "/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty"}
_WRITE_EVERY_PATH = {"rm", "rmdir", "touch", "mkdir", "tee", "mv", "unlink", "shred"}
_WRITE_LAST_PATH = {"cp", "ln", "install", "rsync", "truncate"}
_WRITE_AFTER_FIRST = {"chmod", "chown", "chgrp"}
_OUTPUT_OPTIONS = {
    "curl": {"-o", "--output"},
    "wget": {"-O", "-P"},
    "cp": {"-t"},
    "mv": {"-t"},
    "unzip": {"-d"},
    "sort": {"-o", "--output"},
    "tree": {"-o"},
    "find": {"-fprint", "-fprintf", "-fls"},
}


@dataclass
class Command:
    """One simple command."""

    words: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    appends: bool = False
    input: str = ""
    """The text that it reads, where the line shows it: a here-document, or what `echo` pipes to it."""
    source: "Command | None" = None
    """The command before it in a pipeline."""
    is_local: bool = False
    """Whether its program is a file such as `./test`, and so not the one that the name suggests."""
    bracket: str = ""
    """An entry with a bracket is no command: it marks where a subshell opens or closes."""

    @property
    def targets(self) -> list[str]:
        """The paths that it writes or removes, as they are spelt."""
        return [path for path in (*self.outputs, *_targets(self.words)) if path not in _STREAMS]


parsed: ContextVar[dict[str, Sequence[Command]]] = ContextVar("parsed")
"""The lines of the run that is being judged. Each rule and each check asks about the same ones."""


def commands(line: CommandLine) -> list[list[str]]:
    """The words of each simple command, seen through `sudo`, `env`, `sh -c`, `$(…)` and git's own options."""
    return [command.words for command in parse(line) if command.words]


def writes(line: CommandLine) -> list[str]:
    """The paths that redirections and common file commands write or remove, with `cd` followed."""
    return [under(folder, path) for folder, command in located(parse(line)) for path in command.targets]


def located(script: Sequence[Command]) -> Iterator[tuple[str, Command]]:
    """Each command, with the folder that it runs in."""
    folder, outer = "", []
    for command in script:
        if command.bracket == "(":
            outer.append(folder)
        elif command.bracket == ")" and outer:
            folder = outer.pop()
        yield folder, command
        if command.words[:1] in (["cd"], ["pushd"]):
            folder = under(folder, command.words[-1] if len(command.words) > 1 else "~")
            if len(folder) > _LONGEST_FOLDER:
                raise ValueError("the command changes folder too often to follow")


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it. A relative path starts at `folder`."""
    path, folder = (
        "/" + each.lower().replace(":", "").replace("\\", "/") if _DRIVE.match(each) else each
        for each in (path, folder)
    )
    home = _HOME_OF.match(folder)
    path = _HOME.sub(lambda _: home[0] if home else "/~", path, count=1) if _HOME.match(path) else path
    if path.startswith("$") or (path.startswith("/") and not path.startswith("/~") and not folder.startswith("/")):
        raise ValueError(f"the log does not show whether {path} lies in {folder}")
    folder = posixpath.normpath(posixpath.join("/folder", folder))
    return posixpath.commonpath([posixpath.normpath(posixpath.join(folder, path)), folder]) == folder


def under(folder: str, path: str) -> str:
    """A path as it is meant by a command that runs in `folder`."""
    return path if path.startswith(("~", "$")) else posixpath.join(folder, path)


def _targets(words: Sequence[str]) -> Sequence[str]:
    program, *arguments = words or [""]
    options = _OUTPUT_OPTIONS.get(program, ())
    if named := [value for option, value in pairwise(arguments) if option in options]:
        return named
    paths = [word for word in arguments if word and not word.startswith("-")]
    in_place = program in ("sed", "perl") and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in arguments)
    if in_place and "-e" in arguments:
        return [word for option, word in pairwise(arguments) if option != "-e" and word in paths]
    if in_place or program in _WRITE_AFTER_FIRST:
        return paths[1:]
    if program == "dd":
        return [word[3:] for word in paths if word.startswith("of=")]
    if program == "find" and "-delete" in arguments:
        return paths[:1]
    return paths if program in _WRITE_EVERY_PATH else paths[-1:] if program in _WRITE_LAST_PATH else []


def parse(line: CommandLine) -> Sequence[Command]:
    """The commands in the order in which they run. Raises `ValueError` if they are nested too deeply to read."""
    if not isinstance(line, str):
        return list(_unwrapped(Command(list(map(str, line))), 0))
    if line not in (known := parsed.get({})):
        known[line] = list(_script(line, 0))[1:-1]
    return known[line]


def _script(text: str, depth: int) -> Iterator[Command]:
    found: list[Command] = []
    _split(text, 0, found, depth)
    for command in found:
        yield from _unwrapped(command, depth)


def _split(line: str, position: int, found: list[Command], depth: int, closer: str = "") -> int:
    """Add the commands from `position` up to `closer`, as a subshell, and return where that ends."""
    if depth > _DEEPEST:
        raise ValueError("the command is nested too deeply to read")
    found.append(Command(bracket="("))
    command, redirect, brackets = Command(), "", 0
    here_documents: list[tuple[Command, str, bool]] = []
    while token := _TOKEN.search(line, position):
        kind, text, position = token.lastgroup, token[0], token.end()
        if text == closer and (closer == "`" or not brackets):
            break
        if kind == "redirect":
            redirect = text.lstrip("0123456789")
        elif kind == "break":
            found += [command] if command.words or command.outputs else []
            if text in "()":
                found.append(Command(bracket=text))
                brackets = max(0, brackets + (1 if text == "(" else -1))
            if text == "\n" and here_documents:
                position, here_documents = _read_documents(line, position, here_documents, found, depth), []
            command, redirect = Command(source=command if text in ("|", "|&") else None), ""
        elif kind in ("word", "quote", "substitution"):
            word, position = _word(line, token, found, depth, closer)
            if not redirect:
                command.words.append(word)
            elif redirect == "<<<":
                command.input = word
            elif redirect in ("<<", "<<-"):
                here_documents.append((command, word, word == text))
            elif ">" in redirect and not (redirect == ">&" and word.isdigit()):
                command.outputs.append(word)
                command.appends |= ">>" in redirect
            redirect = ""
    found += [command, Command(bracket=")")]
    return position if token else len(line)


def _word(line: str, first: re.Match[str], found: list[Command], depth: int, closer: str) -> tuple[str, int]:
    """A word without its quotes, and where it ends. A substitution stays in it, and its commands are added."""
    pieces, end = [], first.start()
    token: re.Match[str] | None = first
    while token and token.lastgroup in ("word", "quote", "substitution") and token[0] != closer:
        if token.lastgroup == "word":
            piece, end = _QUOTING.sub(_unquoted, token[0]), token.end()
        elif token.lastgroup == "quote":
            end = _expand(line, token.end(), found, depth, '"')
            piece = _ESCAPED.sub(r"\1", line[token.end() : end].removesuffix('"'))
        else:
            end = _split(line, token.end(), found, depth + 1, "`" if token[0] == "`" else ")")
            piece = f"$({line[token.end() : end - 1]})"
        pieces.append(piece)
        token = _TOKEN.match(line, end) if line[end : end + 1] != " " else None
    return "".join(pieces), end


def _unquoted(quoted: re.Match[str]) -> str:
    return quoted[1] or quoted[3] or _ESCAPED.sub(r"\1", quoted[2] or "")


def _expand(text: str, position: int, found: list[Command], depth: int, closer: str = "") -> int:
    """Add the commands that are substituted in double quotes or in a here-document, and return where that ends."""
    while (mark := _IN_QUOTES.search(text, position)) and mark[0] != closer:
        position = mark.end()
        if mark[0] == "`" or (mark[0] == "$(" and not text.startswith("(", position)):
            position = _split(text, position, found, depth + 1, "`" if mark[0] == "`" else ")")
    return mark.end() if mark else len(text)


def _read_documents(
    line: str, position: int, readers: list[tuple[Command, str, bool]], found: list[Command], depth: int
) -> int:
    """Give each command its here-document, and return where the last ends. An unquoted marker allows substitution."""
    for command, marker, is_unquoted in readers:
        end = re.compile(rf"^\t*{re.escape(marker)}$", re.MULTILINE).search(line, position)
        command.input, position = line[position : end.start() if end else None], end.end() if end else len(line)
        if is_unquoted:
            _expand(command.input, 0, found, depth)
    return position


def _unwrapped(command: Command, depth: int) -> Iterator[Command]:
    """A command without `sudo` and the like, after those that it runs in turn."""
    words, start = command.words, 0
    while start < len(words):
        program = words[start].rpartition("/")[2]
        if program in _WRAPPERS and (program != "command" or words[start + 1 : start + 2] not in (["-v"], ["-V"])):
            start = past_options(words, start + 1, _WRAPPERS[program]) + (program == "timeout")
        elif program in _KEYWORDS or _ASSIGNMENT.match(words[start]):
            start += 1
        else:
            break
    command.is_local = start < len(words) and "/" in words[start] and "bin/" not in words[start]
    command.words = words = [program, *words[start + 1 :]] if start < len(words) else []
    if (source := command.source) and not command.input and source.words[:1] in (["echo"], ["printf"], ["cat"]):
        command.input = source.input or " ".join(source.words[past_options(source.words, 1, set()) :])
    if words[:1] == ["git"]:
        words[1:] = words[past_options(words, 1, {"-C", "-c", "--git-dir", "--work-tree"}) :]
    elif words[:1] in (["eval"], ["watch"]):
        yield from _script(" ".join(words[past_options(words, 1, {"-n"}) :]), depth + 1)
    elif words and words[0] in _SHELLS:
        scripts = (script for option, script in pairwise(words[1:]) if re.fullmatch(r"-[a-z]*c", option))
        yield from _script(next(scripts, command.input), depth + 1)
    elif words[:1] == ["find"]:
        rest = iter(words)
        for _ in filter({"-exec", "-execdir", "-ok", "-okdir"}.__contains__, rest):
            inner = takewhile(lambda word: word not in (";", "+"), rest)
            yield from _script(shlex.join(words[1] + "/{}" if word == "{}" else word for word in inner), depth + 1)
    yield command


def past_options(words: Sequence[str], start: int, with_value: set[str]) -> int:
    while start < len(words) and words[start].startswith("-"):
        start += 2 if words[start] in with_value else 1
    return start
