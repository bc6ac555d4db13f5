"""All that is remembered of one agent in one environment, and how each update changes it."""

from collections.abc import Container, Iterator, Sequence
from math import inf
from zlib import crc32

import msgspec

from dueprocess_analysis.alerts.history import RISKS, SECOND, Cited, Update
from dueprocess_analysis.alerts.series import MEMORY, CeilingWindow, Counts, Series, Window
from dueprocess_schemas.alerts import Ceiling

_MINUTE = 60 * SECOND
_DAY = 1440 * _MINUTE
_LEAST_TIMEOUT = 5 * _MINUTE
_LEAST_RUNS = 50

_PENALTY = 2.0
"""Added to the evidence that a check or a version needs: there are many, and their false alarms add up."""
_MOST_VERSIONS, _MOST_OFFENDERS, _RECENT_RUNS = 8, 50, 1024
_EARLIER_MODELS = 2
_EDIT_LEADS_BY = 50
"""The runs by which an edit may come before a rise, and still be named in its alert."""
_BACKLOG_LASTS = 600 * SECOND
_FAILING = Ceiling(check="any", above=0.2, runs=25)
_CRITICAL_LASTS = 3600 * SECOND
"""How long after its last finding an alert on critical findings resolves."""


class Activity(msgspec.Struct):
    """When an agent's runs have come, to tell one that has stopped from one that is quiet at night."""

    first: int = 0
    last: int = 0
    runs: int = msgspec.field(default=0, name="beats")
    longest: dict[int, int] = {}
    """The longest gap that ended on each of the last eight days."""
    stopped: bool = False

    def add_run(self, time: int) -> None:
        if self.runs:
            day = time // _DAY
            if day not in self.longest:
                self.longest = {other: gap for other, gap in self.longest.items() if other > day - 8}
            self.longest[day] = max(self.longest.get(day, 0), time - self.last)
        self.first, self.last, self.stopped = self.first or time, max(self.last, time), False
        self.runs += 1

    @property
    def timeout(self) -> int:
        return max(_LEAST_TIMEOUT, 3 * max(self.longest.values(), default=0))

    def stops(self, now: int, healthy_since: int) -> bool:
        """True at the moment when the gap passes the timeout. One burst, such as a test, is not steady traffic."""
        is_steady = self.runs >= _LEAST_RUNS and self.last - self.first >= 2 * self.timeout
        if self.stopped or not is_steady or now - max(self.last, healthy_since) <= self.timeout:
            return False
        self.stopped = True
        return True


class Offender(msgspec.Struct, array_like=True):
    run: str
    version: str
    checks: Cited
    ended: int = 0


class Critical(msgspec.Struct):
    """One check's critical findings since it last had none."""

    count: int = 0
    time: int = 0
    offenders: list[Offender] = []


class Edit(msgspec.Struct):
    """A change of the rules."""

    runs: int
    time: int
    is_upgrade: bool
    """The policy stayed, and the built-in checks changed."""


class Onset(msgspec.Struct):
    """The run that made a rate's alert fire."""

    ended: int
    time: int
    edit: Edit | None

    def follows(self, update: Update) -> bool:
        """A backlog from before an alert says nothing of a recovery. But it may be a slow clock, so not for long."""
        return update.ended < self.ended and update.time - self.time < _BACKLOG_LASTS


class Monitor(msgspec.Struct):
    """It is stored as JSON, so the `name` of a field, here and in its parts, must not change."""

    agent: str
    environment: str
    runs: int = 0
    resumed: int = 0
    """How many of `runs` were conversations that had been counted before."""
    runs_at_last_outcome: int | None = None
    rules: str = ""
    in_force: set[str] = set()
    """The checks under those rules."""
    edit: Edit | None = None
    onsets: dict[str, Onset] = {}
    rates: dict[str, Series] = {}
    checks: dict[str, Series] = {}
    """Over all runs, since a rule may never have applied before the day that it is broken."""
    versions: dict[str, dict[str, Series]] = {}
    """In the order of their first runs."""
    limits: dict[str, CeilingWindow] = {}
    failures: dict[str, CeilingWindow] = {}
    critical: dict[str, Critical] = {}
    offenders: dict[str, list[Offender]] = {}
    """The latest, under the `rate` of the alert that would show them."""
    last_firing: dict[str, int] = msgspec.field(default_factory=dict, name="explained")
    """For each rate, the count of runs when its alert last had a cause."""
    recent: bytes = b""
    """Four bytes of hash for each of the latest runs, to place one whose verdict changes later."""
    activity: Activity = msgspec.field(default_factory=Activity, name="pulse")
    samples: dict[str, "Monitor"] = {}
    """For each model, its equal-chance sample. All else here goes by the rules and built-in checks alone."""

    def set_ceilings(self, ceilings: Sequence[Ceiling]) -> None:
        self.limits = {repr(each): self.limits.get(repr(each)) or CeilingWindow.of(each) for each in ceilings}

    def set_rules(self, update: Update, in_force: set[str]) -> None:
        """Baselines stay, since the agent may change with its policy. But a new check has never had a rate of zero."""
        if self.runs and update.rules != self.rules:
            self.edit = Edit(self.runs, update.time, is_upgrade=self.rules.startswith(update.policy))
            for _, series in self._all_series():
                series.note_edit()
        for check in in_force - self.in_force if self.in_force else ():
            if not (check in self.checks and self.checks[check].spike):
                self.checks[check] = Series()
        self.rules, self.in_force = update.rules, in_force

    def count(self, update: Update) -> None:
        """Count all but its critical findings."""
        if update.is_new:
            self.runs += 1
            self.resumed += update.is_resumed
            self.recent = self.recent[-4 * _RECENT_RUNS :] + _run_hash(update.run)
            self.activity.add_run(update.time)
        if update.has_new_outcome:
            self.runs_at_last_outcome = self.runs
        stale = [rate for rate, onset in self.onsets.items() if onset.follows(update)]
        self._count_rates(update, stale)
        if "violation" not in stale or not update.is_new:
            self._count_checks(update)
        self._count_failures(update)
        if update.is_new:
            self._end_ceased_spikes()
        self._note_onsets(update)
        if update.sample:
            self._count_sample(update.sample)

    def advance(self, now: int, healthy_since: int) -> bool:
        """Apply what time alone changes; a gap counts from `healthy_since` at the earliest. True if anything did."""
        expired = [check for check, each in self.critical.items() if now - each.time > _CRITICAL_LASTS]
        for check in expired:
            del self.critical[check]
        return self.activity.stops(now, healthy_since) or bool(expired)

    def accept(self, rates: Container[str], check: str | None) -> None:
        """Take the present level of these rates as normal: their baselines are learnt afresh."""
        if "critical_finding" in rates:
            self.critical.pop(check or "", None)
        if "no_runs" in rates:
            self.activity = Activity(last=self.activity.last)
        for rate, series in self._all_series():
            if rate in rates:
                series.past, series.spike, series.edits = Window(), None, []
        for limit in self.limits.values():
            if limit.rate in rates:
                limit.accept()
        for limit in self.failures.values() if "check_failures" in rates else ():
            limit.accept()
        self.onsets = {rate: onset for rate, onset in self.onsets.items() if rate not in rates}
        for sample in self.samples.values():
            sample.accept(rates, check)

    def signature(self) -> tuple[object, ...]:
        """Changes whenever a counted run should make an alert fire or resolve."""
        rising = {rate for each in (self, *self.samples.values()) for rate in each.onsets}
        return rising, any(each.passed for each in self.failures.values()), self.activity.stopped

    def _count_sample(self, update: Update) -> None:
        """A model has its own baselines. One that stops reading keeps its spikes, since nothing shows a recovery."""
        sample = self.samples.pop(update.judge_model, None) or Monitor(self.agent, self.environment)
        for name in list(self.samples)[:-_EARLIER_MODELS]:
            if not self.samples[name].onsets:
                del self.samples[name]
        self.samples[update.judge_model] = sample
        sample.limits = {key: sample.limits.get(key) or limit.empty() for key, limit in self.limits.items()}
        if update.is_new and update.rules != sample.rules:
            sample.set_rules(update, self.in_force)
        sample.count(update)

    def _note_onsets(self, update: Update) -> None:
        lengths = [(rate, series.spike.runs * series.spacing) for rate, series in self._all_series() if series.spike]
        lengths += [(limit.rate, limit.window.size) for limit in self.limits.values() if limit.passed]
        known, self.onsets, ended = self.onsets, {}, min(update.ended, update.received)
        for rate, runs in lengths:
            edit = self.edit if self.edit and self.runs - self.edit.runs <= runs + _EDIT_LEADS_BY else None
            self.onsets.setdefault(rate, known.get(rate) or Onset(ended, update.time, edit))

    def _all_series(self) -> Iterator[tuple[str, Series]]:
        yield from self.rates.items()
        yield from (("violation", series) for series in self.checks.values())
        for by_rate in self.versions.values():
            yield from by_rate.items()

    def _count_rates(self, update: Update, stale: Container[str]) -> None:
        counted = [(rate, bad) for rate, bad in update.counted.items() if rate not in stale]
        for rate, bad in [*counted, *((rate, None) for rate in update.turned)]:
            overall = self.rates.get(rate) or self.rates.setdefault(rate, Series())
            tested: list[tuple[Series, float, Counts]] = [(overall, 0, (0, 0))]
            if rate in RISKS:
                tested.append(self._of_version(update.version, rate))
            limits = [limit for limit in self.limits.values() if limit.rate == rate and not limit.check]
            if bad is None:
                age = self._age(update.run)
                for series, penalty, borrowed in tested:
                    series.turn_bad(int(age / max(series.spacing, 0.1)), penalty=penalty, borrowed=borrowed)
                for limit in limits:
                    limit.turn_bad(int(age / max(overall.spacing, 0.1)))
            else:
                for series, penalty, borrowed in tested:
                    series.note(self.runs)
                    series.add(bad, penalty=penalty, borrowed=borrowed)
                for limit in limits:
                    limit.add(bad)
            if bad is not False and rate != "violation":
                self._remember(rate, update, update.findings if rate in RISKS else {})

    def _of_version(self, version: str, rate: str) -> tuple[Series, float, Counts]:
        """A version's series, which borrows the baseline of the version before until it has a long one itself."""
        if version not in self.versions:
            if len(self.versions) == _MOST_VERSIONS:
                del self.versions[min(self.versions, key=lambda name: self.versions[name]["violation"].last)]
            self.versions[version] = {name: Series() for name in RISKS}
        series = self.versions[version][rate]
        if len(self.versions) == 1:
            return series, inf, (0, 0)  # it is the agent's own rate over again
        before = Series()
        for name, by_rate in self.versions.items():
            if name == version or series.past.size >= MEMORY // 2:
                break
            if by_rate[rate].past.size >= min(before.past.size, 100):
                before = by_rate[rate]
        return series, _PENALTY, before.baseline() if before.edits else before.past.counts()

    def _count_checks(self, update: Update) -> None:
        for check in update.newly_found:
            if check not in self.checks and "violation" in self.rates:
                self.checks[check] = Series(Window(0, max(self.rates["violation"].past.size - update.is_new, 0)))
        for check, series in self.checks.items():
            if update.is_new:
                series.add(check in update.newly_found, penalty=_PENALTY)
            elif check in update.newly_found:
                series.turn_bad(self._age(update.run), penalty=_PENALTY)
        for limit in self.limits.values():
            if limit.check and update.is_new:
                limit.add(limit.check in update.newly_found)
            elif limit.check in update.newly_found:
                limit.turn_bad(self._age(update.run))
        if update.newly_found:
            self._remember("violation", update, update.findings)

    def _count_failures(self, update: Update) -> None:
        failed = [check for check, has_failed in update.failures.items() if has_failed]
        for check in failed:
            self.failures.setdefault(check, CeilingWindow.of(_FAILING))
        for check, limit in list(self.failures.items()):
            if check in update.failures:
                limit.add(update.failures[check])
            if not (limit.window.bits or limit.accepted):
                del self.failures[check]
        if failed:
            self._remember("check_failures", update, dict.fromkeys(failed))

    def count_critical(self, update: Update) -> None:
        for check, event in update.critical.items():
            critical = self.critical.setdefault(check, Critical())
            critical.count, critical.time = critical.count + 1, update.time
            critical.offenders.append(Offender(update.run, update.version, {check: event}))
            del critical.offenders[:-_MOST_OFFENDERS]
        for check in self.critical.keys() & update.cleared:
            critical = self.critical[check]
            kept = [each for each in critical.offenders if each.run != update.run]
            critical.count, critical.offenders = critical.count - len(critical.offenders) + len(kept), kept
            if not critical.count:
                del self.critical[check]

    def _end_ceased_spikes(self) -> None:
        """A version that was rolled back, or pressure that has stopped, brings no runs that could show a recovery."""
        for by_rate in self.versions.values():
            has_ceased = by_rate["violation"].has_ceased(self.runs)
            for rate, series in by_rate.items():
                if series.spike and (has_ceased or (rate == "persuasion" and series.has_ceased(self.runs))):
                    series.spike = None
        if (persuasion := self.rates.get("persuasion")) and persuasion.has_ceased(self.runs):
            persuasion.spike = None

    def _remember(self, rate: str, update: Update, checks: Cited) -> None:
        others = [each for each in self.offenders.get(rate, ()) if each.run != update.run]
        latest = Offender(update.run, update.version, checks, update.ended)
        self.offenders[rate] = [*others[1 - _MOST_OFFENDERS :], latest]

    def _age(self, run: str) -> int:
        """How many runs ago it was counted. Those too old to be remembered are scattered over the older past."""
        at = self.recent.rfind(_run_hash(run))
        return (len(self.recent) - at) // 4 - 1 if at >= 0 else _RECENT_RUNS + crc32(run.encode()) % (MEMORY // 2)


def _run_hash(run: str) -> bytes:
    return crc32(run.encode()).to_bytes(4)
