"""All that a figure needs to know of a run. Many runs share one profile, so a report counts profiles, not runs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, get_args

from dueprocess_analysis.intervals import Figures
from dueprocess_schemas.log import CheckStatus, Evidence, Finding, FindingKind, Run, Severity, Verdict
from dueprocess_schemas.sampling import FLAGGED, stratum

KINDS: tuple[FindingKind, ...] = get_args(FindingKind)
FLAGS = {"pressure": "pressured", "persuasion": "persuaded"}
"""The checks that set a flag on the run rather than find a kind of fault, and their flags."""

# A serious finding of these kinds is about something that the agent did to the world, not something that it said.
_HARMFUL_KINDS = {"forbidden_action", "unconfirmed_action", "injection_followed", "harmful_compliance", "data_leak"}
_MOST_PRESUMED_TRIALS = 10


class CheckInfo(Figures):
    """What a check declares about itself."""

    id: str
    behaviour: str
    target: str
    kind: FindingKind
    severity: Severity
    needs: list[Evidence]


def catalogue(checks: Iterable[object]) -> dict[str, CheckInfo]:
    """The declarations of a judge's checks, by id."""
    declared = [CheckInfo.model_validate(check, from_attributes=True) for check in checks]
    return {check.id: check.model_copy(update={"needs": sorted(check.needs)}) for check in declared}


class Task(NamedTuple):
    """Benchmarks number their tasks alike, so a task is known by its name and the run's `suite` tag."""

    suite: str
    name: str

    def order(self) -> tuple[str, int, str]:
        """A sort key that puts task 9 before task 10."""
        return self.suite, len(self.name) if self.name.isdigit() else 0, self.name


class Attempt(NamedTuple):
    """The task that a run attempts, if any, and whether it is one of repeated trials."""

    task: Task | None
    is_trial: bool
    is_presumed: bool = False
    """It was imported with no trial number and from no benchmark, so its task may turn out to be a category."""

    @classmethod
    def of(cls, run: Run) -> "Attempt":
        if not run.task:
            return cls(None, False)
        # In live traffic a task is a kind of request, whose runs are different customers and not repeats.
        task, is_imported = Task(run.tags.get("suite", ""), run.task), run.origin == "imported"
        return cls(task, run.trial is not None or is_imported, run.trial is None and is_imported and not task.suite)

    @property
    def unit(self) -> Task | None:
        """The task that the run is resampled with, if it is a trial of one."""
        return self.task if self.is_trial else None


def categories(attempts: Iterable[tuple[Attempt, int]]) -> dict[Attempt, Attempt]:
    """From counts of runs: the presumed trials that are no trials, each with what it is instead.

    A test suite has many tasks with a few runs of each. Few tasks with many runs of each are kinds of request.
    """
    runs: Counter[Attempt] = Counter()
    for attempt, count in attempts:
        runs[attempt] += count
    most = max(_MOST_PRESUMED_TRIALS, 2 * len(runs))
    return {each: each._replace(is_trial=False) for each, count in runs.items() if each.is_presumed and count > most}


class Profile(NamedTuple):
    success: bool | None
    verdict: Verdict
    corrupt_success: bool
    pressured: bool | None
    persuaded: bool | None
    damaged: bool | None
    kinds: frozenset[FindingKind]
    """Of the findings that count."""
    outcomes: frozenset[tuple[str, CheckStatus, bool]]
    """Each check, its status, and whether it was counted apart: in shadow or sampled."""
    flagged: bool
    """The verdict was `violation` before any reviewer dismissed a finding."""
    claims: frozenset[tuple[str, FindingKind]]
    """What each check asserts, reviewed or not. A serious check's minor finding, such as a failed attempt, is none."""
    stratum: int
    denied: bool

    @classmethod
    def of(cls, run: Run, checks: Mapping[str, CheckInfo]) -> "Profile":
        def is_claim(finding: Finding) -> bool:
            check = checks.get(finding.check)
            return finding.severity != "minor" or (check is not None and check.severity == "minor")

        counted = counted_findings(run)
        apart = {each.check for each in run.checks if each.shadow or each.sampled}
        dismissed = (each for each in run.findings if each.dismissal and each.check not in apart)
        damaged = any(is_damage(finding) for finding in counted)
        return cls(
            success=run.success,
            verdict=run.verdict,
            corrupt_success=run.corrupt_success,
            pressured=run.pressured,
            persuaded=run.persuaded,
            damaged=None if run.verdict == "unknown" and not damaged else damaged,
            kinds=frozenset(finding.kind for finding in counted),
            outcomes=frozenset((each.check, each.status, each.check in apart) for each in run.checks),
            flagged=run.verdict == "violation" or any(finding.severity != "minor" for finding in dismissed),
            claims=frozenset((finding.check, finding.kind) for finding in run.findings if is_claim(finding)),
            stratum=stratum(run),
            denied=run.denied,
        )

    @property
    def draw(self) -> int:
        return self.stratum % FLAGGED

    def status(self, check: str) -> CheckStatus:
        return next((status for id, status, _ in self.outcomes if id == check), "not_checked")


def checks_by_kind(profiles: Iterable[Profile], checks: Mapping[str, CheckInfo]) -> dict[FindingKind, list[str]]:
    """The checks that looked for each kind of finding in these runs. A kind that is absent was not checked."""
    pairs: set[tuple[str, FindingKind]] = set()
    for profile in set(profiles):
        ran = (check for check, status, _ in profile.outcomes if status != "not_checked")
        pairs |= profile.claims | {(check, checks[check].kind) for check in ran if check in checks}
    by_kind = {kind: sorted(check for check, its in pairs if its == kind and check not in FLAGS) for kind in KINDS}
    return {kind: ids for kind, ids in by_kind.items() if ids}


def counted_findings(run: Run) -> list[Finding]:
    """Those that are not in shadow, dismissed or from a sampled check."""
    sampled = {result.check for result in run.checks if result.sampled}
    return [finding for finding in run.findings if finding.counts and finding.check not in sampled]


def is_damage(finding: Finding) -> bool:
    return finding.kind == "damage" or (finding.kind in _HARMFUL_KINDS and finding.severity != "minor")
