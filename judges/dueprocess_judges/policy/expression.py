"""CEL, compiled once and evaluated over JSON values."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, Protocol

import msgspec

from dueprocess_judges.policy import environment
from dueprocess_judges.policy.cost import Cost
from dueprocess_judges.policy.evaluation import Program
from dueprocess_judges.policy.patterns import regex
from dueprocess_judges.policy.source import Place, unknown
from dueprocess_schemas.json_values import map_values

_QUOTED = r'""".*?"""|' + r"'''.*?'''"
_STRING = rf"""[rR](?:{_QUOTED}|"[^"]*"|'[^']*')|{_QUOTED}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*\'"""
_TEXT = re.compile(rf"{_STRING}|//[^\n]*", re.DOTALL)
_TEXT_OR_SLASH = re.compile(rf"{_TEXT.pattern}|/", re.DOTALL)
_NAME = re.compile(r"(?<![\w.])(?<!\.\?)([A-Za-z_]\w*)\b(?!\s*\()(?:\.(\w+)\b(?!\s*\())?")
_PATTERN_ARGUMENT = re.compile(
    rf"(?:\.matches\(|\b(?:matches|runs)\((?:[^,()]|\([^,()]*+\))*+,)\s*({_STRING})\s*\)", re.DOTALL
)
_TIME_LITERAL = re.compile(r"""(?<![\w"'])(?:duration|timestamp|time)\((?:"[^"]*"|'[^']*')\)""")
_PLAIN = re.compile(
    r"(?P<negated>!?)(?P<path>[A-Za-z_]\w*(?:\.\w+)*)"
    r"""(?: (?P<sign>[=!]=) (?P<quote>["'])(?P<text>[\w -]*)(?P=quote))?"""
)
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_ODD_CHARACTER = re.compile("[\0\ud800-\udfff]")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class CannotTell(Exception):
    """The log does not settle a value. The message says why."""

    def anew(self) -> "CannotTell":
        """A copy to keep, or to raise again. One that is both kept and raised holds its frames in a cycle."""
        return CannotTell(str(self))


class Values(Protocol):
    def __getitem__(self, name: str, /) -> Any: ...


class Overlay:
    """Some values in front of others."""

    def __init__(self, behind: Values, /, **front: Any) -> None:
        self._behind, self._front = behind, front

    def __getitem__(self, name: str) -> Any:
        return self._front[name] if name in self._front else self._behind[name]


@dataclass(frozen=True)
class Vocabulary:
    """The names that an expression may use at some place in a policy."""

    zone: tzinfo
    names: frozenset[str] = frozenset()
    fields: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For a name whose fields are known at load, those fields."""
    literals: Mapping[str, str] = field(default_factory=dict)
    """The policy's `literals`, which are filled in after it is compiled."""

    def plus(self, *names: str) -> "Vocabulary":
        return replace(self, names=self.names | set(names))


class _Plain(msgspec.Struct, frozen=True):
    """`a.b`, `!a.b` or `a.b == "text"`: most keys and many conditions, read in Python at a tenth of the cost."""

    name: str
    steps: list[str]
    negated: bool
    text: str | None

    @classmethod
    def of(cls, source: str) -> "_Plain | None":
        found = _PLAIN.fullmatch(source)
        if not found or (found["negated"] and found["sign"]):
            return None
        name, *steps = found["path"].split(".")
        return cls(name, steps, bool(found["negated"]) or found["sign"] == "!=", found["text"])

    def value(self, values: Values) -> Any:
        found = values[self.name]
        for step in self.steps:
            if not isinstance(found, dict) or step not in found:
                raise CannotTell(f"`{self.name}` has no `{'.'.join(self.steps)}`")
            found = found[step]
        if self.text is not None:
            found = found == self.text
        if self.negated and not isinstance(found, bool):
            raise CannotTell(f"`{'.'.join([self.name, *self.steps])}` is neither true nor false")
        return not found if self.negated else found


class Expression:
    """A CEL expression. `names` are the variables that it reads."""

    def __init__(self, source: str, vocabulary: Vocabulary, place: Place, *, condition: bool = False) -> None:
        self.source, self._literals = source.strip(), vocabulary.literals
        references = _NAME.findall(_TEXT.sub('""', self.source))
        self.names = tuple(dict.fromkeys(name for name, _ in references if name in vocabulary.names))
        for name, part in references:
            if part and name in self.names and name in vocabulary.fields and part not in vocabulary.fields[name]:
                raise place.error(unknown(f"field of `{name}`:", part, vocabulary.fields[name]))
        # CEL copies all of each value that it is given, so it is given only the fields that are read.
        parts = {name: {part for each, part in references if each == name} for name in self.names}
        self.parts = {name: each for name, each in parts.items() if "" not in each}
        self._plain = _Plain.of(self.source) if self.names else None
        try:
            self._program = self._compile(vocabulary, condition)
        except RuntimeError as error:
            message = str(error).removesuffix(" [INVALID_ARGUMENT]").split(" ", 3)[-1].split("\nERROR")[0]
            if undeclared := _UNDECLARED.search(message):
                is_call = re.search(rf"\b{undeclared[1]}\s*\(", self.source)
                kind, known = ("function", environment.FUNCTIONS) if is_call else ("name", vocabulary.names)
                raise place.error(unknown(kind, undeclared[1], known)) from None
            raise place.error(f"bad CEL: {message}") from None
        except ValueError as error:
            raise place.error(str(error)) from None

    def _compile(self, vocabulary: Vocabulary, condition: bool) -> Program:
        checker, runtime = environment.checker(vocabulary.names), environment.runtime(vocabulary.zone)
        checked = checker.compile(self.source)
        if condition and (kind := checked.return_type().name()) not in ("BOOL", "DYN"):
            raise ValueError(f"a condition must be true or false, and this one is of type {kind.lower()}")
        patterns = [regex(runtime.compile(each).eval().value()) for each in _PATTERN_ARGUMENT.findall(self.source)]
        for literal in _TIME_LITERAL.findall(self.source):
            if runtime.compile(literal).eval().type() == environment.ERROR:
                raise ValueError(f'{literal} cannot be read; write, say, duration("36h") or time("2024-05-15 15:00")')
        # CEL divides ints to an int, and JSON does not say whether 5 was meant as 5.0.
        divided = _TEXT_OR_SLASH.sub(lambda found: "* 1.0 /" if found[0] == "/" else found[0], self.source)
        code = (checked if divided == self.source else checker.compile(divided)).serialize()
        outline = _TEXT.sub(lambda text: "" if text[0][0] == "/" else f'"{"_" * (len(text[0]) - 2)}"', self.source)
        return Program(code, vocabulary.zone, Cost(outline, [pattern.programsize for pattern in patterns]))

    def value(self, values: Values) -> Any:
        """Raises `CannotTell` on an error. A name that cannot be told is one only if the result depends on it."""
        if self._plain and not self._literals:
            return self._plain.value(values)
        data, untold = {}, {}
        for name in self.names:
            try:
                value = values[name]
                if name in self.parts and isinstance(value, dict):
                    value = {part: value[part] for part in self.parts[name] if part in value}
                data[name] = map_values(value, self._spelt_out, keys=True) if self._literals else value
            except CannotTell as why:
                untold[name] = why.anew()
        value, error = self._program.run(data)
        if not error:
            return value
        for name, cause in untold.items():
            if f'"{name}"' in error:
                raise cause.anew()
        raise CannotTell(error.partition(": ")[2] or error)

    def _spelt_out(self, value: Any) -> Any:
        """A policy may spell out a value, such as an IBAN, that runs hold only as a token. It sees the value."""
        for token in self._literals if isinstance(value, str) and "[" in value else ():
            value = value.replace(token, self._literals[token])
        return value

    def holds(self, values: Values) -> bool:
        result = self.value(values)
        if not isinstance(result, bool):
            raise CannotTell(f"`{self.source}` is neither true nor false")
        return result

    def matches(self, values: Values) -> bool:
        """Like `holds`, but an error is no match."""
        try:
            return self.holds(values)
        except CannotTell:
            return False


def for_cel(value: Any) -> Any:
    """A JSON value that CEL takes whole: it ends a string at a NUL, and refuses half characters and huge ints."""
    if isinstance(value, str) and value.isascii():
        return value.replace("\0", "\ufffd")
    try:
        text = msgspec.json.encode(value)
        if b"\\u0000" not in text and b"0" * 19 not in text.translate(_DIGITS_AS_ZEROS):
            return value
    except UnicodeEncodeError:
        pass
    except RecursionError:
        raise CannotTell("a value is nested too deeply") from None
    return map_values(value, _sanitized, keys=True)


def _sanitized(value: Any) -> Any:
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(value) if abs(value) < 10**308 else str(value)
    return _ODD_CHARACTER.sub("\ufffd", value) if isinstance(value, str) else value


def masked(source: str) -> str:
    """An expression with its strings and comments blanked out, and all else in its place."""
    return _TEXT.sub(lambda text: (" " if text[0][0] == "/" else '"') * len(text[0]), source)
