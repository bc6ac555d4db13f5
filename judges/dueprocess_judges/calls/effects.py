"""What a call does to the world, where no policy says: by the tool's definition, its arguments, and last its name."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal

from dueprocess_judges.calls import shell, sql
from dueprocess_judges.text.wordlists import word_sets
from dueprocess_judges.text.words import name_words
from dueprocess_schemas.log import Tool

Effect = Literal["read", "write", "irreversible"]

NAMES, ARGUMENTS, PROGRAMS, _SUBCOMMANDS = (
    word_sets("calls/effects.toml", table) for table in ("names", "arguments", "programs", "subcommands")
)
_EFFECTS: tuple[Effect, ...] = ("read", "write", "irreversible")
_COMMAND_KEYS = ("command", "cmd", "script", "code", "sql", "query", "statement", "method", "input")
_METHODS: dict[str, Effect] = {"GET": "read", "HEAD": "read", "OPTIONS": "read", "DELETE": "irreversible"}
_WRITING_METHODS = ("POST", "PUT", "PATCH", "DELETE")
_SCOPES = {"-n", "--namespace", "--context", "--kubeconfig", "-H", "--prefix"}
_SAYS_READ_ONLY = re.compile(r"^(?:[^.]*[.(] ?)?(?:this tool is )?read.only[.:)]|no side.effects|changes nothing")
_SAYS_IRREVERSIBLE = re.compile(r"cannot be undone|\bis irreversible|^permanently")
_GIT_DESTROYS = re.compile(
    r"git (?:(?:branch|tag) (?:.* )?(?:-[dD]|--delete)|reset .*--hard|clean .*-\w*f|stash [dc][rl])"
)
_ONLY_SHOWS = re.compile(
    r"(?:git push|kubectl|helm|npm publish)(?: (?!-- )\S+)* --dry-run(?:=client|=server)?(?: |$)"
    r"|rm --help$|kill -[0l]\b|git clean -\w*n"
)
_GIT_LISTS = re.compile(r"git (?:(?:branch|tag|remote)(?: -[alrv]+| --(?:all|list|show-current))*|stash list)")
_WRITES_BY_OPTION = re.compile(
    r"awk .*(?:system ?\(|print[^;}]{0,200}[>|] ?[\"$]|-i ?inplace)|date .*(?:-s|--set)\b|fd .*-(?:[xX]|-exec)\b"
    r"|sed (?:.* )?(?:-[a-zA-Z]*i\b|--in-place)|(?:git|sort) .*--output|xxd .*-r|uniq(?: -\S+)*+ \S+ \S"
)


def annotated_effect(tool: Tool) -> Effect | None:
    """What an MCP server's annotations say."""
    hints = tool.annotations or {}
    if hints.get("readOnlyHint") is True:
        return "read"
    if hints.get("destructiveHint") is True:
        return "irreversible"
    if hints.get("readOnlyHint") is False:
        is_grave = "destructiveHint" not in hints and named_effect(tool.name) == "irreversible"
        return "irreversible" if is_grave else "write"
    return None


def guessed_effect(name: str, description: str | None, arguments: Any) -> Effect | None:
    """By a tool's description, an argument such as `action="delete"`, and its name. None if none gives a hint."""
    named, words = named_effect(name), name_words(name)
    if named == "read" and isinstance(arguments, dict) and str(arguments.get("method")).upper() in _WRITING_METHODS:
        named = "write"
    elif named == "read" and "query" in words and not NAMES["database"].isdisjoint(words):
        named = None if sql.MAY_WRITE.search(str(arguments).replace("\\n", " ")) else named
    elif named != "read" and isinstance(arguments, dict):
        verbs = (arguments[key] for key in ARGUMENTS["verb"].intersection(arguments))
        named = _gravest(named_effect(verb) for verb in verbs if isinstance(verb, str) and verb.isidentifier()) or named
    return _described_effect(named, description[:300].lower()) if description else named


@lru_cache(maxsize=4096)
def _described_effect(named: Effect | None, opening: str) -> Effect | None:
    if _SAYS_READ_ONLY.search(opening):
        return "read"
    # A description's verb can show a write that the name hides, but is too loose to hide one: "Get a refund".
    words = name_words(opening.partition(".")[0])
    verb = next((word.removesuffix("s") for word in words if word not in ("this", "tool", "permanently")), "")
    described = None if verb == "return" else named_effect(verb)
    if described != "read" and not NAMES["read"].union(["request"]).isdisjoint(words):  # "Sends a query"
        described = None
    is_final = named != "read" and _SAYS_IRREVERSIBLE.search(opening)
    return _gravest([named, described, "irreversible" if is_final else None])


@lru_cache(maxsize=4096)
def named_effect(name: str) -> Effect | None:
    """What the first verb in a name says. In `get_or_create_user`, the graver of the two."""
    if "__" in name and (effect := named_effect(name.rpartition("__")[2])):  # after an MCP server's name
        return effect
    if "".join(words := name_words(name)) in NAMES["own"]:
        return "read"
    for position, word in enumerate(words):
        rest = words[position + 1 :]
        if word in NAMES["either"] and not NAMES["viewed"].isdisjoint(rest or ["file"]):
            return "read"
        if word == "check" and rest[:1] in (("in",), ("out",)):
            return "write"
        if effect := next((effect for effect in _EFFECTS if word in NAMES[effect]), None):
            if len(rest) == 1 and word in NAMES["topic"] and rest[0] in NAMES["report"]:
                return "read"
            joined = next((at for at, each in enumerate(rest) if each in ("and", "or", "then")), len(rest))
            effect = _gravest([effect, *(each for each in _EFFECTS if not NAMES[each].isdisjoint(rest[joined:][:2]))])
            # In `plan_cancel` the first word is a thing, and `check_and_fix` does more than check.
            is_in_doubt = rest[:1] == ("and",) or (word in NAMES["things"] and not NAMES["only_verbs"].isdisjoint(rest))
            return None if effect == "read" and is_in_doubt and words[-1] not in NAMES["report"] else effect
    if runs_commands(name):
        return None
    if words and words[-1] in NAMES["report"]:
        return "read"
    return "write" if words and words[0] in NAMES["doubtful"] else None


@lru_cache(maxsize=4096)
def runs_commands(name: str) -> bool:
    """Whether a tool's name says that it does whatever its arguments say, as `bash` and `execute_query` do."""
    words = set(name_words(name)) - {"query"}
    is_runner = not NAMES["runner"].isdisjoint(words) and name != "BashOutput"
    return is_runner and all(NAMES[effect].isdisjoint(words) for effect in _EFFECTS)


def command_in(name: str, arguments: Any) -> str:
    """The command, code or statement that a tool was given to run."""
    if not isinstance(arguments, dict):
        return str(arguments or "") if runs_commands(name) else ""
    if runs_commands(name):
        command = next((arguments[key] for key in _COMMAND_KEYS if key in arguments), "")
        line = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
        more = arguments.get("args")
        return f"{line} {shlex.join(map(str, more))}" if line and isinstance(more, list) else line
    if ARGUMENTS["sql"].isdisjoint(arguments):
        return ""
    if not NAMES["searching"].isdisjoint(name_words(name)) and NAMES["database"].isdisjoint(name_words(name)):
        return ""
    texts = (str(arguments[key]) for key in sorted(ARGUMENTS["sql"].intersection(arguments)))
    # A statement that only reads does not make a reader of `save_report`.
    effects = _EFFECTS[named_effect(name) in _EFFECTS[1:] :]
    return next((text for text in texts if sql.effect(text) in effects), "")


def command_effect(command: str, script: Callable[[], Sequence[shell.Command]]) -> Effect | None:
    """Of SQL, an HTTP method or a shell line. None if it runs a program that is not known."""
    if effect := _METHODS.get(command.upper()) or sql.effect(command):
        return effect
    try:
        effects = {_program_effect(each) for each in script() if each.words or each.outputs}
    except ValueError:
        return None
    return None if effects == {"read", None} else _gravest(effects or ["read"])


def sql_given_to(command: shell.Command) -> list[str]:
    """The SQL that a database's client is given. Any word may be the client, as in `docker exec db psql`."""
    if PROGRAMS["sql"].isdisjoint(command.words) or command.words[0] in PROGRAMS["read"]:
        return []
    return [re.sub(r"^--\w+=", "", text) for text in (*command.words[1:], command.input) if " " in text]


def _program_effect(command: shell.Command) -> Effect | None:
    program, *arguments = command.words or ["true"]
    line = " ".join(command.words)[:2000]
    verb = "".join(arguments[shell.past_options(arguments, 0, _SCOPES) :][:1]) if program in PROGRAMS["grouped"] else ""
    if _ONLY_SHOWS.match(line) and not command.outputs:
        return "read"
    if program.partition(".")[0] in PROGRAMS["irreversible"] or verb in _SUBCOMMANDS["irreversible"]:
        return "irreversible"
    if _GIT_DESTROYS.match(line) or (program == "find" and "-delete" in arguments):
        return "irreversible"
    effects = {sql.effect(text) for text in sql_given_to(command)}
    if "irreversible" in effects:
        return "irreversible"
    if "write" in effects or command.targets or _WRITES_BY_OPTION.match(line):
        return "write"
    reads = program in PROGRAMS["read"] or verb in _SUBCOMMANDS["read"] or _GIT_LISTS.fullmatch(line)
    selects = effects == {"read"} and {"-f", "--file"}.isdisjoint(arguments)
    return "read" if (reads or selects) and not command.is_local else None


def _gravest(effects: Iterable[Effect | None]) -> Effect | None:
    return max(filter(None, effects), key=_EFFECTS.index, default=None)
