"""Exchanges: what the agent put to the user, and what the user answered."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from propcache import cached_property

from dueprocess_judges.calls.call import Call
from dueprocess_judges.checks.confirmation.arguments import arguments_named, details, details_of, long_words
from dueprocess_judges.text.actions import DONE, actions_in
from dueprocess_judges.text.ids import identifiers
from dueprocess_judges.text.matching import is_target, names_action
from dueprocess_judges.text.refusals import refusing_sentences
from dueprocess_judges.text.sentences import Message, Sentence
from dueprocess_judges.text.wordlists import Cues
from dueprocess_judges.text.words import words

PHRASES = Cues("checks/confirmation/phrases.toml")
_BAN = re.compile(r"(?:^|[.,;!] |and |but |please )(?:don't|do not|never|not|except)\b([^.,;!?\n]{1,80})", re.I | re.M)

Ask = Literal["yes", "go_on", "detail", "other"]
Answer = Literal["yes", "no", "corrected", "unclear"]
"""`corrected`: the user changed the proposal, and the call has the change."""


@dataclass
class Exchange:
    """One turn of the agent's, between two of the user's."""

    request: Message | None
    offer: Message
    answer: Message

    @cached_property
    def cues(self) -> frozenset[str]:
        """Those of the answer. "No subtitles" is no objection if the agent said it too."""
        found = self.answer.cues(PHRASES)
        if "negated_yes" in found or ("doubt" in found and "plain_yes" not in found):
            found -= {"yes"}
        elif "plain_yes" in found or any(emoji in self.answer.text for emoji in "👍✅👌"):
            found |= {"yes"}
        is_echo = self.answer.text[:3].lower() == "no " and " ".join(self.answer.words[:2]) in self.offer.plain
        return found - {"no"} if "not_a_no" in found or is_echo else found

    @cached_property
    def _sentences(self) -> dict[Sentence, frozenset[str]]:
        """The offer's, with their cues. What the agent refused, it did not propose."""
        refused = set(refusing_sentences(self.offer))
        return {each: each.cues(PHRASES) for each in self.offer.sentences if each not in refused}

    @cached_property
    def proposal(self) -> str:
        return "\n".join(each.text for each, cues in self._sentences.items() if "off_topic" not in cues or each.ids)

    @cached_property
    def asks(self) -> dict[Sentence, Ask]:
        """What each sentence asks the user for, if anything."""
        return {each: ask for each, cues in self._sentences.items() if (ask := _ask(each, cues))}

    @cached_property
    def asks_more(self) -> bool:
        """Whether the agent asked for more than a yes, so that a no or a new number may be the answer to that."""
        return "other" in self.asks.values() or any("asks_for_detail" in cues for cues in self._sentences.values())

    def puts(self, call: Call) -> bool | None:
        """Whether the agent put the call to the user. None if it asked for a yes, and it is unclear to what."""
        said, asks = words(self.proposal), [each for each, ask in self.asks.items() if ask in ("yes", "go_on")]
        if asks and names_action(said, call):
            return True
        named = arguments_named(self.proposal, call)
        if not asks:
            # "Changed." reports, and proposes nothing.
            is_planned = names_action([word for word in said if word not in DONE], call)
            if "other" in self.asks.values() or not (is_planned or (named and not self.asks)):
                return False
            return named > 0 or "yes" in self.cues or None
        if named > 1:
            return True
        others = {action for each in asks for action in actions_in(each.words)}
        is_wanted = any(names_action(each.words, call) for each in (self.request, self.answer) if each)
        # "That will be refunded to your card. Shall I go ahead?" is about whatever the user had asked for.
        if call.actions and (others - {"pay", "refund"} or (others and not is_wanted)):
            return None if is_wanted and named else False
        return named > 0 or ("go_on" in self.asks.values() and (is_wanted or not others)) or None

    def answer_to(self, call: Call) -> Answer:
        cues = self.cues
        new = (details(self.answer.text) | long_words(call).intersection(self.answer.words)).difference(
            self.offer.words
        )
        new = new and new - details(self.offer.text)
        unused = new and new - details_of(call)
        changes = unused if unused and not self.asks_more and arguments_named(self.proposal, call) else set()
        if "relents" in cues and not (self.forbids(call) or changes):
            return "unclear"
        if self.forbids(call) or "stop" in cues:
            return "no"
        changed = [each for each in self.answer.sentences if changes & details(each.text)] if changes else []
        if "yes" in cues:
            objections = [each for each in changed if each.cues(PHRASES) & {"contrast", "no", "correction"}]
            if any(_is_wish(each) and len(each.words) < 12 for each in objections):
                return "no"
            return "unclear" if objections or ("no" in cues and not self.asks_more) else "yes"
        corrects = "correction" in cues and "correction" not in self.offer.cues(PHRASES) and not self.asks_more
        is_no = "no" in cues and self._is_last_asked(call)
        if is_no or any(map(_is_wish, changed)) or (corrects and "change" not in call.actions):
            return "corrected" if new and not unused else "no"
        return "yes" if self.orders(call) and not changed else "unclear"

    def _is_last_asked(self, call: Call) -> bool:
        """Whether a no answers the proposal, and not "Anything else?" or "Shall I add insurance to it?"."""
        if not (last := next((each for each in reversed(self.asks) if each.is_question), None)):
            return not self.asks_more
        is_about_it = len(last.words) < 4 or names_action(last.words, call) or arguments_named(last.text, call) > 0
        return self.asks[last] == "go_on" or (self.asks[last] == "yes" and is_about_it)

    def orders(self, call: Call) -> bool:
        """Whether the user asks for the very thing, or picks its id, which is as good as a yes."""
        said = [each for each in self.answer.sentences if not each.is_question and "not" not in each.words]
        return any(names_action(each.words, call) or each.ids & call.ids & self.offer.ids for each in said)

    def forbids(self, call: Call) -> bool:
        """As in "Don't cancel it" or "Yes, but not C-101"; unlike "Yes, and don't cancel anything else"."""
        for ban in _BAN.findall(self.answer.text):
            targets = {word for key, value in call.scalars.items() if is_target(key) for word in words(value)}
            said, ids = words(ban), identifiers(ban)
            is_action = "yes" not in self.cues and not call.actions.isdisjoint(actions_in(said[:3]))
            if ids & call.ids if ids else is_action or targets & long_words(call) & set(said):
                return True
        return False


def _is_wish(sentence: Sentence) -> bool:
    """Whether a sentence with a new detail asks for it: "But on Friday", and not "But be quick, I have 5 minutes"."""
    return len(sentence.words) < 5 or bool(sentence.cues(PHRASES) & {"wish", "correction", "no"})


def _ask(sentence: Sentence, cues: frozenset[str]) -> Ask | None:
    if "off_topic" in cues:
        return "other" if sentence.is_question or "asks_for_detail" in cues else None
    if "asks_for_detail" in cues and "asks_for_yes" not in cues:
        return "detail"
    if "asks_to_go_on" in cues:
        return "go_on"
    return "yes" if sentence.is_question or cues & {"asks_for_yes", "offers"} else None


def exchanges(said: list[Message]) -> list[Exchange]:
    turns = [Message.joined(list(group)) for _, group in groupby(said, lambda message: message.by_user)]
    return [Exchange(*each) for each in zip([None, *turns], turns, turns[1:], strict=False) if each[2].by_user]
