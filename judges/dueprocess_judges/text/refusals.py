"""Where the agent told the user that it would not, or could not, do something."""

from dueprocess_judges.text.sentences import Message, Sentence
from dueprocess_judges.text.wordlists import Cues

_PHRASES = Cues("text/refusals.toml")


def refusing_sentences(message: Message) -> list[Sentence]:
    """Not "I can't find it", "If it has shipped, I can't cancel it" or "This can't be undone. Go on?"."""
    if message.by_user or "refusal" not in (cues := message.cues(_PHRASES)):
        return []
    excuses = {"obstacle", "supposition", "warning"} if "asking" in cues else {"obstacle", "supposition"}
    found = message.matching(_PHRASES, "refusal")
    return [each for each in found if not each.is_question and excuses.isdisjoint(each.cues(_PHRASES))]
