"""What the redactor asks of each kind of sensitive value."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

Found = tuple[int, int, str]
"""Where a value starts and ends, and its one spelling, from which its token is made."""

START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
"""Where a word may start: also after an escape, as in a JSON fragment or a URL that prose quotes."""


class Detector(NamedTuple):
    """Most text holds nothing, so one RE2 pass over all the gates says which detectors need to look."""

    kind: str
    gate: str
    """An RE2 pattern that matches at least wherever `find` would find something."""
    find: Callable[[str], Iterator[Found]]
    """Must take time linear in the text."""
