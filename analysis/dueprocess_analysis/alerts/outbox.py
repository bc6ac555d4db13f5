"""At-least-once delivery: what each destination is owed of each alert, until it has said yes."""

import logging
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dueprocess_analysis.alerts.delivery import Failure, send
from dueprocess_analysis.alerts.routes import Route
from dueprocess_schemas.alerts import Alert

log = logging.getLogger(__name__)

Progress = dict[str, Literal["owed", "told"]]
"""By destination: whether it has been told that the alert fired. It leaves once it has been told of the end."""

_SECOND = 1_000_000
_LONGEST_PAUSE = _REPEAT = 60 * _SECOND
_GIVE_UP_SECONDS = 3 * 86400


class _Receipt(NamedTuple):
    destination: str
    sent: list[Alert]
    failure: Failure | None


@dataclass
class _Line:
    """One destination. It has one sender at a time, so its messages keep their order and it delays no other."""

    route: Route
    busy: bool = False
    pause: int = 0
    next_try: int = 0
    next_repeat: int = 0


class Outbox:
    """Only the posting happens in other threads: all state changes in the caller's."""

    def __init__(self, routes: Sequence[Route], public_url: str) -> None:
        self.progress: dict[str, Progress] = {}
        """By alert id."""
        self._routes, self._public_url = routes, public_url
        self._lines = {route.destination: _Line(route) for route in routes}
        self._receipts: queue.SimpleQueue[_Receipt] = queue.SimpleQueue()

    def untold(self, alert: Alert) -> set[str]:
        """The destinations that should hear of the alert, and are not yet owed it."""
        wanted = {route.destination for route in self._routes if route.only.takes(alert)}
        return wanted - self.progress.get(alert.id, {}).keys()

    def owe(self, alert: Alert) -> None:
        for destination in self.untold(alert):
            self.progress.setdefault(alert.id, {})[destination] = "owed"

    def collect(self, alerts: Mapping[str, Alert], now: int) -> set[str]:
        """Note what has been delivered since the last call. Gives the ids whose progress changed."""
        changed = set()
        while not self._receipts.empty():
            destination, sent, failure = self._receipts.get()
            line = self._lines[destination]
            line.busy, line.pause = False, min(2 * line.pause or _SECOND, _LONGEST_PAUSE) if failure else 0
            line.next_try = now + line.pause
            if failure:
                log.warning("%s did not take an alert: %s; it will be sent again", line.route.name, failure.reason)
            for alert in sent:
                progress = self.progress.get(alert.id, {})
                if alert.state == "resolved":
                    progress.pop(destination, None)
                elif progress.get(destination) == "owed":
                    progress[destination] = "told"
                changed.add(alert.id)
        for alert_id, progress in list(self.progress.items()):
            ended = alerts[alert_id].resolved_at
            if not progress or (ended and now / _SECOND - ended.timestamp() > _GIVE_UP_SECONDS):
                del self.progress[alert_id]
                changed.add(alert_id)
        return changed

    def dispatch(self, alerts: Mapping[str, Alert], now: int, is_ready: Callable[[Alert], bool]) -> None:
        """Start sending what is due. Does not wait."""
        for destination, line in self._lines.items():
            if line.busy or now < line.next_try:
                continue
            repeat = line.route.kind == "alertmanager" and now >= line.next_repeat
            due = [
                messages
                for alert_id, progress in self.progress.items()
                if destination in progress and is_ready(alert := alerts[alert_id])
                if (messages := self._messages(alert, progress[destination] == "owed", repeat))
            ]
            if due:
                line.busy, line.next_repeat = True, now + _REPEAT if repeat else line.next_repeat
                threading.Thread(target=self._post, args=(line.route, due), name="alert-delivery", daemon=True).start()

    def _messages(self, alert: Alert, is_owed: bool, repeat: bool) -> list[Alert]:
        alert = alert.linked(self._public_url)
        if alert.state == "firing":
            return [alert] if is_owed or repeat else []
        as_it_fired = alert.model_copy(update={"state": "firing", "resolved_at": None, "resolved_by": None})
        return [as_it_fired, alert] if is_owed else [alert]

    def _post(self, route: Route, due: list[list[Alert]]) -> None:
        sent: list[Alert] = []
        last_failure = None
        try:
            for messages in due:
                for alert in messages:
                    if failure := send(route, alert):
                        last_failure = failure
                        break
                    sent.append(alert)
                if last_failure and not last_failure.is_refusal:
                    return
        finally:
            self._receipts.put(_Receipt(route.destination, sent, last_failure))
