"""Putting a user's own question about stored runs to the service's model."""

from itertools import islice
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, Field

from dueprocess_judges.llm.questions import Questionnaire
from dueprocess_judges.llm.reader import Job
from dueprocess_judges.policy.loading import PACKS
from dueprocess_schemas.errors import InputError
from dueprocess_server.api.dependencies import Admin, Operator, ServiceDep
from dueprocess_server.judging.ask import Asked, Survey, find_text, keep, question_about, summarise
from dueprocess_server.judging.model import model_of
from dueprocess_server.judging.questions import answers_in, send_questions
from dueprocess_server.service import Service
from dueprocess_storage.access_log import Caller, record
from dueprocess_storage.annotations import Annotation, read_annotations
from dueprocess_storage.runs import RunFilter, count_matching, get_runs, sample_runs

router = APIRouter(prefix="/api/v1")

_IN_FLIGHT = 16
"""So few are queued at once that live runs do not wait behind a question, and spending stops when its caller does."""


class Wording(BaseModel):
    question: str


class Ask(Wording):
    runs: RunFilter = Field(default_factory=RunFilter, description="Give `until`, or new runs change the sample.")
    max_runs: int = Field(default=200, ge=1, le=1000, description="The size of the random sample.")
    max_cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    queued: list[str] | None = Field(default=None, description="[] to begin, then the last reply's. Null asks nothing.")


class Progress(Survey):
    sample: list[str]
    left: int
    """Runs of the sample that have yet to be tried."""
    input_tokens: int
    estimate: float | None
    """What those would cost, if the model has prices."""
    queued: list[str]
    """Empty once there is no more to ask."""


@router.post("/ask")
def ask(service: ServiceDep, caller: Admin, request: Ask) -> Progress:
    """The answers so far. With `queued`, the next few runs go to the model; call it again until none is queued."""
    return progress(service, caller, request)


@router.post("/ask/keep")
def keep_question(service: ServiceDep, caller: Operator, request: Wording) -> dict[str, str]:
    """Add the question, as a rubric in shadow, to the first policy file or folder. Policies hold for every project."""
    if (path := policy_file(service)) is None:
        raise InputError("the service has no policy file: use `dueprocess ask --keep FILE`, and give it --policy FILE")
    record(service.store, caller, "keep-question")
    return {"check": keep(request.question, path)}


def policy_file(service: Service) -> Path | None:
    return next((Path(source) for source in service.settings.policy if source not in PACKS), None)


def progress(service: Service, caller: Caller, request: Ask) -> Progress:
    """Answers are stored with their runs, so nothing is kept of a question, and asking it again is free."""
    store, project, model, find = service.store, caller.project, model_of(service.settings), find_text(request.question)
    if request.max_cost is not None and model.prices is None:
        raise InputError("a limit on the cost needs the service's --rubric-input-price and --rubric-output-price")
    which = request.runs.model_copy(update={"final": True})
    ids, matching = sample_runs(store, project, which, request.max_runs), count_matching(store, project, which)
    runs, annotations = get_runs(store, project, ids), read_annotations(store, project, ids)
    sample, left, failed = [], {}, []
    for run in (runs[run_id] for run_id in ids if run_id in runs):
        question = question_about(run, find)
        answer = answers_in(annotations[run.id]).get(question.key) if question else None
        if question and answer and not answer.settled and request.queued == []:
            failed.append(Annotation(run.id, "rubric", question.key, ""))
            answer = None
        if question and not answer:
            left[run.id, question] = Job([question], run.events, model.window).workload(model)
        sample.append(Asked(run.id, question, answer))
    survey = summarise(sample)
    survey.runs = matching

    queued, due, cost = [], [], survey.cost
    for (run_id, question), work in islice(left.items(), _IN_FLIGHT):
        cost += work.cost
        if (name := f"{question.key} {run_id}") not in (request.queued or ()):
            if request.max_cost is not None and cost > request.max_cost:
                break
            due.append(Questionnaire(run_id, unanswered=[question], priority=0))
        queued.append(name)
    if due and request.queued is not None:
        if not service.settings.has_model:
            raise InputError("the service has no model: start it with --rubric-url and --rubric-model")
        record(store, caller, "ask", runs=[each.run_id for each in due])
        if failed:
            service.annotate(project, failed, cause="rubric")
        send_questions(service.stream, project, ((each, False) for each in due))
    return Progress(
        **dict(survey),
        sample=[each.run_id for each in sample],
        left=len(left),
        input_tokens=sum(each.input_tokens for each in left.values()),
        estimate=sum(each.cost for each in left.values()) if model.prices else None,
        queued=queued,
    )
