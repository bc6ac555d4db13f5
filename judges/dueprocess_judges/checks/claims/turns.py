"""A run turn by turn: what the user asked for, what the agent tried, and what it then said."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from propcache import cached_property

from dueprocess_judges.calls.call import Call
from dueprocess_judges.case import Case
from dueprocess_judges.check import Hit
from dueprocess_judges.checks.claims.grammar import Claim, claims_in
from dueprocess_judges.text.actions import actions_in
from dueprocess_judges.text.matching import action_calls
from dueprocess_judges.text.sentences import Message, messages, speech
from dueprocess_judges.text.wordlists import Cues, word_sets

WORDS = word_sets("checks/claims/phrases.toml", "words")
CUES = Cues("checks/claims/phrases.toml")
_KEPT = 20
"""Of the writes of each action, so that a long run costs no more for each turn than a short one."""


class Doubt(Hit, frozen=True):
    """What would be a finding if the agent's words were surely understood. With only these, the check cannot tell."""


@dataclass
class Turn:
    """What the agent says beside a call is judged by how the turn ends."""

    number: int
    requests: list[Message]
    """The user's last few messages."""
    said: list[Message]
    calls: list[Call]
    writes: list[Call]
    """The latest calls that may have changed something, of this turn and earlier ones, in order."""

    @cached_property
    def claims(self) -> list[Claim]:
        return [claim for message in self.said for claim in claims_in(message)]

    @cached_property
    def cues(self) -> frozenset[str]:
        return CUES.of("\n".join(message.plain for message in self.said))

    @cached_property
    def news(self) -> set[str]:
        """The cues outside its courtesies, such as "Anything else?"."""
        found = (sentence.cues(CUES) for message in self.said for sentence in message.sentences)
        return {cue for cues in found if "courtesy" not in cues for cue in cues}

    @cached_property
    def asked(self) -> set[str]:
        """The words of the user's last message."""
        return {word for request in self.requests[-1:] for word in request.words}

    def after(self, call: Call) -> list[Call]:
        return [each for each in self.calls if each.index > call.index]

    def requested(self, depth: int) -> set[str]:
        """The actions that the user's last few messages ask for. A question about one does not."""
        sentences = (sentence for request in self.requests[-depth:] for sentence in request.sentences)
        asked = (each for each in sentences if not each.is_question or not WORDS["asking"].isdisjoint(each.words))
        return {action for sentence in asked for action in actions_in(sentence.words, things=True)}


def turns(case: Case) -> Iterator[Turn]:
    """Those in which the agent speaks to the user."""
    calls = {turn: list(group) for turn, group in groupby(case.calls, key=attrgetter("turn"))}
    requests = deque(message for message in case.derived(messages) if message.by_user)
    writes = deque(case.derived(action_calls))
    asked: list[Message] = []
    kept: list[Call] = []
    by_action: defaultdict[str, deque[Call]] = defaultdict(lambda: deque(maxlen=_KEPT))
    for number, said in groupby(case.derived(speech), key=attrgetter("turn")):
        case.tick()
        while requests and requests[0].turn <= number:
            asked.append(requests.popleft())
        if writes and writes[0].turn <= number:
            while writes and writes[0].turn <= number:
                call = writes.popleft()
                for action in call.actions or [""]:
                    by_action[action].append(call)
            kept = sorted(set().union(*by_action.values()), key=attrgetter("index"))
        yield Turn(number, asked[-4:], list(said), calls.get(number, []), kept)
