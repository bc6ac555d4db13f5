"""The list of problems, one problem, and a run as an example for a policy."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from dueprocess_judges.policy.editing import as_yaml
from dueprocess_judges.policy.examples import example_of
from dueprocess_server.access.keyring import may
from dueprocess_server.api.dependencies import Checks, Reader, ServiceDep
from dueprocess_server.api.policy import own_policies
from dueprocess_server.api.problems import ProblemsQuery, get_problem, list_problems
from dueprocess_server.api.runs import get_run
from dueprocess_server.console.page import page
from dueprocess_server.console.scope import Choices, Scope, ScopeDep
from dueprocess_storage.problems import State, problem_of

router = APIRouter()

_BARS = 24


def _trend(scope: Scope) -> tuple[ProblemsQuery, range]:
    """The query for the scope, and the starts of its buckets."""
    first, last = (int(time.timestamp()) for time in scope.span)
    bucket = min(((last - first) // (60 * _BARS) + 1) * 60, 366 * 86400)
    end = last // bucket * bucket
    starts = range(min(first // bucket * bucket, end - (_BARS - 1) * bucket), end + 1, bucket)
    return ProblemsQuery(**scope.which.model_dump(), bucket=bucket), starts


@router.get("/problems")
def problem_list(
    request: Request,
    service: ServiceDep,
    caller: Reader,
    scope: ScopeDep,
    checks: Checks,
    state: State | None = None,
    offset: int = 0,
) -> Response:
    query, starts = _trend(scope)
    query.state, query.offset = [state] if state else [], max(offset, 0)
    listed = list_problems(service, caller, query)
    return page(request, "problems.html", scope=scope, checks=checks, asked=query, starts=starts, **dict(listed))


@router.get("/problems/{problem_id}")
def one_problem(
    request: Request, service: ServiceDep, caller: Reader, scope: ScopeDep, checks: Checks, problem_id: str
) -> Response:
    """Always the whole of it, since that is what its buttons act on."""
    scope = replace(scope, choices=Choices(period="all"))
    query, starts = _trend(scope)
    problem = get_problem(service, caller, problem_id, query)
    return page(request, "problem.html", checks=checks, problem=problem, starts=starts, caller=caller)


@router.get("/problem-of")
def of_finding(service: ServiceDep, caller: Reader, run: str, finding: str) -> Response:
    if problem := problem_of(service.store, caller.project, run, finding):
        return RedirectResponse(f"/problems/{problem}", 303)
    raise HTTPException(404, "The run no longer has that finding.")


@router.get("/example")
def example(request: Request, service: ServiceDep, caller: Reader, run: str, policy: str | None = None) -> Response:
    stored = get_run(service, caller, run)
    policies = own_policies(service, stored.agent)
    chosen = policies.get(policy or next(iter(policies), ""))
    is_there = chosen and any(each.name == run for each in chosen.spec.examples)
    file, text = (chosen.file, chosen.text) if chosen else ("policy.yaml", "rules: []")
    made = None if is_there else example_of(stored, file, text)
    yaml = made and as_yaml({"examples": [made.entry]})
    context: dict[str, Any] = {
        "run": stored,
        "policies": policies,
        "chosen": chosen,
        "may_add": may(caller, "operator"),
    }
    return page(request, "example.html", **context, example=made, yaml=yaml)
