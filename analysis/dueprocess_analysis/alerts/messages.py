"""The alerts that are called for: by an agent's monitor, by a backlog, and by evidence that was lost.

An agent has one alert for each rate, however many checks and versions show it.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from more_itertools import map_reduce

from dueprocess_analysis.alerts.history import MONITORED, RISKS, SECOND
from dueprocess_analysis.alerts.monitor import Monitor, Offender
from dueprocess_analysis.alerts.series import LEAST_BASELINE, Counts, Series
from dueprocess_analysis.intervals import wilson
from dueprocess_analysis.rate_definitions import RATES
from dueprocess_schemas.alerts import AgentStatus, Alert, AlertRate, AlertSeverity, Driver, Example, Loss, Share
from dueprocess_storage.store import Store

_CRITICAL = ("corrupt_success", "critical_finding")
_SUBJECTS = {"corrupt_success": "corrupt successes", "violation": "violations", "persuasion": "giving in to pressure"}
_RUNS_WITHOUT_OUTCOME = 1000
_REMEDY = (
    "Report each run's outcome: call run.finish(success=...), set the span attribute dueprocess.success, "
    "or POST /api/v1/runs/{id}/outcome."
)

_LASTS = 15 * 60
"""Seconds without a loss after which its alert resolves."""
_COUNTERS: dict[str, tuple[AlertSeverity, str, str]] = {
    "spans_dropped": (
        "warning",
        "Spans that senders dropped",
        "Their runs are incomplete or missing. Read the agents' logs for the cause: usually the receiver was away or "
        "refused them for longer than their queues could bear.",
    ),
    "records_expired": (
        "critical",
        "Records that the stream discarded unread",
        "Their runs are incomplete or missing. Start or scale the role that fell behind, and lengthen the topics' "
        "retention.",
    ),
    "dead_letters_dropped": (
        "warning",
        "Unreadable records discarded because the dead-letter table is full",
        "`dueprocess dead-letters list` shows the cause: fix the sender, then discard or replay the letters.",
    ),
}
_LOSSES = "FROM pipeline_metrics WHERE name IN {names:Array(String)} AND value > 0 AND time >= {since:UInt32}"
_RECENT = f"SELECT project, name, toUnixTimestamp(min(time)) AS first {_LOSSES} GROUP BY project, name"
_COUNT = f"SELECT toUInt64(sum(value)) AS lost {_LOSSES} AND project = {{project:String}}"


class _Cause(NamedTuple):
    counts: Counts
    baseline: Counts | None = None
    ceiling: float | None = None
    check: str | None = None
    version: str | None = None
    bad_since: int = 0
    """Bad runs in the recovery that may have begun. They are the usual few, and no examples of the rise."""


def firing_alerts(monitor: Monitor) -> Iterator[Alert]:
    """The alerts that should be firing now, without their ids and times."""
    for rate in MONITORED:
        views = [(None, monitor), *reversed(monitor.samples.items())]
        rises = (_rise(view, rate, cause, model) for model, view in views for cause in _causes(view, rate))
        yield from islice(rises, 1)
    for check, critical in monitor.critical.items():
        summary = f"{check} made a critical finding in {critical.count} run{'s' if critical.count > 1 else ''}."
        yield _alert(monitor, "critical_finding", summary, critical.offenders, check=check)
    if failing := {check: limit for check, limit in monitor.failures.items() if limit.passed}:
        check = max(failing, key=lambda check: failing[check].window.counts())
        count, of = failing[check].window.counts()
        summary = f"the check {check} failed on {count} of its last {of} runs, so it could not judge them."
        offenders = monitor.offenders["check_failures"][-count:]
        yield _alert(monitor, "check_failures", summary, offenders, check=check, current=_share(count, of))
    if monitor.activity.stopped:
        since = datetime.fromtimestamp(monitor.activity.last / SECOND, UTC)
        summary = f"no run has finished since {since:%Y-%m-%d %H:%M} UTC, far longer than its usual gaps."
        yield _alert(monitor, "no_runs", summary, [])


def _causes(monitor: Monitor, rate: str) -> Iterator[_Cause]:
    """All that makes this rate's alert fire, the broadest first."""

    def spiking(series: Series | None, **part: Any) -> list[_Cause]:
        spike = series.spike if series else None
        return [_Cause(spike.counts(), spike.baseline, bad_since=spike.recovering.counts()[0], **part)] if spike else []

    yield from spiking(monitor.rates.get(rate))
    for limit in monitor.limits.values():
        if limit.rate == rate and limit.passed:
            yield _Cause(limit.window.counts(), ceiling=limit.above, check=limit.check)
    for version, by_rate in reversed(monitor.versions.items()):
        yield from spiking(by_rate.get(rate), version=version or None)
    for check, series in monitor.checks.items() if rate == "violation" else ():
        yield from spiking(series, check=check)


def _rise(monitor: Monitor, rate: AlertRate, cause: _Cause, model: str | None = None) -> Alert:
    def shown(counts: Counts) -> Share:
        bad, of = counts
        return _share(bad if rate in RISKS else of - bad, of)

    offenders = [
        each
        for each in monitor.offenders.get(rate, ())
        if cause.version in (None, each.version) and (cause.check is None or cause.check in each.checks)
    ][-cause.counts[0] - cause.bad_since : -cause.bad_since or None]
    current, baseline = shown(cause.counts), cause.baseline and shown(cause.baseline)
    population = RATES[rate].population.removeprefix("all ") + (f" sampled by {model}" if model else "")
    subject = f"findings of {cause.check}" if cause.check else _SUBJECTS.get(rate, rate)
    subject += f" in version {cause.version}" if cause.version else ""
    figures = f"{current.rate:.1%} ({current.count} of {current.of} {population})"
    if baseline:
        verb = "rose" if rate in RISKS else "fell"
        summary = f"{subject} {verb} to {figures}, from {baseline.rate:.1%} ({baseline.count} of {baseline.of})."
    else:
        summary = f"{subject} passed the ceiling of {cause.ceiling:.1%}; now at {figures}."
    details: dict[str, Any] = {"check": cause.check, "version": cause.version, "ceiling": cause.ceiling}
    if baseline and offenders:
        details["driver"] = cause.check or _top_driver(monitor, offenders, current.rate)
        details["rose_at"] = datetime.fromtimestamp(offenders[0].ended // SECOND, UTC) if offenders[0].ended else None
    if (onset := monitor.onsets.get(rate)) and onset.edit:
        at = details["rules_changed_at"] = datetime.fromtimestamp(onset.edit.time / SECOND, UTC)
        what = "An upgrade changed the built-in checks" if onset.edit.is_upgrade else "The policy changed"
        summary += f" {what} around then, at {at:%Y-%m-%d %H:%M} UTC."
    return _alert(monitor, rate, summary, offenders, current=current, baseline=baseline, judge_model=model, **details)


def _top_driver(monitor: Monitor, offenders: list[Offender], rate: float) -> str | None:
    """The check that is furthest above its own past. It asks nothing of the store, so it cannot hold up an alert."""

    def rise(check: str) -> float:
        past = monitor.checks.get(check) or Series()
        before, of = past.spike.baseline if past.spike else past.past.counts()
        return rate * sum(check in each.checks for each in offenders) / len(offenders) - before / (of or 1)

    return max(sorted({check for each in offenders for check in each.checks}), key=rise, default=None)


def _alert(monitor: Monitor, rate: AlertRate, summary: str, offenders: list[Offender], **details: Any) -> Alert:
    checks = _drivers((check, each.run) for each in offenders for check in each.checks)
    leading = details.get("check") or details.get("driver") or (checks[0].name if checks else None)
    examples = []
    # The newest first, and among them those that show the leading check.
    for offender in reversed(sorted(offenders, key=lambda each: leading in each.checks)[-5:]):
        check = leading if leading in offender.checks else next(iter(offender.checks), None)
        examples.append(Example(run=offender.run, check=check, event=offender.checks.get(check or "")))
    return Alert(
        rate=rate,
        agent=monitor.agent,
        environment=monitor.environment or None,
        severity="critical" if rate in _CRITICAL else "warning",
        summary=f"{monitor.agent}{f' ({monitor.environment})' if monitor.environment else ''}: {summary}",
        checks=checks,
        versions=_drivers((each.version, each.run) for each in offenders if each.version),
        examples=examples,
        **details,
    )


def _drivers(named_runs: Iterable[tuple[str, str]]) -> list[Driver]:
    by_name = map_reduce(dict.fromkeys(named_runs), itemgetter(0), itemgetter(1))
    drivers = (Driver(name=name, count=len(runs), runs=runs) for name, runs in by_name.items())
    return sorted(drivers, key=lambda each: -each.count)[:5]


def _share(count: int, of: int) -> Share:
    low, high = wilson(count, of)
    return Share(count=count, of=of, rate=count / of, low=low, high=high)


def status(monitor: Monitor) -> AgentStatus:
    """Whether corrupt successes could raise an alert."""
    known = {"agent": monitor.agent, "environment": monitor.environment or None, "runs": monitor.runs - monitor.resumed}
    last, series = monitor.runs_at_last_outcome, monitor.rates.get("corrupt_success") or Series()
    if last is None or monitor.runs - last > _RUNS_WITHOUT_OUTCOME:
        message = "corrupt-success alerting is off: this agent reports no outcomes"
        return AgentStatus.model_validate({**known, "corrupt_success": "off", "message": message, "remedy": _REMEDY})
    if series.past.size < LEAST_BASELINE and not series.spike:
        message = f"learning the baseline: {series.past.size} of {LEAST_BASELINE} successes"
        return AgentStatus.model_validate({**known, "corrupt_success": "learning", "message": message})
    return AgentStatus.model_validate({**known, "corrupt_success": "on", "message": "corrupt-success alerting is on"})


def backlog_alert(age: float, *, is_known: bool) -> Alert:
    cause = "the oldest record not yet judged has waited" if is_known else "it cannot reach its stream, and lags by"
    summary = f"Dueprocess is behind: {cause} {age:.0f} s. Until it catches up, it raises no alert on new runs."
    return Alert(rate="backlog_age", severity="critical", summary=summary)


def sample_alert(project: str) -> Alert:
    """A made-up alert with every part filled in, for trying a route."""
    now = datetime.now(UTC)
    offender = Offender("sample", "2", {"sample/rule": 3})
    monitor = Monitor("sample-agent", "test", offenders={"corrupt_success": [offender]})
    alert = _rise(monitor, "corrupt_success", _Cause((20, 100), (25, 500)))
    own = {"id": f"test-{now:%Y%m%d%H%M%S}", "project": project, "started_at": now, "rose_at": now, "test": True}
    return alert.model_copy(update={**own, "summary": f"Test, with made-up figures. {alert.summary}"})


def loss_alerts(store: Store, firing: Iterable[Alert], last_look: int) -> Iterator[Alert]:
    """From the counts that every process writes. They date from `last_look`, in seconds, so no absence hides one."""
    since = last_look - _LASTS
    recent = store.query(_RECENT, {"names": list(_COUNTERS), "since": since})
    firsts = {(row["project"], row["name"]): row["first"] for row in recent}
    for alert in firing:
        if alert.loss and alert.started_at:
            key = (alert.project, alert.loss.counter)
            if key in firsts or alert.started_at.timestamp() >= since:
                firsts[key] = int(alert.loss.since.timestamp())
    for (project, counter), first in firsts.items():
        count = store.query(_COUNT, {"project": project, "names": [counter], "since": first})[0]["lost"]
        loss = Loss(counter=counter, count=count, since=datetime.fromtimestamp(first, UTC))
        severity, what, remedy = _COUNTERS[counter]
        summary = f"Data was lost. {what}: {count:,} since {loss.since:%Y-%m-%d %H:%M} UTC. {remedy}"
        yield Alert(project=project, rate="data_loss", severity=severity, summary=summary, loss=loss)
