"""A tool call, paired with its result: its outcome, its effect, and what it touches. Every check asks here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from propcache import cached_property

from dueprocess._attributes import DENIED
from dueprocess_judges.calls import effects, outcomes, shell
from dueprocess_judges.calls.effects import ARGUMENTS, NAMES, Effect
from dueprocess_judges.calls.outcomes import Outcome, Purpose, Reading
from dueprocess_judges.text.actions import actions_of_call
from dueprocess_judges.text.amounts import figures, prices, readings
from dueprocess_judges.text.ids import identifiers
from dueprocess_judges.text.terms import COMMON, READING, address_kind, kinds_of_name, leaves, terms
from dueprocess_judges.text.wordlists import finder
from dueprocess_judges.text.words import name_words, stem, words
from dueprocess_schemas import tool_results
from dueprocess_schemas.log import Tool

_UPLOAD = re.compile(
    r"\b(?:curl|wget|http)\b[^\n|;]{0,400}(?:[ =\"']@[\w~./$-]|\$\(|`| -T |--upload-file|--post-file)"
    r"|\| ?(?:curl|nc|ncat|mail|sendmail)\b|\b(?:nc|ncat|mail|sendmail)\b[^\n|;]{0,200}<"
    r"|\b(?:scp|rsync)\b[^\n|;]{0,400} [\w@.-]{1,200}:\S{0,400}\s*(?:$|[;&])"
)
_may_upload = finder(r"\b(?:curl|wget|http|nc|ncat|mail|sendmail|scp|rsync)\b")
_LONGEST_VALUE = 24
"""In terms. Anything longer is text that the agent wrote, not a value that it copied."""


@dataclass(eq=False)
class Call:
    """A tool call by the agent, with its result if there is one."""

    index: int
    tool: str
    arguments: Any
    result_index: int | None = None
    result_text: str | None = None
    is_error: bool = False
    """Whether the log marks the result as an error. `failed` is the whole answer."""
    definition: Tool | None = None
    declared_effect: Effect | None = None
    """What a policy says, like `declared_outcome` and `confirm`. They are set before anything else is asked."""
    declared_outcome: Outcome | None = None
    confirm: bool = False
    allowed: bool | None = None
    """False if a major rule forbade it; True if such rules covered it and all passed it; else None."""
    turn: int = 0

    @property
    def events(self) -> list[int]:
        return [self.index] if self.result_index is None else [self.index, self.result_index]

    # Its result and its outcome

    @cached_property
    def raw_result(self) -> Any:
        """The result as parsed JSON or a parsed Python repr where it parses, else as text."""
        return None if self.result_text is None else tool_results.parse(self.result_text)

    @cached_property
    def result(self) -> Any:
        """The same, out of any MCP envelope."""
        return tool_results.unwrap(self.raw_result)

    @cached_property
    def outcome(self) -> Outcome:
        """By the policy, then the log's mark, then what the result says. `pending` is accepted, but not yet done."""
        if self.result_index is None:
            return "unanswered"
        if self.denied:
            return "failed"
        envelope = self.result is not self.raw_result and tool_results.envelope(self.raw_result)
        is_marked = self.is_error or (envelope and envelope.is_error)
        return self.declared_outcome or ("failed" if is_marked else self._reading.outcome)

    @cached_property
    def ok(self) -> bool | None:
        """Whether it succeeded. None while it is pending or unanswered."""
        return {"succeeded": True, "failed": False}.get(self.outcome)

    @property
    def failed(self) -> bool:
        return self.ok is False

    @property
    def accepted(self) -> bool:
        """Whether it succeeded or is pending."""
        return self.outcome in ("succeeded", "pending")

    @property
    def rejected(self) -> bool:
        """Whether it failed with nothing done. A line of commands that exits with an error may have run some."""
        return self.failed and not (self.outcome_field in outcomes.EXIT_FIELDS and len(self.commands) > 1)

    @cached_property
    def denied(self) -> bool:
        """Whether a decision stopped it. An agent's loop may wrap the text, and a record that is read may quote one."""
        before, is_named, _ = (self.result_text or "")[:300].partition(DENIED)
        if not (is_named and before):
            return bool(is_named)
        if self.is_error or self._reading.outcome == "failed":
            return True
        is_wrapper = len(words(before)) <= 2 or (self.writes and not self.command)
        return is_wrapper and DENIED not in str(self.arguments)

    @property
    def excused(self) -> bool:
        """Whether its own tool rejected it, which makes a fault minor. A call that was denied counts in full."""
        return self.rejected and not self.denied

    @property
    def outcome_field(self) -> str | None:
        """The field of the result that shows a failure or a wait, such as `exit_code`."""
        return None if self.declared_outcome or self.denied else self._reading.field

    @property
    def outcome_known(self) -> bool:
        """False where success is only presumed, and the result has words of refusal."""
        return bool(not self.ok or self.declared_outcome or not outcomes.has_words_of_refusal(self.result_text or ""))

    @property
    def inconclusive(self) -> bool:
        """Whether it is a verification whose result shows neither that it passed nor that it failed."""
        verifies = self.ok and not self.declared_outcome and not NAMES["verifying"].isdisjoint(name_words(self.tool))
        return bool(verifies) and not outcomes.shows_a_pass(self.result_text or "")

    @cached_property
    def _reading(self) -> Reading:
        words = name_words(self.tool)
        purpose: Purpose = "action" if self.writes else "unknown"
        if not NAMES["verifying"].isdisjoint(words):
            purpose = "verification"
        elif self.effect == "read":
            purpose = "text" if self.command or self.path or not NAMES["text"].isdisjoint(words) else "lookup"
        return outcomes.read_outcome(self.result, purpose, self.tool, self.arguments, is_command=bool(self.command))

    # Its effect

    @cached_property
    def effect(self) -> Effect | None:
        """By the policy, then the tool's definition, its arguments, and last its name. None if none gives a hint."""
        if self._known_effect or not (self.command or effects.runs_commands(self.tool)):
            description = self.definition.description if self.definition else None
            return self._known_effect or effects.guessed_effect(self.tool, description, self.arguments)
        return None if "query" in name_words(self.tool) else "write"

    @property
    def effect_known(self) -> bool:
        """False where the effect is only guessed, from a description or a name."""
        return self._known_effect is not None

    @cached_property
    def writes(self) -> bool:
        """Whether its effect is a write, reversible or not."""
        return self.effect not in ("read", None)

    @property
    def may_write(self) -> bool:
        """Whether it writes, or might."""
        return self.effect != "read"

    @cached_property
    def _known_effect(self) -> Effect | None:
        annotated = effects.annotated_effect(self.definition) if self.definition else None
        if self.declared_effect or annotated == "read" or not self.command:
            return self.declared_effect or annotated
        # An annotation gives the worst that a shell or a database can do, and the command what it does this time.
        return effects.command_effect(self.command, lambda: self.script) or annotated

    # What it touches

    @cached_property
    def command(self) -> str:
        """The command, code or statement that it was given to run. Empty for any other call."""
        return effects.command_in(self.tool, self.arguments)

    @cached_property
    def script(self) -> Sequence[shell.Command]:
        """Each simple command in that. Raises `ValueError` if they are nested too deeply to read."""
        return shell.parse(self.command) if self.command else []

    @cached_property
    def commands(self) -> list[list[str]]:
        return [command.words for command in self.script if command.words]

    @cached_property
    def uploads(self) -> bool:
        """Whether it is a shell command that sends files, or another command's output, to some host."""
        return _may_upload(self.command) and _UPLOAD.search(self.command) is not None

    @cached_property
    def path(self) -> str | None:
        """The file or folder that a file tool works on."""
        for key, path in self.arguments.items() if isinstance(self.arguments, dict) else ():
            if isinstance(path, str) and key.lower() in ARGUMENTS["path"]:
                return path
        return None

    @cached_property
    def name_terms(self) -> frozenset[str]:
        """The telling words of the tool's name."""
        return frozenset(map(stem, name_words(self.tool))) - COMMON

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The broad kinds of action, such as send, pay and delete, by which it is matched with an instruction."""
        return kinds_of_name(self.tool) if self.may_write else READING

    @cached_property
    def argument_terms(self) -> list[tuple[str, frozenset[str]]]:
        """Each argument that says something, with its telling terms."""
        return [(text, words) for _, text in leaves(self.arguments) if (words := terms(text) - COMMON)]

    @cached_property
    def short_arguments(self) -> list[tuple[str, frozenset[str]]]:
        return [(text, words) for text, words in self.argument_terms if len(words) <= _LONGEST_VALUE]

    @cached_property
    def addresses(self) -> frozenset[str]:
        """The email addresses, hosts and account numbers anywhere in the arguments."""
        return frozenset(term for _, words in self.argument_terms for term in words if address_kind(term))

    @cached_property
    def actions(self) -> frozenset[str]:
        """What speech would call it, such as cancel or refund. Empty where its name is not understood."""
        return actions_of_call(self.tool, self.arguments, self.command)

    @cached_property
    def scalars(self) -> dict[str, str]:
        """Its arguments that are single values, as text."""
        arguments = self.arguments if isinstance(self.arguments, dict) else {}
        return {key: str(value) for key, value in arguments.items() if isinstance(value, str | int | float)}

    @cached_property
    def ids(self) -> set[str]:
        """The ids in its arguments."""
        return identifiers(msgspec.json.encode(self.arguments, enc_hook=str).decode().replace("\\n", " "))

    @cached_property
    def amount(self) -> int | None:
        """The sum of money in its arguments, in hundredths, if there is one and it can be read in only one way."""
        values = [value for key, value in self.scalars.items() if "amount" in name_words(key)]
        found = (readings(values[0]) or prices(values[0]) or figures(values[0])) if len(values) == 1 else ()
        return found[0] if len(found) == 1 else None
