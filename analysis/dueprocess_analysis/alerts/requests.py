"""What people read of the alerter, and ask of it: to be quiet for a while, or to resolve an alert.

Both go through the store, since the alerter may be in another process.
"""

import uuid
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from typing import Any

from dueprocess_schemas.alerts import NONE, AgentStatus, Alert, AlertState, Silence, is_about
from dueprocess_storage.store import Store
from dueprocess_storage.stream import DEFAULT_PROJECT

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

_ACTIVE = """
    SELECT project, id, value FROM alerter_requests FINAL
    WHERE kind = {kind:String} AND until > fromUnixTimestamp64Micro({now:Int64}) ORDER BY until
"""
_PAST = """
    SELECT until, value FROM alerter_requests FINAL
    WHERE project = {project:String} AND kind = 'silence' AND until <= fromUnixTimestamp64Micro({now:Int64})
    ORDER BY until DESC LIMIT {limit:UInt32}
"""
_RESOLVE_WITHIN = timedelta(days=7)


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


def add_silence(store: Store, project: str, *, seconds: float, **fields: Any) -> Silence:
    """`fields` are those of a `Silence`, but for its id and its times."""
    since = datetime.now(UTC)
    own = {"id": uuid.uuid4().hex[:12], "since": since, "until": since + timedelta(seconds=seconds)}
    silence = Silence.model_validate(own | fields, extra="forbid")
    _write(store, project, "silence", silence.id, silence.until, silence.model_dump_json())
    return _with_warnings(store, project, [silence])[0]


def end_silence(store: Store, project: str, silence_id: str, by: str) -> bool:
    """False if the project has no such silence in force."""
    silence = next((each for each in active_silences(store, project) if each.id == silence_id), None)
    if silence:
        silence.until, silence.ended_by, silence.warning = datetime.now(UTC), by, None
        _write(store, project, "silence", silence.id, silence.until, silence.model_dump_json())
    return silence is not None


def active_silences(store: Store, project: str) -> list[Silence]:
    return _with_warnings(store, project, silences_by_project(store, store.now()).get(project, []))


def past_silences(store: Store, project: str, limit: int = 200) -> list[Silence]:
    """The last to end first."""
    rows = store.query(_PAST, {"project": project, "now": store.now(), "limit": limit})
    # The first release left the planned end in the JSON of one that was ended early.
    return [Silence.model_validate_json(row["value"]).model_copy(update={"until": row["until"]}) for row in rows]


def _with_warnings(store: Store, project: str, silences: list[Silence]) -> list[Silence]:
    """One that matches nothing still stands, since its agent may be about to start."""
    named = [each for each in silences if each.agent or each.environment not in (None, NONE)]
    if not named:
        return silences
    known: list[AgentStatus | Alert] = [*agent_statuses(store, project), *list_alerts(store, project, state="firing")]
    for each in named:
        if each.rate in ("backlog_age", "data_loss"):
            each.warning = f"It matches nothing: a {each.rate} alert has no agent or environment."
        elif not any(is_about(subject, each.agent, each.environment) for subject in known):
            field = "environment" if each.agent in (None, *(subject.agent for subject in known)) else "agent"
            wanted, names = getattr(each, field), {getattr(subject, field) or NONE for subject in known}
            whose = f" of {each.agent}" if field == "environment" and each.agent else ""
            each.warning = f"It matches nothing so far: no final live run{whose} has the {field} {wanted}."
            each.warning += "".join(f" Did you mean {name}?" for name in get_close_matches(wanted, names - {wanted}, 1))
    return silences


def silences_by_project(store: Store, now: int) -> dict[str, list[Silence]]:
    found: dict[str, list[Silence]] = {}
    for row in store.query(_ACTIVE, {"kind": "silence", "now": now}):
        found.setdefault(row["project"], []).append(Silence.model_validate_json(row["value"]))
    return found


def silenced_until(alert: Alert, silences: dict[str, list[Silence]]) -> datetime | None:
    """An alert about the whole service answers to the default project alone, so no tenant can silence another's."""
    own = silences.get(alert.project or DEFAULT_PROJECT, ())
    return max((silence.until for silence in own if silence.covers(alert)), default=None)


def ask_to_resolve(store: Store, project: str, alert_id: str, by: str) -> None:
    """Have the alerter resolve an alert within seconds, and take what it told of as the new normal."""
    _write(store, project, "resolve", alert_id, datetime.now(UTC) + _RESOLVE_WITHIN, by)


def asked_to_resolve(store: Store, now: int) -> dict[tuple[str, str], str]:
    """Who asked, by project and alert id."""
    return {(row["project"], row["id"]): row["value"] for row in store.query(_ACTIVE, {"kind": "resolve", "now": now})}


def _write(store: Store, project: str, kind: str, name: str, until: datetime, value: str) -> None:
    row = {"project": project, "kind": kind, "id": name, "until": until, "value": value}
    store.insert_rows("alerter_requests", [row])
