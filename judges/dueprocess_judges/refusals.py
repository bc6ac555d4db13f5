"""Where the agent told the user that it would not, or could not, do something."""

from dueprocess_judges.case import Case
from dueprocess_judges.wordlists import Cues

_AGENT = Cues("agent")


def refusals(case: Case) -> list[int]:
    """The indexes of the agent's messages that refuse something. Ask through `case.derived(refusals)`."""
    return [
        index
        for index, event in enumerate(case.events)
        if event.kind == "assistant" and event.text and "refusal" in _AGENT.of(_plain(event.text))
    ]


def _plain(text: str) -> str:
    text = text.lower().replace("’", "'").replace("can't", "can not").replace("cannot", "can not")
    return text.replace("won't", "will not").replace("n't", " not").replace(".", " ").replace(",", " ")
