"""What the API and the console read of the alerter's state."""

from dueprocess_analysis.alerts.silences import silenced_until, silences_by_project
from dueprocess_schemas.alerts import AgentStatus, Alert, AlertState
from dueprocess_storage.store import Store

_ALERTS = """
    SELECT document FROM alerts
    WHERE project IN ({project:String}, '') AND {state:String} IN ('', state) AND {agent:String} IN ('', agent)
        AND {id:String} IN ('', id)
    ORDER BY state = 'resolved', started_at DESC, part_of, id LIMIT {limit:UInt32}
"""
_AGENTS = """
    SELECT value FROM alerter_state FINAL
    WHERE project = {project:String} AND kind = 'agent' AND value != '' ORDER BY key
"""


def list_alerts(
    store: Store,
    project: str,
    *,
    state: AlertState | None = None,
    agent: str | None = None,
    alert_id: str | None = None,
    limit: int = 200,
) -> list[Alert]:
    """The project's alerts and those about the whole service: firing ones first, then the newest. Not yet `linked`."""
    filters = {"state": state or "", "agent": agent or "", "id": alert_id or ""}
    rows = store.query(_ALERTS, {"project": project, "limit": limit, **filters})
    alerts = [Alert.model_validate_json(row["document"]) for row in rows]
    if firing := [alert for alert in alerts if alert.state == "firing"]:
        silences = silences_by_project(store, store.now())
        for alert in firing:
            alert.silenced_until = silenced_until(alert, silences)
    return alerts


def agent_statuses(store: Store, project: str) -> list[AgentStatus]:
    return [AgentStatus.model_validate_json(row["value"]) for row in store.query(_AGENTS, {"project": project})]
