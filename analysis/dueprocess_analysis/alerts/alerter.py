"""One pass of the alerter: read the news, fire and resolve, save all of it at once, and only then deliver."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import msgspec

from dueprocess_analysis.alerts.history import Cursor, News, read_news
from dueprocess_analysis.alerts.ledger import Key, Ledger
from dueprocess_analysis.alerts.outbox import Outbox, Progress
from dueprocess_analysis.alerts.routes import Route
from dueprocess_analysis.alerts.silences import asked_to_resolve, silenced_until, silences_by_project
from dueprocess_analysis.alerts.troubles import backlog_alert, status, troubles
from dueprocess_analysis.alerts.watch import Watch
from dueprocess_schemas.alerts import Alert, Ceiling
from dueprocess_schemas.errors import Unavailable
from dueprocess_storage.store import Store

log = logging.getLogger(__name__)

Subject = tuple[str, str, str]
"""A project, an agent and an environment."""

_SERVICE: Subject = ("", "", "")
_SECOND = 1_000_000
_FIRST_LOOK_BACK = 3600 * _SECOND
_CLOCK_EVERY, _IDLE_AFTER, _SAVE_EVERY = 5 * _SECOND, 20 * _SECOND, 30 * _SECOND
_FORGET_AFTER = 30 * 86400 * _SECOND
_BACKLOG_FIRES, _BACKLOG_RESOLVES = 60, 15
_PART_OF = {"violation": "corrupt_success", "coverage": "check_failures"}
_OUTLIVES_BY = 300
"""The runs after which an alert that has outlived the one that it was part of is sent in its own right."""


class Alerter:
    """Making one takes over from any other. After `Unavailable` it may go on; after any other error, make another."""

    def __init__(
        self,
        store: Store,
        routes: Sequence[Route],
        public_url: str,
        *,
        ceilings: Callable[[str], Sequence[Ceiling]],
        backlog_age: Callable[[], float],
        clock: Callable[[], int],
    ) -> None:
        self._store, self._ceilings, self._backlog_age, self._clock = store, ceilings, backlog_age, clock
        self._ledger, self._outbox = Ledger(store), Outbox(routes, public_url)
        self._now = self._heard_since = self._saved_at = self._caught_up_to = clock()
        self._clock_read_at = self._news_at = 0
        self._cursor = Cursor(store.now() - _FIRST_LOOK_BACK)
        self._watches: dict[Subject, Watch] = {}
        self._alerts: dict[str, Alert] = {}
        self._firing: dict[Subject, set[str]] = {}
        self._unannounced: set[str] = set()
        self._unsaved_watches: set[Subject] = set()
        self._unsaved_alerts: set[str] = set()
        self._load()

    def step(self) -> float:
        """Do what is due, and give the seconds until the next step. Raises `Replaced` if another has taken over."""
        self._now = self._clock()
        self._unsaved_alerts |= self._outbox.collect(self._alerts, self._now)
        try:
            clock_is_due = abs(self._now - self._clock_read_at) >= _CLOCK_EVERY
            if clock_is_due:
                self._clock_read_at = self._now
                self._watch_backlog()
            news, self._cursor, more = read_news(self._store, self._cursor)
            self._take(news)
            if clock_is_due and not more:
                self._pass_time()
            self._announce()
            self._save()
        except Unavailable:
            # The store cannot record that it is away, and that is when somebody most needs to hear.
            self._heard_since = self._now
            for alert_id in self._firing.get(_SERVICE, set()) & self._unannounced:
                self._outbox.owe(self._alerts[alert_id])
            self._outbox.dispatch(self._alerts, self._now, lambda alert: not alert.project)
            raise
        self._outbox.dispatch(self._alerts, self._now, lambda alert: True)
        if news:
            self._news_at = self._now
        return 0 if more else 1.5 if self._now - self._news_at < _IDLE_AFTER else 3

    def close(self) -> None:
        """Save what has been delivered, and make way for another alerter."""
        self._unsaved_alerts |= self._outbox.collect(self._alerts, self._now)
        self._save()
        self._ledger.release()

    def _take(self, news: list[News]) -> None:
        signatures: dict[Subject, object] = {}
        for each in news:
            subject = (each.project, each.agent, each.environment)
            if subject not in signatures:
                # An open run often does not know its agent yet, and must leave no watch behind under another name.
                if subject not in self._watches and not (each.counted or each.critical):
                    continue
                watch = self._watches.setdefault(subject, Watch(each.agent, each.environment))
                watch.set_ceilings(self._ceilings(each.agent))
                signatures[subject] = None
            watch = self._watches[subject]
            watch.take(each)
            # A spike may begin and end within one batch. It is still an alert, with the figures that it reached.
            if (signature := watch.signature()) != signatures[subject] or (watch.runs % 16 == 0 and any(signature)):
                self._review(subject, seed=f"{each.run} {each.time}")
                signatures[subject] = signature
        for subject in signatures:
            self._review(subject)

    def _watch_backlog(self) -> None:
        try:
            age, is_known = self._backlog_age(), True
            self._caught_up_to = self._now - int(age * _SECOND)
        except Unavailable:
            age, is_known = (self._now - self._caught_up_to) / _SECOND, False
        is_behind = age > (_BACKLOG_RESOLVES if self._firing.get(_SERVICE) else _BACKLOG_FIRES)
        if is_behind:
            self._heard_since = self._now
        self._reconcile(_SERVICE, [backlog_alert(age, is_known=is_known)] if is_behind else [], str(self._now))

    def _pass_time(self) -> None:
        for subject, watch in list(self._watches.items()):
            if watch.pass_time(self._now, self._heard_since):
                self._review(subject)
            if self._now - watch.pulse.last > _FORGET_AFTER and not watch.critical:
                del self._watches[subject]
                self._review(subject)
        if any(ids for subject, ids in self._firing.items() if subject != _SERVICE):
            for (project, alert_id), by in asked_to_resolve(self._store, self._now).items():
                alert = self._alerts.get(alert_id)
                if alert and alert.project == project and alert.state == "firing":
                    self._accept(alert, by)

    def _accept(self, alert: Alert, by: str) -> None:
        subject = _subject(alert)
        for each in (self._alerts[alert_id] for alert_id in self._firing[subject]):
            if alert.id in (each.id, each.part_of):
                each.resolved_by = by
                self._watches[subject].accept(each.rate, each.check)
        self._review(subject)

    def _review(self, subject: Subject, seed: str = "") -> None:
        watch = self._watches.get(subject)
        self._unsaved_watches.add(subject)
        self._reconcile(subject, list(troubles(watch)) if watch else [], seed or str(self._now))
        if watch:
            self._fold(watch, {self._alerts[each].rate: self._alerts[each] for each in self._firing[subject]})

    def _reconcile(self, subject: Subject, wanted: list[Alert], seed: str) -> None:
        """Make the subject's firing alerts be `wanted`. Those that go on keep their ids, and take the new figures."""
        now = datetime.fromtimestamp(self._now / _SECOND, UTC)
        ending = self._firing.get(subject, set())
        known = {_topic(self._alerts[each]): self._alerts[each] for each in sorted(ending)}
        self._firing[subject] = set()
        for alert in wanted:
            alert.project = subject[0]
            if before := known.get(_topic(alert)):
                alert.id, alert.started_at, alert.part_of = before.id, before.started_at, before.part_of
            else:
                alert.id = hashlib.sha256(repr((subject, _topic(alert), seed)).encode()).hexdigest()[:16]
                alert.started_at = now
                self._unannounced.add(alert.id)
                log.info("alert %s is firing: %r", alert.id, alert.summary)
            if alert != before:
                self._alerts[alert.id] = alert
                self._unsaved_alerts.add(alert.id)
            self._firing[subject].add(alert.id)
        for alert_id in ending - self._firing[subject]:
            alert = self._alerts[alert_id]
            alert.state, alert.resolved_at = "resolved", max(now, alert.started_at or now)
            self._unsaved_alerts.add(alert_id)
            log.info("alert %s has resolved", alert_id)

    def _fold(self, watch: Watch, firing: dict[str, Alert]) -> None:
        """Every corrupt success is a violation too, and one page is enough for both."""
        for rate, leader in _PART_OF.items():
            alert = firing.get(rate)
            if alert is None or alert.id in self._outbox.progress:
                continue
            if leader in firing:
                alert.part_of, watch.explained[rate] = firing[leader].id, watch.runs
            elif watch.runs - watch.explained.get(rate, 0) > _OUTLIVES_BY:
                alert.part_of = None
            self._unsaved_alerts.add(alert.id)

    def _announce(self) -> None:
        """Owe each alert to its routes. One that is silenced is owed when the silence ends, if it is still firing."""
        candidates = (each for each in self._alerts.values() if each.state == "firing" or each.id in self._unannounced)
        if untold := [alert for alert in candidates if not alert.part_of and self._outbox.untold(alert)]:
            silences = silences_by_project(self._store, self._now)
            for alert in untold:
                if not silenced_until(alert, silences):
                    self._outbox.owe(alert)
                    self._unsaved_alerts.add(alert.id)
        self._unannounced.clear()

    def _save(self) -> None:
        if not (self._unsaved_watches or self._unsaved_alerts or abs(self._now - self._saved_at) >= _SAVE_EVERY):
            return
        values: dict[Key, str] = {("", "cursor", ""): _json(self._cursor)}
        for subject in self._unsaved_watches:
            project, name, watch = subject[0], _json(subject[1:]), self._watches.get(subject)
            values[project, "watch", name] = _json(watch)
            values[project, "agent", name] = status(watch).model_dump_json() if watch and watch.runs else ""
        for alert_id in self._unsaved_alerts:
            alert = self._alerts[alert_id]
            values[alert.project, "alert", alert_id] = alert.model_dump_json()
            values[alert.project, "outbox", alert_id] = _json(self._outbox.progress.get(alert_id))
        self._ledger.save(values)
        for alert_id in self._unsaved_alerts:
            if self._alerts[alert_id].state == "resolved" and alert_id not in self._outbox.progress:
                del self._alerts[alert_id]
        self._unsaved_watches, self._unsaved_alerts, self._saved_at = set(), set(), self._now

    def _load(self) -> None:
        for (project, kind, name), value in self._ledger.load().items():
            if kind == "cursor":
                self._cursor = msgspec.json.decode(value, type=Cursor)
            elif kind == "watch":
                watch = msgspec.json.decode(value, type=Watch)
                self._watches[project, watch.agent, watch.environment] = watch
            elif kind == "outbox":
                self._outbox.progress[name] = msgspec.json.decode(value, type=Progress)
            else:
                alert = self._alerts[name] = Alert.model_validate_json(value)
                if alert.state == "firing":
                    self._firing.setdefault(_subject(alert), set()).add(name)
        # An alerter that was being replaced may have saved an alert that its successor never made.
        for subject in self._firing.keys() - {_SERVICE}:
            self._review(subject)


def _subject(alert: Alert) -> Subject:
    return alert.project, alert.agent or "", alert.environment or ""


def _topic(alert: Alert) -> tuple[str, str | None]:
    """A subject has one firing alert for each of these."""
    return alert.rate, alert.check if alert.rate == "critical_finding" else None


def _json(value: object) -> str:
    return "" if value is None else msgspec.json.encode(value).decode()
