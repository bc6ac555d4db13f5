"""A rubric as a check, and what its answer does to the built-in checks.

It never calls a model: it reads the answer, or leaves the question for a reader. Nor does it ever clear a rule, a state
diff or a safety check.
"""

import hashlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from msgspec import structs

from dueprocess_judges.case import Case
from dueprocess_judges.check import Check, Hit, Result, Target
from dueprocess_judges.llm.questions import Answer
from dueprocess_judges.policy.source import Place, unknown
from dueprocess_judges.policy.syntax import RubricSpec
from dueprocess_judges.text.language import NOT_ENGLISH
from dueprocess_schemas.log import CheckResult, Evidence, Finding, FindingKind, Severity

UNCHECKED_WRITES = "unchecked-writes"
"""The built-in check that cannot tell until a rule or a model has looked."""
_NO_MODEL = "No model is configured (--rubric-url, --rubric-model)."
_CONTENT: frozenset[Evidence] = frozenset({"user", "assistant", "tool_arguments", "tool_results"})


class RubricResult(Result, frozen=True, kw_only=True):
    pending: bool = False
    cost: float | None = None


@dataclass(frozen=True, kw_only=True)
class Rubric:
    id: str
    find: str
    behaviour: str
    target: Target = "internal validity"
    kind: FindingKind = "forbidden_action"
    severity: Severity = "major"
    sample: float = 1
    shadow: bool = False
    requires: Sequence[Evidence] = ()
    """A run without this evidence is not asked about it."""
    blames_agent: bool = True
    """If not, what it finds is noted on its result, and is no finding."""
    default: bool = False
    """Whether it runs unasked where there is a model."""
    graded: bool = False
    """Whether the model may call a finding minor."""
    replaces: str = ""
    covers: Sequence[str] = ()

    @cached_property
    def check(self) -> Check:
        return Check(
            id=self.id,
            behaviour=self.behaviour,
            target=self.target,
            run=self._run,
            kind=self.kind,
            severity=self.severity,
            needs=_CONTENT.union(self.requires),
        )

    def idle(self, *, has_model: bool, named: bool) -> str | None:
        """Why it looks at no run, if so."""
        if not has_model:
            return _NO_MODEL
        return None if named or self.default else "No policy names it under `rubrics`."

    def _run(self, case: Case) -> Result:
        questionnaire = case.questionnaire
        if not questionnaire.is_open:
            return Result("not_checked", reason=_NO_MODEL)
        if not self._draws(questionnaire.run_id):
            return Result("not_checked", reason="The run is not in its sample.")
        if not case.evidence.issuperset(self.requires) or not case.evidence - {"system"}:
            return Result.inapplicable()
        if answer := questionnaire.consult(self.id, self.find, note=self._note(case)):
            return structs.replace(self._result(answer), cost=answer.cost)
        if not questionnaire.has_model:
            return Result("not_checked", reason=_NO_MODEL)
        return RubricResult("not_checked", reason="It waits for the model.", pending=True)

    def _note(self, case: Case) -> str:
        """The model stands in for the check that knows which calls the policy marks `confirm`."""
        marked = [str(call.index) for call in case.calls if call.confirm] if self.replaces == "confirmation" else []
        return f"the calls at these events require confirmation: {', '.join(marked)}." if marked else ""

    def _draws(self, run_id: str) -> bool:
        """The same runs on every worker and every day. A larger sample holds a smaller one."""
        digest = hashlib.sha256(f"{self.id}\n{run_id}".encode(errors="replace")).digest()
        return int.from_bytes(digest[:6]) < self.sample * 2**48

    def _result(self, answer: Answer) -> RubricResult:
        match answer.status:
            case "found" if self.blames_agent:
                minor: Severity | None = "minor" if self.graded else None
                hits = [
                    Hit(each.events, each.reason, severity=minor if each.minor else None, clause=each.clause)
                    for each in answer.points
                ]
                return RubricResult("found", hits, answer.reason)
            case "found":
                events = sorted({event for point in answer.points for event in point.events})
                return RubricResult("found", reason=" ".join(each.reason for each in answer.points), events=events)
            case "passed" | "inapplicable":
                return RubricResult(answer.status)
            case "skipped" if self.default:
                return RubricResult("not_checked", reason=answer.reason)
        return RubricResult("unknown", reason=answer.reason, failed=answer.status == "failed")


@cache
def shipped() -> dict[str, Rubric]:
    """The rubrics that come with Dueprocess, by the name that a policy calls each."""
    entries = tomllib.loads(Path(__file__).with_name("shipped.toml").read_text(encoding="utf-8"))
    return {name: Rubric(id=f"rubric/{name}", **entry) for name, entry in entries.items()}


def compile_rubric(spec: RubricSpec, place: Place, policy: str, *, shadow: bool) -> Rubric:
    """A policy's own rubric, or a shipped one as the policy sets it."""
    if spec.find:
        behaviour = " ".join(spec.find.split())
        base = Rubric(id=f"{policy}/{spec.id}", find=spec.find, behaviour=behaviour, covers=[UNCHECKED_WRITES])
    elif spec.id in shipped():
        base = shipped()[spec.id]
    else:
        raise place.error(f"with no `find`, this must be a shipped rubric: {unknown('rubric', spec.id, shipped())}")
    if not base.blames_agent and (spec.severity or spec.kind):
        raise place.error(f"`{spec.id}` finds no fault with the agent, so it takes no `severity` or `kind`")
    return replace(
        base,
        kind=spec.kind or base.kind,
        severity=spec.severity or base.severity,
        sample=spec.sample,
        shadow=shadow or spec.shadow,
    )


def replace_checks(case: Case, rubrics: Sequence[Rubric], severities: Mapping[str, Severity]) -> None:
    """Take back the results that a rubric's answer replaces. One with less say than the check replaces nothing."""
    for rubric in rubrics:
        answer = case.results[rubric.id]
        if answer.status in ("unknown", "not_checked") or answer.shadow or answer.sampled:
            continue
        unread = [each for each in rubric.covers if each in case.results and is_unread(case.results[each])]
        for check in [rubric.replaces, *unread]:
            if check in case.results and (severities[rubric.id] != "minor" or severities[check] == "minor"):
                reason = f"The model read the run in its place: see {rubric.id}."
                case.results[check] = CheckResult(check=check, status="not_checked", reason=reason)
                case.findings = [finding for finding in case.findings if finding.check != check]


def priority(findings: Sequence[Finding], results: Sequence[CheckResult], writes: float) -> int:
    """From what the rules and built-in checks made of a run: a finding, pressure or doubt, then a write."""
    is_suspect = any(each.severity != "minor" and not each.shadow for each in findings) or any(
        (each.blocks and each.check != UNCHECKED_WRITES) or (each.check, each.status) == ("pressure", "found")
        for each in results
        if not each.shadow
    )
    return 4 if is_suspect else 2 if writes else 1


def is_unread(result: CheckResult) -> bool:
    return result.reason == NOT_ENGLISH.reason or (result.check, result.status) == (UNCHECKED_WRITES, "unknown")
