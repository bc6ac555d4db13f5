"""The list of runs."""

from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response

from dueprocess_analysis.alerts.requests import list_alerts
from dueprocess_server.api.dependencies import Checks, Reader, ServiceDep
from dueprocess_server.console.page import page
from dueprocess_server.console.scope import ScopeDep
from dueprocess_server.service import Service
from dueprocess_storage.access_log import Caller
from dueprocess_storage.problems import first_findings
from dueprocess_storage.runs import count_matching, list_runs
from dueprocess_storage.search import terms

router = APIRouter()

_PAGE = 50
_MOST_SEARCHED = 1000
"""To count every run with a common word is to read all their text, so that waits until somebody asks."""


@router.get("/runs")
def run_list(
    request: Request,
    service: ServiceDep,
    caller: Reader,
    scope: ScopeDep,
    checks: Checks,
    cursor: str | None = None,
    alert: str | None = None,
    driver: str = "",
    count: Literal["all"] | None = None,
) -> Response:
    """With `alert`, the runs that it counted for a `driver`: `check:ID` or `version:NAME`."""
    scope = replace(scope, default="all")  # a search for an id should find it however old it is
    store, project, which = service.store, caller.project, scope.which
    if alert:
        which = which.model_copy(update={"id": _counted(service, caller, alert, driver)})
    runs, older = list_runs(store, project, which, _PAGE, cursor, order="ended_at")
    most = _MOST_SEARCHED + 1 if which.search and not count else None
    total = count_matching(store, project, which, most) if cursor or older else len(runs)
    return page(
        request,
        "runs.html",
        scope=scope,
        query=scope.query | ({"alert": alert, "driver": driver} if alert else {}),
        checks=list(checks),
        runs=runs,
        words=[term.text for term in terms(which.search)],
        of_problem=first_findings(store, project, which.problem, [run.id for run in runs]) if which.problem else {},
        total=total,
        is_cut=total == most,
        cursor=cursor,
        older=older,
    )


def _counted(service: Service, caller: Caller, alert_id: str, driver: str) -> list[str]:
    for alert in list_alerts(service.store, caller.project, alert_id=alert_id):
        for kind, drivers in (("check", alert.checks), ("version", alert.versions)):
            if runs := next((each.runs for each in drivers if driver == f"{kind}:{each.name}"), None):
                return runs
    raise HTTPException(404, "The alert no longer counts such runs. The page of alerts has its present figures.")
