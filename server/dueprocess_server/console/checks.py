"""Each check's own rate, and its accuracy against the labels."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from fastapi import APIRouter, Request, Response

from dueprocess_analysis.stored import count_labelled
from dueprocess_judges.judge import Judge
from dueprocess_judges.llm.budget import Workload
from dueprocess_judges.llm.reader import Job
from dueprocess_server.api.dependencies import Checks, Reader, ServiceDep
from dueprocess_server.api.policy import list_checks
from dueprocess_server.api.reports import ValidationQuery, get_validation
from dueprocess_server.console.page import page
from dueprocess_server.console.scope import ScopeDep
from dueprocess_server.judging.model import model_of
from dueprocess_server.service import Service
from dueprocess_storage.runs import RunFilter, get_runs, list_runs

router = APIRouter()

_PRICED_RUNS = 20


@router.get("/checks")
def check_list(
    request: Request,
    service: ServiceDep,
    caller: Reader,
    scope: ScopeDep,
    checks: Checks,
    split: Literal["all", "held_out"] = "all",
    cost: bool = False,
) -> Response:
    """To give the `cost` is to judge some runs again, so that waits until somebody asks."""
    with ThreadPoolExecutor(1) as pool:  # the store counts while Python reads the labelled runs
        listed = pool.submit(list_checks, service, caller, scope.which)
        validation = get_validation(service, caller, checks, ValidationQuery(**scope.which.model_dump()))
    return page(
        request,
        "checks.html",
        scope=scope,
        split=split,
        settings=service.settings,
        workload=_workload(service, caller.project, scope.which) if cost else None,
        policy_error=service.policies.error,
        listed=listed.result(),
        labelled_outside=sum(count_labelled(service.store, caller.project, each) for each in scope.which.other_times()),
        validation=validation,
    )


def _workload(service: Service, project: str, which: RunFilter) -> Workload:
    """What it takes a model to read the latest final runs. No model need be named, and none is asked."""
    latest, _ = list_runs(service.store, project, which.model_copy(update={"final": True}), _PRICED_RUNS)
    judge, model, total = Judge(service.policies.current(), has_model=True), model_of(service.settings), Workload()
    for run in get_runs(service.store, project, [run.id for run in latest]).values():
        if (left := judge.evaluate(run, {})[1]).unanswered:
            total.add(Job(left.unanswered, left.events, model.window).workload(model))
    return total
