"""Sending alerts at least once: the format that each service documents, and what is queued until it is accepted."""

import html
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import httpx

from dueprocess_analysis.alerts.history import SECOND
from dueprocess_analysis.alerts.routes import Kind, Route
from dueprocess_schemas.alerts import Alert, Driver

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_LONGEST_PAUSE = _REPEAT = 60 * SECOND
_GIVE_UP_SECONDS = 3 * 86400
_ALERTMANAGER_KEEPS = timedelta(minutes=10)
"""It resolves an alert that is not sent again in this time, so a short outage of ours resolves nothing."""
_ALERTMANAGER_NOTICES = timedelta(minutes=2)
"""It tells nobody of an alert that ends within its `group_wait`, which is 30 seconds by default."""


class Stage(StrEnum):
    """How far an alert has got at one destination. The values are stored."""

    QUEUED = "owed"
    SENT = "told"
    OUTDATED = "outdated"
    """It has only the warning that has since escalated."""


class Failure(NamedTuple):
    reason: str
    """Safe to show: it holds neither the URL nor the reply."""
    is_refusal: bool
    """The service is there, and objects to this message."""


def send(route: Route, alert: Alert, stage: Stage = Stage.SENT) -> Failure | None:
    """Blocks. A redirect is a failure: following it would hand the alert to a place that nobody configured."""
    try:
        body = _FORMATS[route.kind](alert, route, stage)
        with httpx.stream("POST", route.url, json=body, timeout=_TIMEOUT_SECONDS) as response:
            status = response.status_code
    except (httpx.HTTPError, UnicodeError) as error:
        return Failure(f"no answer ({type(error).__name__})", is_refusal=False)
    return None if response.is_success else Failure(f"HTTP {status}", is_refusal=status in (400, 413, 422))


def _slack(alert: Alert, route: Route, stage: Stage) -> Any:
    """Names come from spans, so they go in plain-text blocks, where they cannot mention a channel or make a link."""
    severity = f"Now {alert.severity}" if stage == Stage.OUTDATED else alert.severity.capitalize()
    headline = f"{'Resolved' if alert.state == 'resolved' else severity}: {alert.summary}"
    lines = [headline, *(f"{name.capitalize()}: {text}" for name, text in _drivers(alert).items())]
    links = " · ".join(
        f"<{html.escape(url, quote=False)}|{text}>" for text, url in _links(alert).items() if len(url) < 390
    )
    return {
        "text": html.escape(headline[:600], quote=False),
        "mrkdwn": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": "\n".join(lines)[:3000], "emoji": False}},
            {"type": "section", "text": {"type": "mrkdwn", "text": links}},
        ],
    }


def _pagerduty(alert: Alert, route: Route, stage: Stage) -> Any:
    event = {"routing_key": route.key, "dedup_key": alert.id}
    if alert.state == "resolved":
        return {**event, "event_action": "resolve"}
    details = alert.model_dump(mode="json")
    return {
        **event,
        "event_action": "trigger",
        "payload": {
            "summary": alert.summary[:1024],
            "source": (alert.agent or "dueprocess")[:255],
            "severity": alert.severity,
            "timestamp": details["started_at"],
            "class": alert.rate,
            "custom_details": details,
        },
        "client": "Dueprocess",
        "client_url": alert.url,
        "links": [{"href": url, "text": text} for text, url in _links(alert).items()],
    }


def _alertmanager(alert: Alert, route: Route, stage: Stage) -> Any:
    """Its labels are an alert's identity, so a warning that escalates must end as its successor begins."""
    now = datetime.now(UTC)
    ends = alert.resolved_at or now + _ALERTMANAGER_KEEPS
    if alert.resolved_at and stage != Stage.SENT:
        ends = now + _ALERTMANAGER_NOTICES
    entries = [_alertmanager_entry(alert, ends)]
    if stage == Stage.OUTDATED:
        update = {"rate": alert.escalated_from, "severity": "warning", "summary": f"Now critical: {alert.summary}"}
        entries.append(_alertmanager_entry(alert.model_copy(update=update), now))
    return entries


def _alertmanager_entry(alert: Alert, ends: datetime) -> Any:
    labels = {
        "alertname": "Dueprocess" + alert.rate.title().replace("_", ""),
        "alert_id": alert.id,
        "severity": alert.severity,
        "project": alert.project,
        "agent": alert.agent,
        "environment": alert.environment,
    }
    links = {"examples": "\n".join(each.url for each in alert.examples), "comparison": alert.comparison_url}
    return {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": {
            "summary": alert.summary,
            **_drivers(alert),
            **{name: url for name, url in links.items() if url},
        },
        "startsAt": (alert.started_at or ends).isoformat(),
        "endsAt": ends.isoformat(),
        "generatorURL": alert.url,
    }


def _drivers(alert: Alert) -> dict[str, str]:
    def listed(drivers: list[Driver]) -> str:
        return ", ".join(f"{each.name} ({each.count})" for each in drivers)

    texts = {"driver": alert.driver, "checks": listed(alert.checks), "versions": listed(alert.versions)}
    return {name: text for name, text in texts.items() if text}


def _links(alert: Alert) -> dict[str, str]:
    links = {f"Example run {n}": each.url for n, each in enumerate(alert.examples, 1)}
    return links | ({"What changed": alert.comparison_url} if alert.comparison_url else {}) | {"All alerts": alert.url}


_FORMATS: dict[Kind, Callable[[Alert, Route, Stage], Any]] = {
    "webhook": lambda alert, *_: alert.model_dump(mode="json"),
    "slack": _slack,
    "pagerduty": _pagerduty,
    "alertmanager": _alertmanager,
}

Progress = dict[str, Stage]
"""By destination. One leaves once it has been sent the end."""
_Messages = list[tuple[Alert, Stage]]


@dataclass
class _Destination:
    """It has one sender at a time, so its messages keep their order and it delays no other."""

    route: Route
    sender: threading.Thread | None = None
    """Until what it `sent`, and its last `failure`, have been collected."""
    sent: list[Alert] = field(default_factory=list)
    failure: Failure | None = None
    pause: int = 0
    next_try: int = 0
    next_repeat: int = 0

    def post(self, due: list[_Messages]) -> None:
        self.sent, self.failure = [], None
        for messages in due:
            for alert, stage in messages:
                if failure := send(self.route, alert, stage):
                    self.failure = failure
                    break
                self.sent.append(alert)
            if self.failure and not self.failure.is_refusal:
                return


class Outbox:
    """Only the posting happens in other threads: `progress` changes in the caller's."""

    def __init__(self, routes: Sequence[Route], public_url: str) -> None:
        self.progress: dict[str, Progress] = {}
        """By alert id."""
        self._routes, self._public_url = routes, public_url
        self._destinations = {route.destination: _Destination(route) for route in routes}

    def not_queued(self, alert: Alert) -> set[str]:
        """The destinations that should hear of the alert, and for which it is not yet queued."""
        wanted = {route.destination for route in self._routes if route.only.takes(alert)}
        return wanted - self.progress.get(alert.id, {}).keys()

    def has_unsent(self) -> bool:
        """Whether any destination has yet to hear that an alert fired or escalated."""
        return any(stage != Stage.SENT for progress in self.progress.values() for stage in progress.values())

    def enqueue(self, alert: Alert) -> None:
        for destination in self.not_queued(alert):
            self.progress.setdefault(alert.id, {})[destination] = Stage.QUEUED

    def escalate(self, alert_id: str) -> None:
        progress = self.progress.get(alert_id, {})
        progress.update({each: Stage.OUTDATED for each, stage in progress.items() if stage == Stage.SENT})

    def withdraw(self, alert: Alert) -> None:
        """Drop a silenced alert from each queue where it is still unsent."""
        sending = {destination for destination, target in self._destinations.items() if target.sender}
        progress = self.progress.get(alert.id, {})
        if kept := {each: stage for each, stage in progress.items() if stage != Stage.QUEUED or each in sending}:
            self.progress[alert.id] = kept
        elif alert.id in self.progress:
            del self.progress[alert.id]

    def collect(self, alerts: Mapping[str, Alert], now: int) -> None:
        """Note what has been delivered since the last call."""
        for destination, target in self._destinations.items():
            if not target.sender or target.sender.is_alive():
                continue
            target.pause = min(2 * target.pause or SECOND, _LONGEST_PAUSE) if (failure := target.failure) else 0
            target.sender, target.next_try = None, now + target.pause
            if failure:
                log.warning("%s did not take an alert: %s; it will be sent again", target.route.name, failure.reason)
            for alert in target.sent:
                progress = self.progress.get(alert.id, {})
                if alert.state == "resolved":
                    progress.pop(destination, None)
                elif destination in progress:
                    is_current = alert.severity == alerts[alert.id].severity
                    progress[destination] = Stage.SENT if is_current else Stage.OUTDATED
        for alert_id, progress in list(self.progress.items()):
            ended = alerts[alert_id].resolved_at
            if not progress or (ended and now / SECOND - ended.timestamp() > _GIVE_UP_SECONDS):
                del self.progress[alert_id]

    def dispatch(self, alerts: Mapping[str, Alert], now: int, is_silenced: Callable[[Alert], bool]) -> None:
        """Start sending what is due of these alerts. Does not wait."""
        for destination, target in self._destinations.items():
            if target.sender or now < target.next_try:
                continue
            repeat = target.route.kind == "alertmanager" and now >= target.next_repeat
            queued = (
                self._messages(target.route, alert, progress[destination], repeat, is_silenced(alert))
                for alert_id, progress in self.progress.items()
                if destination in progress and (alert := alerts.get(alert_id))
            )
            if due := [messages for messages in queued if messages]:
                target.next_repeat = now + _REPEAT if repeat else target.next_repeat
                target.sender = threading.Thread(target=target.post, args=[due], name="alert-delivery", daemon=True)
                target.sender.start()

    def _messages(self, route: Route, alert: Alert, stage: Stage, repeat: bool, is_silenced: bool) -> _Messages:
        alert = alert.linked(self._public_url)
        if is_silenced and stage == Stage.QUEUED:
            return []
        if is_silenced and stage == Stage.OUTDATED:  # to this destination it is still the warning
            alert, stage = alert.model_copy(update={"rate": alert.escalated_from, "severity": "warning"}), Stage.SENT
        if alert.state == "firing":
            return [(alert, stage)] if stage != Stage.SENT or repeat else []
        if stage == Stage.SENT or route.kind == "alertmanager":  # which takes a start and an end in one
            return [(alert, stage)]
        as_it_fired = alert.model_copy(update={"state": "firing", "resolved_at": None, "resolved_by": None})
        return [(as_it_fired, stage), (alert, stage)]
