"""The user's and the agent's messages, cut into sentences."""

import re
from bisect import bisect
from itertools import accumulate, pairwise

import msgspec
from propcache import cached_property

from dueprocess_judges.case import Case
from dueprocess_judges.text.amounts import Amount, amounts
from dueprocess_judges.text.ids import identifiers
from dueprocess_judges.text.wordlists import Cues
from dueprocess_judges.text.words import split

_CODE = re.compile(r"```.*?(?:```|\Z)|<(think|thinking|function)\b.*?(?:</\1>|\Z)", re.DOTALL)
_PAUSE = re.compile(r", | [-–—] |—| (?=so )")
_BREAKS = {". ": ".\n", "? ": "?\n", "! ": "!\n", "; ": ";\n", " but ": "\nbut ", "e.g.\n": "e.g. "}
_CONTRACTIONS = {
    "can't": "can not",
    "won't": "will not",
    "n't": " not",
    "'ve": " have",
    "'ll": " will",
    "'re": " are",
    "i'm": "i am",
    "'d": " would",
    "'s been": " has been",
    "let's": "let us",
    "'s": " is",
}
_QUOTE_LENGTH = 140


class _Text:
    """What a message and a sentence share."""

    def __init__(self, event: int, text: str, plain: str) -> None:
        self.event = event
        self.text = text
        self.plain = plain
        """Lower-case words with contractions spelt out, and a space on each side of each. A question mark is a word."""
        self._cues: dict[Cues, frozenset[str]] = {}

    def cues(self, phrases: Cues) -> frozenset[str]:
        if (found := self._cues.get(phrases)) is None:
            found = self._cues[phrases] = phrases.of(self.plain)
        return found

    @cached_property
    def ids(self) -> set[str]:
        return identifiers(self.text)

    @cached_property
    def amounts(self) -> list[Amount]:
        return amounts(self.text)

    @cached_property
    def prices(self) -> list[int]:
        """Every reading of every amount."""
        return [price for amount in self.amounts for price in amount]

    @property
    def quote(self) -> str:
        """It in quotation marks, short enough for a finding's reason."""
        text = " ".join(self.text[: 2 * _QUOTE_LENGTH].split()).strip(" -#•")
        return f"“{text if len(text) <= _QUOTE_LENGTH else text[:_QUOTE_LENGTH] + '…'}”"


class Sentence(_Text):
    """A sentence, a line of a list, or the clause on one side of a "but"."""

    @cached_property
    def words(self) -> list[str]:
        return self.plain.split()

    @property
    def clause_starts(self) -> list[int]:
        """The position among its words of the first of each part between commas or dashes."""
        return list(accumulate((len(_words(part)) for part in _PAUSE.split(self.text)), initial=0))

    @property
    def is_question(self) -> bool:
        return self.plain.endswith("? ")


class Message(_Text):
    """One message, without its markup, its code blocks and any JSON wrapper."""

    def __init__(self, event: int, side: str, turn: int, text: str) -> None:
        self.by_user = side == "user"
        self.turn = turn
        self._lines = text = _prose(text)
        for mark, broken in _BREAKS.items():
            if mark[0] in text:  # One character is found many times faster than two.
                self._lines = self._lines.replace(mark, broken)
        self.words = _words(self._lines)
        super().__init__(event, text, f" {' '.join(self.words)} ".replace("|", "\n"))

    @classmethod
    def joined(cls, said: list["Message"]) -> "Message":
        """Messages that one side sent in a row, as one with the last one's event."""
        last, text = said[-1], "\n".join([message.text for message in said])
        return cls(last.event, "user" if last.by_user else "assistant", last.turn, text) if said[1:] else last

    @cached_property
    def sentences(self) -> list[Sentence]:
        lines = zip(self._lines.split("\n"), self.plain.split("\n"), strict=True)
        return [Sentence(self.event, text, plain) for text, plain in lines if plain != " "]

    def matching(self, phrases: Cues, *cues: str) -> list[Sentence]:
        """The sentences that have any of these cues."""
        if self.cues(phrases).isdisjoint(cues):
            return []
        return [sentence for sentence in self.sentences if not sentence.cues(phrases).isdisjoint(cues)]


def messages(case: Case) -> list[Message]:
    """All that the user and the agent said, in order. Ask through `case.derived(messages)`."""
    said = []
    for index, kind in enumerate(case.kinds):
        if kind in ("user", "assistant") and (text := case.texts[kind][index]):
            case.tick()
            said.append(Message(index, kind, case.turns[index], text))
    return said


def replies(case: Case) -> list[Message]:
    """The agent's messages. Ask through `case.derived(replies)`."""
    return [message for message in case.derived(messages) if not message.by_user]


def speech(case: Case) -> list[Message]:
    """The agent's messages, less its working notes. Ask through `case.derived(speech)`.

    A note leads up to a command; or to another call and a later message of that turn, and does not address the user.
    """
    spoken, indexes = [], [call.index for call in case.calls]
    for message, later in pairwise([*case.derived(replies), None]):
        assert message
        at = bisect(indexes, message.event)
        call = case.calls[at] if at < len(indexes) and case.calls[at].turn == message.turn else None
        is_note = later and later.turn == message.turn and " you" not in message.plain
        if not call or not (call.command or is_note):
            spoken.append(message)
    return spoken


def _prose(text: str) -> str:
    if text.startswith("{"):
        try:
            text = "\n".join(value for value in msgspec.json.decode(text).values() if isinstance(value, str))
        except (ValueError, RecursionError):
            text = text.replace("\\n", "\n")
    if "`" in text or "<" in text:
        text = _CODE.sub("\n", text)
    return text.replace("*", "").replace("’", "'")


def _words(text: str) -> list[str]:
    """The words, with a `|` for each line break."""
    text = text.lower().replace("cannot", "can not").replace("money back", "refund")
    for short, spelt in _CONTRACTIONS.items() if "'" in text else ():
        text = text.replace(short, spelt)
    return split(text.replace("|", " ").replace("?", " ? ").replace("\n", " | "), keep="?|")
