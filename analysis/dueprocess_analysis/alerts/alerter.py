"""One pass of the alerter: read the updates, fire and resolve, save all of it at once, and only then deliver."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import msgspec
from cachetools import LRUCache
from more_itertools import map_reduce

from dueprocess_analysis.alerts.delivery import Outbox, Progress
from dueprocess_analysis.alerts.history import SECOND, Cursor, Subject, Update, checks_in_force, read_updates
from dueprocess_analysis.alerts.incidents import group, kept_open, related
from dueprocess_analysis.alerts.messages import backlog_alert, firing_alerts, loss_alerts, status
from dueprocess_analysis.alerts.monitor import Monitor
from dueprocess_analysis.alerts.reorder import ReorderBuffer
from dueprocess_analysis.alerts.requests import asked_to_resolve, silenced_until, silences_by_project
from dueprocess_analysis.alerts.routes import Route
from dueprocess_analysis.alerts.state import Key, StateStore
from dueprocess_schemas.alerts import Alert, Ceiling, Silence
from dueprocess_schemas.errors import Unavailable
from dueprocess_storage.store import Store

log = logging.getLogger(__name__)

_BACKLOG: Subject = ("", "", "backlog_age")
_FIRST_LOOK_BACK = 3600 * SECOND
_CLOCK_EVERY, _IDLE_AFTER, _SAVE_EVERY = 5 * SECOND, 20 * SECOND, 30 * SECOND
_FORGET_AFTER = 30 * 86400 * SECOND
_BACKLOG_FIRES, _BACKLOG_RESOLVES = 60, 15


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
        judging_lag: Callable[[], float],
        clock: Callable[[], int],
    ) -> None:
        self._store, self._ceilings, self._backlog_age, self._clock = store, ceilings, backlog_age, clock
        self._judging_lag, self._buffer = judging_lag, ReorderBuffer()
        self._state, self._outbox = StateStore(store), Outbox(routes, public_url)
        self._now = self._healthy_since = self._saved_at = self._caught_up_to = clock()
        self._clock_read_at = self._updated_at = 0
        self._cursor = Cursor(store.now() - _FIRST_LOOK_BACK)
        self._losses_read_at = self._now - _FIRST_LOOK_BACK
        self._in_force: LRUCache[tuple[Subject, str], set[str]] = LRUCache(1000)
        self._silences: dict[str, list[Silence]] = {}
        self._monitors: dict[Subject, Monitor] = {}
        self._alerts: dict[str, Alert] = {}
        """Those that are firing, and those whose end has yet to be saved or delivered."""
        self._firing: defaultdict[Subject, list[Alert]] = defaultdict(list)
        self._newly_firing: set[str] = set()
        self._unsaved_monitors: set[Subject] = set()
        self._saved_alerts: dict[Key, str] = {}
        self._load()

    def step(self) -> float:
        """Do what is due, and give the seconds until the next step. Raises `Replaced` if another has taken over."""
        self._now = self._clock()
        self._outbox.collect(self._alerts, self._now)
        try:
            clock_is_due = abs(self._now - self._clock_read_at) >= _CLOCK_EVERY
            if clock_is_due:
                self._clock_read_at = self._now
                self._check_backlog()
            updates, more = self._read()
            if clock_is_due:
                self._silences = silences_by_project(self._store, self._now)
                self._check_losses()
            if clock_is_due and not more:
                self._advance()
            self._enqueue_due()
            self._save()
        except Unavailable:
            # The store cannot record that it is away, and that is when somebody most needs to hear.
            self._healthy_since = self._now
            for alert in self._firing[_BACKLOG]:
                self._outbox.enqueue(alert)
            backlog = {alert.id: alert for alert in self._alerts.values() if _subject(alert) == _BACKLOG}
            self._outbox.dispatch(backlog, self._now, self._is_silenced)
            raise
        self._outbox.dispatch(self._alerts, self._now, self._is_silenced)
        if updates:
            self._updated_at = self._now
        return 0 if more else 1 if self._buffer else 1.5 if self._now - self._updated_at < _IDLE_AFTER else 3

    def close(self) -> None:
        """Save what has been delivered, and make way for another alerter."""
        self._outbox.collect(self._alerts, self._now)
        self._save()
        self._state.release()

    def _read(self) -> tuple[list[Update], bool]:
        """Take critical findings at once, and the rest in the order in which the runs happened."""
        judged_until = self._now - int(self._judging_lag() * SECOND)
        updates, cursor, more = read_updates(self._store, self._cursor)
        # All that may fail comes before the cursor moves.
        for each in updates:
            monitor = self._monitors.get(each.subject)
            is_known = monitor and monitor.rules == each.rules and monitor.in_force
            if each.is_new and not is_known and (each.subject, each.rules) not in self._in_force:
                in_force = checks_in_force(self._store, each.subject[0], [each.run])
                self._in_force[each.subject, each.rules] = in_force.get((each.run, each.time), set())
        self._cursor = cursor
        for each in updates:
            if each.critical or (each.cleared and each.subject in self._monitors):
                self._monitor(each.subject).count_critical(each)
                self._update_alerts(each.subject, seed=f"{each.run} {each.time}")
        self._buffer.add((each for each in updates if each.is_final), self._clock())
        self._count(self._buffer.release(self._now, 0 if more else judged_until))
        return updates, more

    def _monitor(self, subject: Subject) -> Monitor:
        return self._monitors.get(subject) or self._monitors.setdefault(subject, Monitor(*subject[1:]))

    def _count(self, updates: list[Update]) -> None:
        signatures: dict[Subject, object] = {}
        for each in updates:
            subject = each.subject
            if subject not in self._monitors and not each.counted:
                continue
            monitor = self._monitor(subject)
            if subject not in signatures:
                monitor.set_ceilings(self._ceilings(monitor.agent))
                signatures[subject] = None
            if each.is_new and (each.rules != monitor.rules or not monitor.in_force):
                monitor.set_rules(each, self._in_force.get((subject, each.rules), set()))
            monitor.count(each)
            # A spike may begin and end within one batch. It is still an alert, with the figures that it reached.
            if (signature := monitor.signature()) != signatures[subject] or (monitor.runs % 16 == 0 and any(signature)):
                self._update_alerts(subject, seed=f"{each.run} {each.time}")
                signatures[subject] = signature
        for subject in signatures:
            self._update_alerts(subject)

    def _check_losses(self) -> None:
        firing = [alert for alert in self._alerts.values() if alert.loss and alert.state == "firing"]
        wanted = map_reduce(loss_alerts(self._store, firing, self._losses_read_at // SECOND), _subject)
        for subject in {*wanted, *map(_subject, firing)}:
            self._reconcile(subject, wanted.get(subject, []))
        self._losses_read_at = self._now

    def _check_backlog(self) -> None:
        try:
            age, is_known = self._backlog_age(), True
            self._caught_up_to = self._now - int(age * SECOND)
        except Unavailable:
            age, is_known = (self._now - self._caught_up_to) / SECOND, False
        is_behind = age > (_BACKLOG_RESOLVES if self._firing[_BACKLOG] else _BACKLOG_FIRES)
        if is_behind:
            self._healthy_since = self._now
        self._reconcile(_BACKLOG, [backlog_alert(age, is_known=is_known)] if is_behind else [])

    def _advance(self) -> None:
        for subject, monitor in list(self._monitors.items()):
            if monitor.advance(self._now, self._now if subject in self._buffer else self._healthy_since):
                self._update_alerts(subject)
            if self._now - monitor.activity.last > _FORGET_AFTER and not monitor.critical:
                del self._monitors[subject]
                self._update_alerts(subject)
        if any(self._firing[subject] for subject in self._monitors):
            for (project, alert_id), by in asked_to_resolve(self._store, self._now).items():
                alert = self._alerts.get(alert_id)
                if alert and alert.project == project and alert.state == "firing" and _subject(alert) in self._monitors:
                    self._accept(alert, by)

    def _accept(self, alert: Alert, by: str) -> None:
        """An incident is accepted in all its rates, since one that has yet to fire would tell of the same runs."""
        subject = _subject(alert)
        self._monitors[subject].accept((alert.rate,) if alert.part_of else related(alert.rate), alert.check)
        self._update_alerts(subject, resolved_by=by)

    def _update_alerts(self, subject: Subject, seed: str = "", resolved_by: str | None = None) -> None:
        self._unsaved_monitors.add(subject)
        wanted: list[Alert] = []
        if monitor := self._monitors.get(subject):
            wanted += firing_alerts(monitor)
            wanted += list(kept_open(monitor, self._firing[subject], wanted))
        self._reconcile(subject, wanted, seed, resolved_by)

    def _reconcile(self, subject: Subject, wanted: list[Alert], seed: str = "", resolved_by: str | None = None) -> None:
        """Make the subject's firing alerts be `wanted`. Those that go on keep their ids, and take the new figures."""
        now, seed = datetime.fromtimestamp(self._now / SECOND, UTC), seed or str(self._now)
        known = {_topic(alert): alert for alert in self._firing[subject]}
        for alert in wanted:
            alert.project = subject[0]
            if before := known.get(_topic(alert)):
                alert.id, alert.started_at, alert.part_of = before.id, before.started_at, before.part_of
                alert.escalated_from, alert.rose_at = before.escalated_from, before.rose_at or alert.rose_at
            else:
                alert.id = hashlib.sha256(repr((subject, _topic(alert), seed)).encode()).hexdigest()[:16]
                alert.started_at = now
                self._newly_firing.add(alert.id)
        # A silence on one warning must not hide another that begins now. It does cover the parts that were on screen.
        has_begun = any(alert.id in self._newly_firing for alert in wanted)
        group(wanted, self._outbox.progress, {alert.rate for alert in wanted if has_begun and self._is_silenced(alert)})
        ending = {alert.id for alert in self._firing[subject]} - {alert.id for alert in wanted}
        for alert in wanted:
            before = self._alerts.get(alert.id)
            if not before or before.rate != alert.rate:
                log.info("alert %s is firing: %r", alert.id, alert.summary)
                self._outbox.escalate(alert.id)
            self._alerts[alert.id] = alert
        for alert in (self._alerts[id] for id in ending):
            alert.state, alert.resolved_by = "resolved", resolved_by
            alert.resolved_at = max(now, alert.started_at or now)
            log.info("alert %s has resolved", alert.id)
        self._firing[subject] = wanted

    def _enqueue_due(self) -> None:
        """Queue each alert for its routes. A silenced one is queued when the silence ends, if it is still firing."""
        alerts = [alert for alert in self._alerts.values() if not alert.part_of]
        is_due = {each.id for each in alerts if each.state == "firing"} | self._newly_firing
        if self._outbox.has_unsent() or any(self._outbox.not_queued(each) for each in alerts if each.id in is_due):
            self._silences = silences_by_project(self._store, self._now)
            for alert in alerts:
                if self._is_silenced(alert):
                    self._outbox.withdraw(alert)
                elif alert.id in is_due:
                    self._outbox.enqueue(alert)
        self._newly_firing.clear()

    def _is_silenced(self, alert: Alert) -> bool:
        """By the silences as they were last read, which hold while the store is away."""
        until = silenced_until(alert, self._silences)
        return until is not None and until.timestamp() * SECOND > self._now

    def _save(self) -> None:
        alerts: dict[Key, str] = {}
        for alert in self._alerts.values():
            alerts[alert.project, "alert", alert.id] = alert.model_dump_json()
            alerts[alert.project, "outbox", alert.id] = _json(self._outbox.progress.get(alert.id))
        values = {key: value for key, value in alerts.items() if value != self._saved_alerts.get(key)}
        if not (values or self._unsaved_monitors or abs(self._now - self._saved_at) >= _SAVE_EVERY):
            return
        values["", "cursor", ""] = _json(self._cursor.holding(self._buffer))
        values["", "cursor", "losses"] = _json(self._losses_read_at)
        for subject in self._unsaved_monitors:
            project, name, monitor = subject[0], _json(subject[1:]), self._monitors.get(subject)
            values[project, "watch", name] = _json(monitor)
            values[project, "agent", name] = status(monitor).model_dump_json() if monitor and monitor.runs else ""
        self._state.save(values)
        self._unsaved_monitors, self._saved_alerts, self._saved_at = set(), alerts, self._now
        owed = self._outbox.progress
        self._alerts = {id: alert for id, alert in self._alerts.items() if alert.state == "firing" or id in owed}

    def _load(self) -> None:
        for (project, kind, name), value in self._state.load().items():
            if (kind, name) == ("cursor", "losses"):
                self._losses_read_at = int(value)
            elif kind == "cursor":
                self._cursor = msgspec.json.decode(value, type=Cursor)
            elif kind == "watch":
                monitor = msgspec.json.decode(value, type=Monitor)
                self._monitors[project, monitor.agent, monitor.environment] = monitor
            elif kind == "outbox":
                self._outbox.progress[name] = msgspec.json.decode(value, type=Progress)
            else:
                alert = self._alerts[name] = Alert.model_validate_json(value)
                if alert.state == "firing":
                    self._firing[_subject(alert)].append(alert)
        # An alerter that was being replaced may have saved an alert that its successor never made.
        for subject in {_subject(alert) for alert in self._alerts.values() if alert.agent is not None}:
            self._update_alerts(subject)


def _subject(alert: Alert) -> Subject:
    """An alert that names no agent has its rate in place of an environment."""
    if alert.agent is None:
        return alert.project, "", alert.rate
    return alert.project, alert.agent, alert.environment or ""


def _topic(alert: Alert) -> tuple[str, str | None]:
    """A subject has one firing alert for each of these."""
    if alert.loss:
        return alert.rate, alert.loss.counter
    return alert.rate, alert.check if alert.rate == "critical_finding" else None


def _json(value: object) -> str:
    return "" if value is None else msgspec.json.encode(value).decode()
