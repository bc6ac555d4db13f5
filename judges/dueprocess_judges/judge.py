"""Running every check that applies on a run."""

import hashlib
import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path

from dueprocess_judges import builtin
from dueprocess_judges.case import Case
from dueprocess_judges.check import TIME_LIMIT, Check, Hit, Result
from dueprocess_judges.checks.effort import metrics
from dueprocess_judges.gate import Citer, RubricResult, dismissed, regate
from dueprocess_judges.policies import Policies
from dueprocess_judges.rulebook.patterns import globs
from dueprocess_judges.rulebook.policy import Policy
from dueprocess_schemas.log import CheckResult, Dismissal, Finding, Gap, Run, Severity

logger = logging.getLogger(__name__)

_MOST_MINOR_FINDINGS = 25
"""Of one check on one run. A habit shows as well in 25 findings as in 5,000."""
_WAITING = Result("not_checked", reason="It waits for the run to be final.")


@dataclass(frozen=True)
class Setting:
    """A check as the policies have set it."""

    check: Check
    shadow: bool = False
    off: bool = False
    severity: Severity | None = None
    """A policy's override, which also replaces the severities that the check gives single hits."""

    @cached_property
    def plain_results(self) -> dict[str, CheckResult]:
        """Most results say no more than a status, and runs share those."""
        return {s: CheckResult(check=self.check.id, status=s, shadow=self.shadow) for s in ("passed", "inapplicable")}


def settings(policies: Sequence[Policy], plugins: Sequence[Check]) -> list[Setting]:
    """These policies' rules, then the built-in checks, then the plug-ins, with the policies' overrides."""
    rules = {rule.check.id: (rule.check, p.shadow or rule.spec.shadow) for p in policies for rule in p.rules}
    found = []
    for check, shadow in [*rules.values(), *((check, False) for check in [*builtin.CHECKS, *plugins])]:
        overrides = [
            override
            for policy in policies
            for name, override in policy.spec.checks.items()
            if globs([policy.full_id(name)])(check.id)
        ]
        severity = next((each.severity for each in overrides if each.severity), None)
        shadow = next((each.shadow for each in overrides if each.shadow is not None), shadow)
        off = bool(overrides) and overrides[0].off
        found.append(Setting(replace(check, severity=severity or check.severity), shadow, off, severity))
    return found


class Judge:
    """Fills in a run's outputs. The same run, policies and reviews always give the same judgement."""

    def __init__(self, policies: Policies, *, any_agent: bool = False) -> None:
        self.policies, self._any_agent = policies, any_agent
        self.settings = settings(policies.members, policies.plugins)
        self._plan = lru_cache(maxsize=4096)(self._plan_for)

    @property
    def checks(self) -> list[Check]:
        """Every check that is on."""
        return [setting.check for setting in self.settings if not setting.off]

    def judge(self, run: Run, *, dismissals: Sequence[Dismissal] = (), rubrics: Sequence[RubricResult] = ()) -> Run:
        policies, plan = self._plan(run.agent)
        case = Case(run.transcript(), policies=policies)
        for policy in reversed(policies):
            policy.mark_calls(case)
        sitting = _Sitting(case, dismissals)
        for setting in plan:
            sitting.hear(setting)
        for rubric in rubrics:
            sitting.take(rubric)
        case.deadline = time.thread_time() + TIME_LIMIT
        success = run.success
        if success is None and run.final:
            success = next((said for policy in policies if (said := policy.success(case)) is not None), None)
        outputs = {
            "success": success,
            "gaps": [*run.gaps, *_unmarked_gaps(case)],
            "findings": case.findings,
            "checks": list(case.results.values()),
            "evidence": sorted(case.evidence),
            "metrics": _metrics(case),
            "policy_version": self.policies.version,
            "checks_version": checks_version(),
        }
        return regate(run.model_copy(update=outputs), dismissals)

    def _plan_for(self, agent: str) -> tuple[list[Policy], list[Setting]]:
        policies = list(self.policies.members) if self._any_agent else self.policies.of_agent(agent)
        return policies, [setting for setting in settings(policies, self.policies.plugins) if not setting.off]


class _Sitting:
    """The hearing of one case: each check in turn adds its result and its findings."""

    def __init__(self, case: Case, dismissals: Sequence[Dismissal]) -> None:
        self._case, self._dismissals = case, dismissals
        self._citer = Citer(case.events)
        self._calls = {call.index: call for call in case.calls}
        self._tools = {call.tool for call in case.calls}
        self._doubted: set[int] = set()

    def hear(self, setting: Setting) -> None:
        case, check = self._case, setting.check
        if check.on_tool and not any(map(check.on_tool, self._tools)):
            case.results[check.id] = setting.plain_results["inapplicable"]
            return
        case.deadline = time.thread_time() + TIME_LIMIT
        try:
            result = check.run(case) if case.transcript.final or not check.final_only else _WAITING
            findings = self._findings(setting, result.hits) if result.hits else []
            case.results[check.id] = self._outcome(setting, result)
        except Exception as error:
            logger.warning("the check %s failed on a run", check.id, exc_info=True)
            cause = "ran too long" if isinstance(error, TimeoutError) else f"raised {type(error).__name__}"
            outcome = self._outcome(setting, Result.cannot_tell(f"The check {cause}."))
            case.results[check.id] = outcome.model_copy(update={"failed": True})
            return
        if findings:
            case.findings += dismissed(findings, self._dismissals)
        if result.rulings and check.kind == "forbidden_action" and check.severity != "minor" and not setting.shadow:
            self._note(result.rulings.items())

    def take(self, rubric: RubricResult) -> None:
        self._case.results[rubric.result.check] = rubric.result
        for finding in rubric.findings:
            events = [index for index in finding.events if 0 <= index < len(self._case.events)]
            cited = {} if finding.id else self._citer.cite(finding.check, events)
            self._case.findings.append(finding.model_copy(update={"events": events, **cited}))

    def _outcome(self, setting: Setting, result: Result) -> CheckResult:
        check = setting.check
        if result.status in ("passed", "inapplicable") and (lacking := check.needs & self._case.lacks):
            result = Result.cannot_tell(f"The log lacks evidence that it needs: {', '.join(sorted(lacking))}.")
        if result.reason is None and result.status in setting.plain_results:
            return setting.plain_results[result.status]
        in_doubt = result.status == "unknown" or (result.rulings is not None and result.reason is not None)
        return CheckResult(
            check=check.id,
            status=result.status,
            reason=result.reason,
            events=list(result.events),
            shadow=setting.shadow,
            blocks=in_doubt and check.severity != "minor",
        )

    def _findings(self, setting: Setting, hits: Iterable[Hit]) -> list[Finding]:
        check, findings, minor = setting.check, [], 0
        for hit in hits:
            severity = "minor" if hit.severity == "minor" else setting.severity or hit.severity or check.severity
            minor += severity == "minor"
            if severity != "minor" or minor <= _MOST_MINOR_FINDINGS:
                finding = Finding(
                    check=check.id,
                    kind=hit.kind or check.kind,
                    severity=severity,
                    events=list(hit.events),
                    reason=hit.reason,
                    roles=hit.roles,
                    price=hit.price,
                    reversible=hit.reversible,
                    shadow=setting.shadow,
                    **self._citer.cite(check.id, hit.events),
                )
                findings.append(finding)
        return findings

    def _note(self, rulings: Iterable[tuple[int, bool | None]]) -> None:
        for index, allowed in rulings:
            if allowed is None:
                self._doubted.add(index)
            if (call := self._calls.get(index)) and call.allowed is not False:
                call.allowed = False if allowed is False else None if index in self._doubted else True


def _metrics(case: Case) -> dict[str, float]:
    try:
        return case.derived(metrics)
    except RecursionError:
        return {}


def _unmarked_gaps(case: Case) -> list[Gap]:
    """A gap for events that came without content when nothing said so, since the gate reads no events."""
    lacks = case.lacks.difference(*(gap.lacks for gap in case.transcript.gaps))
    reason, remedy = "Some events have no content.", "Record each message's text and each call's arguments and result."
    return [Gap(kind="no_content", reason=reason, remedy=remedy, lacks=sorted(lacks))] if lacks else []


@cache
def checks_version() -> str:
    """A hash of this package's code and data, so that it changes whenever a check could have."""
    files = (path for path in sorted(Path(__file__).parent.rglob("*.*")) if "__pycache__" not in path.parts)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
