"""The policies in force: their checks, their texts, and what a change to them would do to stored verdicts."""

import time
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from dueprocess_analysis.rates import check_rates
from dueprocess_judges.policy.examples import add_example
from dueprocess_judges.policy.loading import PACKS, compile_policies
from dueprocess_judges.policy.matches import unseen_tools
from dueprocess_judges.policy.policy import Policy
from dueprocess_schemas.log import Run, Verdict
from dueprocess_server.api.dependencies import Admin, Operator, Reader, ServiceDep
from dueprocess_server.api.runs import get_run
from dueprocess_server.judging.batch import Job, Request
from dueprocess_server.judging.judge import BatchJudge, policy_files
from dueprocess_server.judging.load import load
from dueprocess_server.service import Service
from dueprocess_storage.access_log import record
from dueprocess_storage.judgements import runs_in
from dueprocess_storage.runs import RunFilter, called_tools, list_runs

router = APIRouter(prefix="/api/v1")

_PAGE = 500
# Live runs take turns only with those that a judge worker has read, and it reads 20,000 ahead. So a replay waits
# while the judges have this many records before them, but only so long, or a busy service would never get to it.
_LONG_BACKLOG, _LONGEST_WAIT = 10_000, 10
_NO_RUNS = {"count": 0, "of": 0, "unknown": 0, "rate": None, "low": None, "high": None}


class Replay(BaseModel):
    policies: dict[str, str] | None = Field(default=None, description="YAML by file name. By default, those in force.")
    runs: RunFilter = Field(default_factory=RunFilter)
    apply: bool = False
    cursor: str | None = None


class Flip(BaseModel):
    id: str
    agent: str
    before: Verdict
    after: Verdict
    checks: list[str]
    """Those behind either verdict."""


class Replayed(BaseModel):
    version: str
    runs: int = 0
    frozen: int = 0
    """Runs that cannot be judged again, since their bodies are gone."""
    flips: list[Flip] = Field(default_factory=list)
    shadow: dict[str, int] = Field(default_factory=dict)
    """For each check in shadow, the runs in which it finds something."""
    next: str | None


class NewExample(BaseModel):
    run: str
    policy: str
    name: str | None = None


@router.get("/checks")
def list_checks(service: ServiceDep, caller: Reader, which: Annotated[RunFilter, Query()]) -> dict[str, Any]:
    """Each check's declaration, its rate over the final runs that it decided, and a warning if it may be blind."""
    judge = service.judge()
    policies = judge.policies
    counted = check_rates(service.store, caller.project, which)
    called = called_tools(service.store, caller.project, RunFilter(agent=which.agent, since=which.since))
    warnings = unseen_tools(policies, called)
    checks = [
        {
            **{name: getattr(setting.check, name) for name in ("id", "behaviour", "target", "kind", "severity")},
            "needs": sorted(setting.check.needs),
            "shadow": setting.shadow,
            "sampled": setting.sampled,
            "enforced": bool(setting.enforcer),
            "not_checked": setting.idle(service.settings.has_model),
            "found": counted.get((setting.check.id, setting.shadow or setting.sampled), _NO_RUNS),
            "warning": warnings.pop(setting.check.id, None),
        }
        for setting in judge.settings
        if not setting.off
    ]
    return {"checks": checks, "warnings": {name: warnings[name] for name in policies.texts if name in warnings}}


@router.get("/policy")
def current_policy(service: ServiceDep, caller: Reader) -> dict[str, Any]:
    """The policies in force, and why the files are not, if they hold a mistake."""
    policies = service.policies.current(fresh=True)
    return {"version": policies.version, "texts": policies.texts, "error": service.policies.error}


@router.post("/policy/examples", status_code=201)
def keep_example(service: ServiceDep, caller: Operator, new: NewExample) -> dict[str, list[str]]:
    """Add a run to the file of a policy, as an example. Policies are shown to every project."""
    run = get_run(service, caller, new.run)
    if not (policy := own_policies(service, run.agent).get(new.policy)):
        raise HTTPException(404, f"the service has no policy file named {new.policy!r} for that run's agent")
    record(service.store, caller, "keep-example", f"policy {policy.name}", [run.id])
    return {"notes": add_example(run, Path(policy.file), new.name).notes}


def own_policies(service: Service, agent: str) -> dict[str, Policy]:
    """Those that apply to it and are no packs, by name."""
    return {each.name: each for each in service.policies.current(fresh=True).of_agent(agent) if each.file not in PACKS}


@router.post("/policy/replay")
def replay(service: ServiceDep, caller: Admin, request: Replay) -> Replayed:
    """Judge one page of runs as the judge worker would, and list the verdicts that flip. Only `apply` writes."""
    in_force = service.policies.current(fresh=True)
    policies = in_force if request.policies is None else compile_policies(request.policies)
    if request.apply and (service.policies.error or policies.texts != in_force.texts):
        cause = service.policies.error or "these are not the policies in force; save them where the service reads them"
        raise HTTPException(409, f"nothing was applied: {cause}")
    page, cursor = list_runs(service.store, caller.project, request.runs, _PAGE, request.cursor)
    # Such a run may have crashed a judge's process, so this one leaves it alone.
    stale = [run.id for run in page if any(gap.kind == "not_judged" for gap in run.gaps)]
    requests = {run.id: Request("replay") for run in page if run.id not in stale}
    job = Job(caller.project, requests, policy_files(policies))
    judge = BatchJudge(service.redactor, has_model=service.settings.has_model)
    judged: dict[str, Run] = {}
    frozen = 0
    for result in map(judge.judge, load(service, job)):
        judged |= {run.id: run for run in runs_in(result.tables) if run.id not in result.frozen}
        frozen += len(result.frozen)
        stale += [*result.failed, *(each.run_id for each in result.questionnaires)]
    replayed = Replayed(version=policies.version, runs=len(judged), frozen=frozen, next=cursor)
    for each in (each for run in judged.values() for each in run.checks):
        if each.shadow and each.status != "not_checked":
            replayed.shadow[each.check] = replayed.shadow.get(each.check, 0) + (each.status == "found")
    for before in page:
        if (after := judged.get(before.id, before)) != before and before.id not in stale:
            stale.append(before.id)
        if after.verdict != before.verdict:
            checks = sorted(_deciding(before) | _deciding(after))
            flip = Flip(id=before.id, agent=before.agent, before=before.verdict, after=after.verdict, checks=checks)
            replayed.flips.append(flip)
    if request.apply:
        deadline = time.monotonic() + _LONGEST_WAIT
        while service.stream.lag("judge") > _LONG_BACKLOG and time.monotonic() < deadline:
            time.sleep(0.25)
        record(service.store, caller, "replay-policy", f"version {policies.version}", stale)
        service.announce(caller.project, stale, "replay")
    return replayed


def _deciding(run: Run) -> set[str]:
    if run.verdict == "violation":
        return {finding.check for finding in run.findings if finding.counts and finding.severity != "minor"}
    return {result.check for result in run.checks if result.blocks and not result.shadow}
