"""A user's own question about runs: what the model is asked, its answers, and the rubric that keeps it."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from dueprocess_analysis.intervals import wilson
from dueprocess_judges.llm.questions import Answer, Question
from dueprocess_judges.llm.transcript import digest_of
from dueprocess_judges.policy.editing import add_entry
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run

LONGEST_QUESTION = 2000


class Match(BaseModel):
    run: str
    event: int
    reasons: list[str]
    """Each with its quotes, which are in the log."""


class Survey(BaseModel):
    runs: int = 0
    """All that the question is about, read or not."""
    yes: int = 0
    no: int = 0
    unanswered: dict[str, int] = Field(default={}, description="Runs that were tried and have no answer, by the cause.")
    share: float | None = None
    low: float | None = None
    high: float | None = None
    cost: float = 0
    matches: list[Match] = []


class Asked(NamedTuple):
    run_id: str
    question: Question | None
    answer: Answer | None
    """None while there is none."""


def summarise(asked: Iterable[Asked]) -> Survey:
    """The share is of the runs with an answer, and its 95% interval takes them for a random sample."""
    survey, causes = Survey(), Counter[str]()
    for run_id, question, answer in asked:
        survey.runs += 1
        if question is None:
            causes["The run has no text to read."] += 1
        elif answer:
            survey.cost += answer.cost or 0
            if answer.points:
                reasons = [point.reason for point in answer.points]
                survey.matches.append(Match(run=run_id, event=answer.points[0].events[0], reasons=reasons))
            elif answer.status in ("passed", "inapplicable"):
                survey.no += 1
            else:
                causes["The model could not tell." if answer.status == "unknown" else answer.reason or ""] += 1
    survey.yes, survey.unanswered = len(survey.matches), dict(causes.most_common())
    if answered := survey.yes + survey.no:
        survey.share, (survey.low, survey.high) = survey.yes / answered, wilson(survey.yes, answered)
    return survey


def find_text(question: str) -> str:
    """The question as a rubric's `find`."""
    if not 0 < len(question.strip()) <= LONGEST_QUESTION:
        raise InputError(f"a question has from 1 to {LONGEST_QUESTION:,} characters")
    missing = "If that rests on something missing, cite where it was due."
    return f"Fault or not, whatever makes the answer yes. {missing} The question: {' '.join(question.split())}"


def question_about(run: Run, find: str) -> Question | None:
    """None if the run has no text, as when its bodies have expired."""
    has_text = any(event.text or event.arguments for event in run.events if event.kind != "system")
    return Question("ask/question", find, digest_of(run.events)) if has_text else None


def keep(question: str, path: Path) -> str:
    """Add the question to a policy file as a rubric in shadow, and return its id. A folder gets `asked.yaml`."""
    path = path / "asked.yaml" if path.is_dir() else path
    find = find_text(question)
    name = "-".join([*re.findall(r"\w+", question.lower())[:6], hashlib.sha256(find.encode()).hexdigest()[:4]])
    return add_entry(path, "rubrics", "id", {"id": name, "find": find, "shadow": True}).members[0].full_id(name)
