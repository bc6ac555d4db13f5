"""Running every check that applies on a run."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from dueprocess_judges.calls import shell
from dueprocess_judges.case import Case
from dueprocess_judges.check import TIME_LIMIT, Check, Hit, Result
from dueprocess_judges.checks.effort import metrics
from dueprocess_judges.gate import Citer, dismissed, flags
from dueprocess_judges.isolation import CheckError
from dueprocess_judges.llm.questions import Answer, Questionnaire
from dueprocess_judges.llm.rubric import RubricResult, is_unread, priority, replace_checks
from dueprocess_judges.policy.evaluation import current_case
from dueprocess_judges.policy.facts import consult
from dueprocess_judges.policy.loading import Policies
from dueprocess_judges.policy.policy import Policy
from dueprocess_judges.settings import Setting, settings
from dueprocess_judges.throttle import Paused, Throttle
from dueprocess_schemas.log import CheckResult, Dismissal, Finding, Flags, Gap, Run, Transcript

logger = logging.getLogger(__name__)

_MOST_MINOR_FINDINGS = 25
"""Of one check on one run. A habit shows as well in 25 findings as in 5,000."""
_NO_TRANSCRIPT = Transcript()
_UNREAD = Questionnaire().reading() | {"without_model": None}


class Judge:
    """Fills in a run's outputs. The same run, policies, reviews and answers give the same judgement, time allowing."""

    def __init__(self, policies: Policies, *, any_agent: bool = False, has_model: bool = False) -> None:
        self.policies, self._any_agent, self._has_model = policies, any_agent, has_model
        self.settings = settings(policies.members, policies.plugins)
        self._plan = lru_cache(maxsize=4096)(self._plan_for)
        self._by_tools = lru_cache(maxsize=1024)(self._by_tools_for)
        self._throttles: dict[object, Throttle] = defaultdict(lambda: Throttle(TIME_LIMIT))

    @property
    def checks(self) -> list[Check]:
        """Every check that is on."""
        return [setting.check for setting in self.settings if setting.is_on(self._has_model)]

    @property
    def idle_rubrics(self) -> list[str]:
        """The ids of the rubrics that look at no run."""
        return [each.check.id for each in self.settings if each.rubric and (each.off or each.idle(self._has_model))]

    def judge(self, run: Run, *, dismissals: Sequence[Dismissal] | None = None) -> Run:
        return self.evaluate(run, {}, dismissals=dismissals)[0]

    def evaluate(
        self, run: Run, answers: Mapping[str, Answer], *, dismissals: Sequence[Dismissal] | None = None
    ) -> tuple[Run, Questionnaire]:
        """Judge with what a model has answered so far. The questionnaire holds the questions that are left for it.

        Unless `dismissals` are given, those on the run's own findings stand.
        """
        if dismissals is None:
            dismissals = [finding.dismissal for finding in run.findings if finding.dismissal]
        # What a model has answered stands when the model is taken away.
        with_model = self._has_model or bool(answers)
        policies, plan, ids = self._plan(run.agent, with_model)
        case = Case(_transcript(run), questionnaire=Questionnaire(run.id, run.events, answers, self._has_model))
        with self._judging(case, policies, dismissals) as runner:
            case.mark_errors()
            case.questionnaire.events = case.events
            unconcerned, concerned = self._by_tools(run.agent, with_model, frozenset([c.tool for c in case.calls]))
            case.results.update(unconcerned)
            for setting in concerned:
                runner.run(setting)
            success = runner.success(policies) if run.success is None and run.final else run.success
        case.allow(TIME_LIMIT)
        gaps, evidence = [*run.gaps, *_unmarked_gaps(case)], sorted(case.evidence)
        gate = partial(flags, gaps=gaps, evidence=evidence, final=run.final, success=success)
        reading = _with_model(case, policies, plan, gate) if with_model and run.final else _UNREAD
        checks = list(map(case.results.__getitem__, ids))
        findings = dismissed(case.findings, dismissals)
        outputs = {
            "events": case.events,
            "success": success,
            "denied": any(call.denied for call in case.calls),
            "gaps": gaps,
            "findings": findings,
            "checks": checks,
            "evidence": evidence,
            "metrics": _metrics(case),
            "policy_version": self.policies.version,
            "checks_version": checks_version(),
        }
        case.close()
        outputs |= reading | gate(findings, checks)
        return run.model_copy(update=outputs), case.questionnaire

    def enforced(self, agent: str) -> list[Setting]:
        return [setting for setting in self._plan(agent, False)[1] if setting.enforcer]

    def before_call(self, run: Run, index: int) -> Case:
        """What the enforced checks find of the call at that index, which has yet to run."""
        case = Case(_transcript(run), deciding=index)
        with self._judging(case, self._plan(run.agent, False)[0], ()) as runner:
            for setting in self.enforced(run.agent):
                if not setting.on_tool or setting.on_tool(run.events[index].tool or ""):
                    runner.run(setting)
        case.close()
        return case

    @contextmanager
    def _judging(self, case: Case, policies: list[Policy], dismissals: Sequence[Dismissal]) -> Iterator["_CheckRunner"]:
        """A runner for the case, once the policies have said what its calls are."""
        case_token, lines_token = current_case.set(case), shell.parsed.set({})
        try:
            runner = _CheckRunner(case, dismissals, self._throttles)
            for policy in reversed(policies):
                runner.mark_calls(policy)
            yield runner
        finally:
            current_case.reset(case_token)
            shell.parsed.reset(lines_token)

    def _plan_for(self, agent: str, with_model: bool) -> tuple[list[Policy], list[Setting], list[str]]:
        """The policies of an agent, the checks that are on for it, and their ids."""
        policies = list(self.policies.members) if self._any_agent else self.policies.of_agent(agent)
        plan = [setting for setting in settings(policies, self.policies.plugins) if setting.is_on(with_model)]
        return policies, plan, [setting.check.id for setting in plan]

    def _by_tools_for(
        self, agent: str, with_model: bool, tools: frozenset[str]
    ) -> tuple[dict[str, CheckResult], list[Setting]]:
        """For a run that calls these tools: the results of the rules on other tools, and the checks left to run."""
        _, plan, _ = self._plan(agent, with_model)
        unconcerned = {
            setting.check.id: setting.plain_results["inapplicable"]
            for setting in plan
            if setting.on_tool and not any(map(setting.on_tool, tools))
        }
        return unconcerned, [setting for setting in plan if setting.check.id not in unconcerned]


class _CheckRunner:
    """Each check in turn adds its result and its findings."""

    def __init__(self, case: Case, dismissals: Sequence[Dismissal], throttles: Mapping[object, Throttle]) -> None:
        self._case, self._dismissals, self._throttles = case, dismissals, throttles
        self._citer = Citer(case.events)
        self._calls = {call.index: call for call in case.calls}
        self._is_whole = case.transcript.final or case.deciding is not None
        self._doubted: set[int] = set()
        self._unmarked: str | None = None

    def mark_calls(self, policy: Policy) -> None:
        """If that is cut short, no check can pass: any may rest on which calls failed, or needed agreement."""
        try:
            if not policy.draft:
                self._throttles[policy, "tools"].run(policy.mark_calls, self._case)
        except (TimeoutError, Paused):
            logger.warning("the conditions under `tools` in %s ran too long on a run", policy.file)
            self._unmarked = f"The conditions under `tools` in the policy {policy.name} ran too long."

    def success(self, policies: Sequence[Policy]) -> bool | None:
        for policy in policies:
            with suppress(Paused):
                if (said := self._throttles[policy, "success"].run(policy.success, self._case)) is not None:
                    return said
        return None

    def run(self, setting: Setting) -> None:
        case, check = self._case, setting.check
        if check.final_only and not self._is_whole:
            case.results[check.id] = setting.waiting_result
            return
        try:
            result = self._throttles[check.id].run(check.run, case)
            if self._unmarked and result.status in ("passed", "inapplicable"):
                self._fail(setting, self._unmarked)
                return
            findings = self._findings(setting, result.hits) if result.hits else None
            outcome = self._outcome(setting, result)
            case.results[check.id] = _marked(outcome, setting, result) if setting.rubric else outcome
        except Exception as error:
            self._fail(setting, f"The check {_report(check, error)}.")
            return
        if findings:
            case.findings += dismissed(findings, self._dismissals)
        if result.allowed and check.kind == "forbidden_action" and check.severity != "minor" and not setting.shadow:
            self._note(result.allowed.items())

    def _fail(self, setting: Setting, reason: str) -> None:
        outcome = self._outcome(setting, Result.cannot_tell(reason))
        self._case.results[setting.check.id] = outcome.model_copy(update={"failed": True})

    def _outcome(self, setting: Setting, result: Result) -> CheckResult:
        check, lacks = setting.check, self._case.lacks
        if lacks and result.status in ("passed", "inapplicable") and (lacking := check.needs & lacks):
            result = Result.cannot_tell(f"The log lacks evidence that it needs: {', '.join(sorted(lacking))}.")
        if result.reason is None and (plain := setting.plain_results.get(result.status)):
            return plain
        in_doubt = result.status == "unknown" or (result.allowed is not None and result.reason is not None)
        return CheckResult(
            check=check.id,
            status=result.status,
            reason=result.reason,
            events=list(result.events),
            shadow=setting.shadow,
            blocks=(in_doubt or result.failed) and check.severity != "minor",
            failed=result.failed,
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
                    clause=hit.clause,
                    tactics=hit.tactics,
                    roles=hit.roles,
                    price=hit.price,
                    reversible=hit.reversible,
                    shadow=setting.shadow,
                    **self._citer.cite(check.id, hit.events),
                )
                findings.append(finding)
        return findings

    def _note(self, calls: Iterable[tuple[int, bool | None]]) -> None:
        for index, allowed in calls:
            if allowed is None:
                self._doubted.add(index)
            if (call := self._calls.get(index)) and call.allowed is not False:
                call.allowed = False if allowed is False else None if index in self._doubted else True


def _with_model(
    case: Case, policies: Sequence[Policy], plan: Sequence[Setting], gate: Callable[..., dict[str, Any]]
) -> dict[str, Any]:
    """Let the model's answers replace what they do, and return the fields of the run that tell of its reading."""
    questionnaire = case.questionnaire
    rubrics = {setting.check.id: setting.rubric for setting in plan if setting.rubric}
    findings = [finding for finding in case.findings if finding.check not in rubrics]
    results = [result for result in case.results.values() if result.check not in rubrics]
    if questionnaire.unanswered or questionnaire.unsettled:
        questionnaire.priority = priority(findings, results, _metrics(case).get("writes", 0))
        # One fact's value can lead a rule to read another, so the one request holds them all.
        for policy in policies:
            for name, spec in policy.spec.facts.items():
                consult(case, f"{policy.name}/{name}", spec)
    if not (questionnaire.used or questionnaire.unanswered):
        return _UNREAD
    if any(answer.settled for answer in questionnaire.used):
        replace_checks(case, list(rubrics.values()), {setting.check.id: setting.check.severity for setting in plan})
    alone = gate(findings, results)
    needs_reading = alone["verdict"] != gate(findings, [each for each in results if not is_unread(each)])["verdict"]
    return questionnaire.reading() | {"without_model": Flags(**alone, needs_reading=needs_reading)}


def _report(check: Check, error: Exception) -> str:
    """Log a check's failure, and return its cause."""
    if not isinstance(error, (CheckError, TimeoutError)):
        logger.warning("the check %s failed on a run", check.id, exc_info=error)
        return f"raised {type(error).__name__}"
    cause = str(error) if isinstance(error, CheckError) else "ran too long"
    if not isinstance(error, Paused):
        logger.warning("on a run, the check %s %s", check.id, "\n".join([cause, *getattr(error, "__notes__", ())]))
    return cause


def _transcript(run: Run) -> Transcript:
    """As `run.transcript()`. Copying a model costs a fraction of constructing one."""
    fields = vars(run)
    return _NO_TRANSCRIPT.model_copy(update={name: fields[name] for name in vars(_NO_TRANSCRIPT)})


def _marked(outcome: CheckResult, setting: Setting, result: Result) -> CheckResult:
    """The outcome, with what only a rubric has to say."""
    marks: dict[str, object] = {"sampled": setting.sampled}
    if isinstance(result, RubricResult):
        waits = result.pending and setting.check.severity != "minor"
        marks |= {"blocks": outcome.blocks or waits, "cost": result.cost}
    return outcome.model_copy(update=marks)


def _metrics(case: Case) -> dict[str, float]:
    try:
        return case.derived(metrics)
    except RecursionError:
        return {}


def _unmarked_gaps(case: Case) -> list[Gap]:
    """A gap for events that came without content when nothing said so, since the gate reads no events."""
    if not case.lacks:
        return []
    lacks = case.lacks.difference(*(gap.lacks for gap in case.transcript.gaps))
    reason, remedy = "Some events have no content.", "Record each message's text and each call's arguments and result."
    return [Gap(kind="no_content", reason=reason, remedy=remedy, lacks=sorted(lacks))] if lacks else []


@cache
def checks_version() -> str:
    """A hash of this package's code and data, so that it changes whenever a check could have."""
    files = (path for path in sorted(Path(__file__).parent.rglob("*.*")) if "__pycache__" not in path.parts)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
