"""Alerts, how well each agent is watched, and silences."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from dueprocess_analysis.alerts.delivery import send
from dueprocess_analysis.alerts.messages import sample_alert
from dueprocess_analysis.alerts.requests import (
    active_silences,
    add_silence,
    agent_statuses,
    ask_to_resolve,
    end_silence,
    list_alerts,
    past_silences,
)
from dueprocess_analysis.alerts.routes import load_routes
from dueprocess_schemas.alerts import AgentStatus, Alert, AlertRate, AlertState, Silence
from dueprocess_schemas.log import Review
from dueprocess_server.api.dependencies import Admin, Reader, Reviewer, ServiceDep
from dueprocess_server.api.reviews import Name, Text
from dueprocess_storage.access_log import record

router = APIRouter(prefix="/api/v1/alerts")


class Alerts(BaseModel):
    alerts: list[Alert]
    agents: list[AgentStatus]
    silences: list[Silence]
    past_silences: list[Silence]


class NewSilence(BaseModel):
    # A misspelt matcher would otherwise silence everything.
    model_config = ConfigDict(extra="forbid")

    agent: Name | None = None
    environment: Name | None = None
    rate: AlertRate | None = None
    seconds: float = Field(gt=0, le=30 * 86400)
    reason: Text
    by: Name | None = None


class Trial(BaseModel):
    route: str
    error: str | None


@router.get("")
def get_alerts(
    service: ServiceDep,
    caller: Reader,
    state: AlertState | None = None,
    agent: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
) -> Alerts:
    """Firing alerts first, then the newest."""
    store, project = service.store, caller.project
    alerts = list_alerts(store, project, state=state, agent=agent, limit=limit)
    return Alerts(
        alerts=[alert.linked(service.settings.public_url or "") for alert in alerts],
        agents=[each for each in agent_statuses(store, project) if not agent or agent == each.agent],
        silences=active_silences(store, project),
        past_silences=past_silences(store, project, limit),
    )


@router.post("/silences", status_code=201)
def silence(service: ServiceDep, caller: Reviewer, new: NewSilence) -> Silence:
    """Hold back the pages of matching alerts for a while."""
    new.reason = service.redactor.text(new.reason)
    record(service.store, caller, "silence", new.model_dump_json(exclude={"by", "reason"}, exclude_none=True))
    return add_silence(service.store, caller.project, **new.model_dump() | caller.signature(new.by))


@router.delete("/silences/{silence_id}")
def unsilence(service: ServiceDep, caller: Reviewer, silence_id: str, by: Name | None = None) -> dict[str, str]:
    """End a silence now."""
    if silence_id not in {each.id for each in active_silences(service.store, caller.project)}:
        raise HTTPException(404, f"no silence in force has the id {silence_id!r}")
    record(service.store, caller, "end-silence", f"silence {silence_id}")
    ended_by = Review(who=caller.signature(by)["who"]).signed(by or caller.name)
    end_silence(service.store, caller.project, silence_id, ended_by)
    return {"id": silence_id}


@router.post("/{alert_id}/resolve", status_code=202)
def resolve(service: ServiceDep, caller: Reviewer, alert_id: str) -> dict[str, str]:
    """Resolve a firing alert, and take what it told of as the new normal."""
    found = list_alerts(service.store, caller.project, state="firing", alert_id=alert_id)
    if not found:
        raise HTTPException(404, f"no firing alert has the id {alert_id!r}")
    if found[0].agent is None:
        raise HTTPException(409, "this alert is about no agent, and resolves by itself once its cause has passed")
    record(service.store, caller, "resolve", f"alert {alert_id}")
    ask_to_resolve(service.store, caller.project, alert_id, caller.name)
    return {"id": alert_id}


@router.post("/test")
def send_sample(service: ServiceDep, caller: Admin) -> dict[str, list[Trial]]:
    """Send a sample along each route that serves the project, whatever its other filters."""
    settings = service.settings
    sample = sample_alert(caller.project).linked(settings.public_url or "")
    routes = [each for each in load_routes(settings.webhook, settings.alert_routes) if each.only.serves(caller.project)]
    record(service.store, caller, "test-alerts")
    failures = [(route.name, send(route, sample)) for route in routes]
    return {"routes": [Trial(route=name, error=failure.reason if failure else None) for name, failure in failures]}
