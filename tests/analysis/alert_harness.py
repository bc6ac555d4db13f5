"""An alerter on a real store, with its clock in the test's hands; and runs to show it."""

import itertools
import threading
import time
from datetime import UTC, datetime, timedelta

from dueprocess_analysis.alerts.alerter import Alerter
from dueprocess_analysis.alerts.requests import list_alerts
from dueprocess_analysis.alerts.routes import Route
from dueprocess_schemas.log import Finding, Run
from tests.support.stored import write_runs
from tests.support.waiting import until

NUMBERS = itertools.count()
START = datetime.now(UTC) - timedelta(minutes=2)


def good(count=1, **fields):
    defaults = {"agent": "support", "final": True, "success": True, "verdict": "clean", "policy_version": "a"}
    ends = {f"run/{n}": START + timedelta(milliseconds=n) for n in itertools.islice(NUMBERS, count)}
    return [Run(id=name, started_at=end, ended_at=end, **defaults | fields) for name, end in ends.items()]


def changed(runs, **fields):
    runs = [run.model_copy(update=fields) for run in runs]
    return [
        run.model_copy(update={"corrupt_success": bool(run.success) and run.verdict == "violation"}) for run in runs
    ]


def violating(runs, check="refunds/limit", severity="major", **fields):
    finding = Finding(id=check, check=check, kind="forbidden_action", severity=severity, events=[1, 4], reason="No.")
    return changed(runs, verdict="violation", findings=[finding], **fields)


def bad(count=1, **fields):
    return violating(good(count), **fields)


def mixed(count, every, **fields):
    """Runs of which one in `every` is bad."""
    check = {"check": fields.pop("check")} if "check" in fields else {}
    return [run for _ in range(count // every) for run in (*good(every - 1, **fields), *bad(**check, **fields))]


class Harness:
    def __init__(self, store, listener):
        self.store, self.listener = store, listener
        self.routes = [Route("hook", "webhook", listener.url)]
        self.ceilings, self.backlog, self.lag, self.ahead = [], lambda: 0, 0, 0
        self.restart()

    def restart(self):
        self.finish_sending()
        self.alerter = Alerter(
            self.store,
            self.routes,
            "http://console.test",
            ceilings=lambda agent: self.ceilings,
            backlog_age=lambda: self.backlog(),
            judging_lag=lambda: self.lag,
            clock=lambda: time.time_ns() // 1000 + self.ahead * 1_000_000,
        )

    def finish_sending(self):
        for thread in threading.enumerate():
            if thread.name == "alert-delivery":
                thread.join()

    def see(self, runs, cause="spans", project="default"):
        write_runs(self.store, project, runs, cause)
        self.settle()

    def settle(self):
        """Read what is new, and wait until it is counted."""
        self.wait(0)
        self.wait(13)

    def wait(self, seconds):
        self.finish_sending()
        self.ahead += seconds
        while self.alerter.step() == 0:
            pass

    def alerts(self, rate=None, project="default"):
        return [alert for alert in list_alerts(self.store, project) if rate in (None, alert.rate)]

    def states(self):
        return sorted((alert.rate, alert.state) for alert in self.alerts())

    def pages(self, count):
        """All that is delivered, once nothing more is owed; there must be `count`."""
        owed = """SELECT 1 FROM alerter_state FINAL WHERE kind = 'outbox' AND value != ''
            AND (match(value, 'owed|outdated') OR key IN (SELECT id FROM alerts WHERE state = 'resolved'))"""
        until(lambda: self.wait(2) or not self.store.query(owed), "the outbox to empty", every=0.02)
        assert len(self.listener.bodies) == count, self.listener.bodies
        return [(body["rate"], body["state"]) for body in self.listener.bodies]
