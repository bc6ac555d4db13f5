"""For each agent: which evidence its logs hold, and which checks that leaves blind."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, get_args

from dueprocess_analysis.intervals import Figures
from dueprocess_analysis.profile import CheckInfo
from dueprocess_schemas.log import Evidence, Gap, Run

if TYPE_CHECKING:
    from dueprocess_storage.runs import RunFilter
    from dueprocess_storage.store import Store

EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)


class GapCount(Figures):
    kind: str
    runs: int
    remedy: str | None


class BlindCheck(Figures):
    check: str
    runs: int
    """The runs on which it could not tell; all of them, if none has the evidence that it needs."""
    missing: list[Evidence]
    """The evidence that it needs and that none of the agent's runs has."""


class AgentCoverage(Figures):
    agent: str
    runs: int
    evidence: dict[Evidence, int]
    """The runs that hold each kind of evidence."""
    gaps: list[GapCount]
    blind: list[BlindCheck]


@dataclass
class Sight:
    """Counts over one agent's runs."""

    runs: int = 0
    evidence: Counter[str] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)
    remedies: dict[str, str] = field(default_factory=dict)
    untold: Counter[str] = field(default_factory=Counter)

    def add(self, run: Run) -> None:
        self.runs += 1
        self.evidence.update(run.evidence)
        self.gaps.update({gap.kind for gap in run.gaps})
        self.note_remedies(run.gaps)
        self.untold.update(result.check for result in run.checks if result.status == "unknown")

    def note_remedies(self, gaps: list[Gap]) -> None:
        self.remedies |= {gap.kind: gap.remedy for gap in gaps if gap.remedy}

    def coverage(self, agent: str, checks: Mapping[str, CheckInfo]) -> AgentCoverage:
        missing = {id: [need for need in check.needs if not self.evidence[need]] for id, check in checks.items()}
        # A rule of another agent's policy is not blind here. Only a rule's id has its policy's name before a slash.
        starved = {id for id, needs in missing.items() if needs and "/" not in id}
        blind = [
            BlindCheck(check=id, runs=self.runs if id in starved else self.untold[id], missing=missing.get(id, []))
            for id in sorted(starved | set(self.untold))
        ]
        return AgentCoverage(
            agent=agent,
            runs=self.runs,
            evidence={kind: self.evidence[kind] for kind in EVIDENCE},
            gaps=[GapCount(kind=kind, runs=n, remedy=self.remedies.get(kind)) for kind, n in sorted(self.gaps.items())],
            blind=sorted(blind, key=lambda check: -check.runs),
        )


def stored_coverage(
    store: "Store", project: str, which: "RunFilter", checks: Mapping[str, CheckInfo]
) -> list[AgentCoverage]:
    """The same from the store's columns, reading only one run of each kind of gap for its remedy."""
    from dueprocess_storage.runs import get_runs

    where, parameters = which.where(project)
    rows = store.query(
        "SELECT agent, evidence, gaps, checks_unknown, count() AS total, anyIf(run_id, notEmpty(gaps)) AS example"
        f" FROM runs WHERE final AND {where} GROUP BY agent, evidence, gaps, checks_unknown",
        parameters,
    )
    sights: dict[str, Sight] = {}
    examples: dict[tuple[str, str], str] = {}
    for row in rows:
        sight = sights.setdefault(row["agent"], Sight())
        sight.runs += row["total"]
        for counter, column in ((sight.evidence, "evidence"), (sight.gaps, "gaps"), (sight.untold, "checks_unknown")):
            counter.update(dict.fromkeys(row[column], row["total"]))
        examples |= {(row["agent"], kind): row["example"] for kind in row["gaps"]}
    for run in get_runs(store, project, set(examples.values()), events=False).values():
        if run.agent in sights:
            sights[run.agent].note_remedies(run.gaps)
    return [sight.coverage(agent, checks) for agent, sight in sorted(sights.items())]
