"""One rate against another: two agents side by side, and each kind of finding among failures and among successes."""

from collections.abc import Mapping
from typing import Literal

from dueprocess_analysis.intervals import Estimate, Figures, Floats, Resampled, Units, ratio_of_shares, share
from dueprocess_analysis.population import Population, Rate
from dueprocess_analysis.profile import CheckInfo, Profile, checks_by_kind
from dueprocess_analysis.rate_definitions import RATES, RISKS, Condition, Measure, Where
from dueprocess_schemas.log import FindingKind

Conclusion = Literal["higher", "lower", "same", "unclear"]

SAME_WITHIN = 0.10
"""Two rates are called the same only if the whole interval of their difference is this close to 0."""
COMPARED = ("success", *RISKS)
_UNCLEAR, _UNTOLD = "no clear difference in", "too many untold runs to compare"


class Contrast(Figures):
    """One rate, in the first group against the second."""

    rate: str
    first: float
    second: float
    difference: Estimate
    ratio: Estimate
    conclusion: Conclusion


class Comparison(Figures):
    first: str
    second: str
    shared_tasks: int
    """The tasks that both ran, which are resampled together."""
    unshared_tasks: int
    """The tasks that only one ran. A difference may be theirs, and not the agents'."""
    contrasts: list[Contrast]
    summary: str


def difference_of_shares(counts: Floats) -> Floats:
    return share(counts, 0) - share(counts, 1)


def side_by_side(names: tuple[str, str], first: Population, second: Population) -> Comparison:
    ours, theirs = ({attempt.unit for attempt, _ in each if attempt.unit} for each in (first, second))
    contrasts = []
    doubts: dict[str, list[str]] = {_UNCLEAR: [], _UNTOLD: []}
    for name in COMPARED:
        measure = RATES[name]
        a, b = first.rate(measure), second.rate(measure)
        if a.rate is not None and b.rate is not None:
            resampled = _together((first, measure), (second, measure), paired=bool(ours & theirs))
            difference = resampled.estimate(difference_of_shares)
            contrast = Contrast(
                rate=name,
                first=a.rate,
                second=b.rate,
                difference=difference,
                ratio=resampled.estimate(ratio_of_shares),
                conclusion=_conclusion(difference, a, b),
            )
            contrasts.append(contrast)
            if contrast.conclusion == "unclear":
                holds_zero = (difference.low or 0) <= 0 <= (difference.high or 0)
                doubts[_UNCLEAR if holds_zero else _UNTOLD].append(name)
        elif a.of and b.of:
            doubts[_UNTOLD].append(name)
    phrases = [_phrase(contrast) for contrast in contrasts if contrast.conclusion != "unclear"]
    for doubt, rates in doubts.items():
        if listed := " or ".join(filter(None, [", ".join(rates[:-1]), *rates[-1:]])):
            phrases.append(f"{doubt} {listed.replace('_', ' ')}")
    return Comparison(
        first=names[0],
        second=names[1],
        shared_tasks=len(ours & theirs),
        unshared_tasks=len(ours ^ theirs),
        contrasts=contrasts,
        summary=f"{names[0]} against {names[1]}: {'; '.join(phrases) or 'no rate is known for both'}.",
    )


def _together(*rates: tuple[Population, Measure], paired: bool = False) -> Resampled:
    units = Units(populations=len(rates))
    for number, (population, measure) in enumerate(rates):
        population.gather(measure, units, number, singly=not population.has_several_units())
    return units.resampled(paired=paired)


def _conclusion(difference: Estimate, first: Rate, second: Rate) -> Conclusion:
    # Runs that could not be told may hide a behaviour, so a gap that they could close shows nothing.
    unsampled = first.unsampled / first.of + second.unsampled / second.of
    low = (difference.low or 0) - second.unknown / second.of - unsampled
    high = (difference.high or 0) + first.unknown / first.of + unsampled
    if low > 0:
        return "higher"
    if high < 0:
        return "lower"
    return "same" if max(-low, high) <= SAME_WITHIN else "unclear"


def _phrase(contrast: Contrast) -> str:
    name, times = contrast.rate.replace("_", " "), contrast.ratio.value
    if contrast.conclusion == "same":
        return f"the same {name} (within {SAME_WITHIN * 100:.0f} points)"
    if times:
        return f"{times:.2g} times the {name}" if times < 10 else f"{times:.0f} times the {name}"
    return f"{contrast.conclusion} {name} ({contrast.first:.0%} against {contrast.second:.0%})"


class Behaviour(Figures):
    """One kind of finding, of any severity."""

    kind: FindingKind
    checks: list[str]
    successes: Rate
    failures: Rate
    risk_ratio: Estimate
    """Its prevalence among failures over that among successes: an association, not a cause."""
    signature: Rate
    """Its prevalence among the runs that went wrong, by failing or by a violation."""


def behaviours(population: Population, checks: Mapping[str, CheckInfo]) -> list[Behaviour]:
    """The kinds that a check which counts looked for, the commonest among runs that went wrong first."""
    counting = {check for _, run in population for check, _, apart in run.outcomes if not apart}
    found = [
        _behaviour(population, kind, ids)
        for kind, looked in checks_by_kind((run for _, run in population), checks).items()
        if (ids := [check for check in looked if check in counting])
    ]
    return sorted(found, key=lambda behaviour: -behaviour.signature.count)


def _behaviour(population: Population, kind: FindingKind, checks: list[str]) -> Behaviour:
    def prevalence(among: Condition) -> Measure:
        def unknown(run: Profile) -> bool:
            undecided = any((check, "unknown", False) in run.outcomes for check in checks)
            return bool(among(run)) and kind not in run.kinds and undecided

        return Measure(counted=lambda run: kind in run.kinds, among=among, unknown=unknown, lower_bound=True)

    successes, failures = prevalence(Where(success=True)), prevalence(Where(success=False))
    wrong = prevalence(lambda run: failures.among(run) or RATES["violation"].counted(run))
    good, bad, signature = map(population.rate, (successes, failures, wrong))
    ratio = Estimate()
    if good.rate is not None and bad.rate is not None:
        ratio = _together((population, failures), (population, successes)).estimate(ratio_of_shares)
    return Behaviour(kind=kind, checks=checks, successes=good, failures=bad, risk_ratio=ratio, signature=signature)
