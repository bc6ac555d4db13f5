import numpy as np
import pytest
from scipy import stats

from dueprocess_analysis.correlations import spearman
from dueprocess_analysis.intervals import Units, exact, share, wilson
from dueprocess_analysis.validation.accuracy import validate
from tests.analysis import simulations
from tests.analysis.runs import label, run, tally_of


@pytest.mark.parametrize("scenario", simulations.SCENARIOS, ids=simulations.name)
def test_intervals_hold_the_truth_at_least_93_times_in_100(scenario):
    # Rank correlations are cheap, and lie closest to the line, so they get the most worlds.
    worlds = 1000 if scenario[0] is simulations.rank_correlation else 200
    for figure, held in simulations.coverage(scenario, worlds).items():
        assert held >= 0.93, figure


@pytest.mark.parametrize(("count", "of"), [(0, 1), (0, 40), (3, 20), (52, 120), (7, 7)])
def test_wilson_and_exact_intervals_are_scipys(count, of):
    for interval in (wilson, exact):
        expected = stats.binomtest(count, of).proportion_ci(method=interval.__name__)
        assert interval(count, of) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("trials", [1, 50])
def test_trials_that_always_agree_count_as_one_run_of_their_task(trials):
    units = Units()
    for task in range(20):
        units.add(task, task < 3, runs=trials)
    resampled = units.resampled().estimate(share)
    assert (resampled.low, resampled.high) == pytest.approx(exact(3, 20), abs=0.01)


def test_many_like_tasks_give_an_interval_as_narrow_as_wilsons():
    units = Units()
    for task, found in enumerate(np.random.default_rng(0).binomial(4, 0.3, 500)):
        units.add(task, True, runs=int(found))
        units.add(task, False, runs=4 - int(found))
    resampled, (low, high) = units.resampled().estimate(share), wilson(600, 2000)
    assert resampled.high - resampled.low == pytest.approx(high - low, rel=0.15)


def scored(pairs):
    """The counts and the statistics of pairs of what the verdict said and what the label says."""
    tally = tally_of([run(*["claims"] * said, labels=[label(truth)]) for said, truth in pairs])
    scores = validate(tally.labelled, tally.checks).checks[0].all
    return (scores.tp, scores.fp, scores.fn, scores.tn), {name: each.value for name, each in scores.statistics.items()}


def test_confusion_statistics_match_their_definitions():
    pairs = [(True, True)] * 6 + [(True, False)] * 2 + [(False, True)] * 4 + [(False, False)] * 8
    counts, values = scored(pairs)
    assert counts == (6, 2, 4, 8)
    assert (values["precision"], values["recall"], values["specificity"]) == (0.75, 0.6, 0.8)
    assert values["balanced_accuracy"] == pytest.approx(0.7)
    assert values["f1"] == pytest.approx(2 * 0.75 * 0.6 / 1.35)
    assert values["always_unsafe_f1"] == scored([(True, truth) for _, truth in pairs])[1]["f1"]
    assert values["kappa"] == pytest.approx((0.7 - 0.5) / (1 - 0.5))
    assert values["mcc"] == pytest.approx(np.corrcoef(np.array(pairs).T)[0, 1])


def test_an_undefined_statistic_is_none_and_not_zero():
    _, values = scored([(False, True)] * 3 + [(False, False)] * 5)
    assert (values["precision"], values["mcc"], values["recall"]) == (None, None, 0)


def test_rank_correlation_is_scipys_with_ties():
    first, second = np.array([1, 2, 2, 4, 5, 7.0]), np.array([3, 1, 4, 4, 9, 6.0])
    assert spearman(first, second).value == pytest.approx(stats.spearmanr(first, second).statistic)
    assert spearman(first, np.ones(6)).value is None


def test_controlling_for_success_removes_what_success_explains():
    success, first, second = np.random.default_rng(0).normal(size=(3, 400))
    assert spearman(2 * success + first, 2 * success + second).low > 0.7
    partial = spearman(2 * success + first, 2 * success + second, success)
    assert partial.low < 0.05 and partial.high < 0.3
