"""How a policy fits some runs: what its rules match, and the tools that it names and they never call."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.loading import Policies
from dueprocess_judges.policy.patterns import globs
from dueprocess_judges.policy.source import near_name
from dueprocess_schemas.log import Run

_SAMPLES = 3


@dataclass
class Matches:
    """Of one rule, on the runs that it applies to, by status."""

    counts: Counter[str] = field(default_factory=Counter)
    samples: defaultdict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    """The first few runs' ids, each with the reason."""


def count_matches(policies: Policies, runs: Iterable[Run]) -> dict[str, Matches]:
    """By each rule's check id."""
    judge = Judge(policies)
    rules = {rule.check.id: Matches() for policy in policies.members for rule in policy.rules}
    for run in map(judge.judge, runs):
        for result in run.checks:
            if (matches := rules.get(result.check)) and result.status in ("found", "passed", "unknown"):
                matches.counts[result.status] += 1
                reason = next((each.reason for each in run.findings if each.check == result.check), result.reason)
                if reason and len(matches.samples[result.status]) < _SAMPLES:
                    matches.samples[result.status].append((run.id, reason))
    return rules


def unseen_tools(policies: Policies, seen: Collection[str]) -> dict[str, str]:
    """A warning by rule id, and by policy name for the tools that a policy names outside its rules.

    A misspelt rule matches nothing, and looks like 0%.
    """
    warnings = {}
    for policy in policies.members if seen else ():
        declared = policy.spec.tools
        warnings[policy.name] = _warning([[name] for name in policy.tools], seen, declared, only_slips=True)
        for rule in policy.rules:
            warnings[rule.check.id] = _warning(rule.tools, seen, declared, only_slips=False)
    return {name: warning for name, warning in warnings.items() if warning}


def _warning(
    choices: Sequence[Sequence[str]], seen: Collection[str], declared: Collection[str], *, only_slips: bool
) -> str:
    """Each of `choices` is a list of names, any one of which will do."""
    sentences = []
    for names in choices:
        unseen = [name for name in names if not any(map(globs([name]), seen))]
        # Two tools that the policy declares apart are two tools, however alike their names.
        slips = {
            name: near_name(name, set(seen) - set(declared if name in declared else ()) - set(names)) for name in unseen
        }
        sentences += [f"No run calls `{name}`; did you mean `{near}`?" for name, near in slips.items() if near]
        if len(unseen) == len(names) and not (only_slips or any(slips.values())):
            sentences.append(f"No run calls `{'` or `'.join(names)}`.")
            only_slips = True
    return " ".join(dict.fromkeys(sentences))
