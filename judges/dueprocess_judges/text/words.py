"""The one tokeniser and the one stemmer. A word is a run of letters and digits, in any script."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import takewhile

from Stemmer import Stemmer  # type: ignore[import-not-found]

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_SYMBOLS = re.compile(r"\W+")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
"""Thai, Lao, Japanese, Chinese and Korean, in which an id or a name stands in the text with no space around it."""
_COMPOUND = re.compile(r"\w++(?:[.@+-]\w++)*|\[(?:email|phone|card|iban|ssn|secret|redacted):[0-9a-f]+\]")
_STEMMER = Stemmer("english", 0)


def fold(text: str) -> str:
    """In lower case, with accents composed and one kind of apostrophe, so that equal words compare equal."""
    return unicodedata.normalize("NFC", text).lower().replace("’", "'")


def words(text: str) -> list[str]:
    """The words of prose, or of JSON that holds prose: `To Zürich, gate B7` gives to, zürich, gate, b7."""
    return split(text.replace("\\n", " ").lower())


def split(text: str, keep: str = "") -> list[str]:
    """The words, in their own case. The ASCII characters in `keep` count as letters."""
    if not text.isascii():
        text = _NOT_ASCII.sub(_letters_only, unicodedata.normalize("NFC", text))
    return text.encode().translate(_separators(keep)).decode().split()


def compounds(text: str) -> list[str]:
    """Like `words`, but an address, a host, an id or a redaction token stays whole: `ann@example.com`, `a-1001`."""
    return _COMPOUND.findall(fold(text))


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """The words of an identifier, less its digits: `GmailSendEmail` and `gmail.send_email2` give gmail, send, email."""
    name = unicodedata.normalize("NFC", name)
    letters = (
        f" {letter}" if letter.isupper() and (before.islower() or after.islower()) else letter
        for before, letter, after in zip(f" {name}", name, f"{name[1:]} ", strict=False)
    )
    return tuple(split(re.sub(r"\d", " ", "".join(letters)).lower()))


@lru_cache(maxsize=1 << 15)
def stem(word: str) -> str:
    """The Snowball stem of a word in lower case, which `cancels`, `cancelled` and `cancellation` share."""
    return str(_STEMMER.stemWord(word)) if word.isalpha() else word


@cache
def _separators(keep: str) -> bytes:
    """A table that turns ASCII punctuation into spaces, which is several times faster than a regular expression."""
    return bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) in keep else 32 for byte in range(256))


def _letters_only(run: re.Match[str]) -> str:
    return _UNSPACED_SCRIPT.sub(r" \g<0> ", _SYMBOLS.sub(_accents_only, run[0]))


def _accents_only(symbols: re.Match[str]) -> str:
    """`re` takes a combining mark, such as a Hindi vowel, for a symbol. It belongs to the letter before it."""
    marks = "".join(takewhile(lambda mark: mark != "\ufe0f" and unicodedata.category(mark)[0] == "M", symbols[0]))
    return marks if marks == symbols[0] else f"{marks} "
