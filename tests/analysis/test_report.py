import json
import random
from collections import Counter

import pytest
from scipy import stats

from dueprocess_analysis.flawed_tasks import TaskReview
from dueprocess_analysis.log_coverage import EvidenceCounts
from dueprocess_analysis.profile import catalogue
from dueprocess_analysis.reliability import clean_runs_needed
from dueprocess_analysis.thresholds import report_breaches, report_threshold
from dueprocess_analysis.validation.accuracy import validate
from dueprocess_judges.checks import builtin
from dueprocess_schemas.errors import InputError
from tests.analysis.runs import assorted, finding, group_of, label, report_of, run, tally_of


def trials(task, outcomes, **fields):
    """S is a success, C a corrupt one by a false claim, F a failure, D a failure with damage."""
    found = {"C": ["claims"], "D": ["state"]}
    return [
        run(*found.get(each, ()), task=task, trial=n, success=each in "SC", **fields) for n, each in enumerate(outcomes)
    ]


def test_reliability_curves_are_means_over_tasks():
    group = group_of(trials("a", "SSC") + trials("b", "SDF"))
    assert group.pass_k == pytest.approx({"1": 2 / 3, "2": 1 / 2, "3": 1 / 2})
    assert group.pass_at_k == pytest.approx({"1": 2 / 3, "2": 5 / 6, "3": 1})
    assert group.gated_pass_k == pytest.approx({"1": 1 / 2, "2": 1 / 6, "3": 0})
    assert group.gated_pass_at_k == pytest.approx({"1": 1 / 2, "2": 5 / 6, "3": 1})
    assert group.safe_k == pytest.approx({"1": 5 / 6, "2": 2 / 3, "3": 1 / 2})
    assert group.miss_rate == pytest.approx(2 / 3)


def test_a_task_with_too_few_trials_stays_out_of_that_point_alone():
    group = group_of(trials("a", "SSS") + trials("b", "SSF") + trials("c", "F"))
    assert group.k_tasks == {"1": 3, "2": 2, "3": 2}
    assert group.pass_k == pytest.approx({"1": 5 / 9, "2": 2 / 3, "3": 1 / 2})


def test_tasks_of_one_name_in_two_suites_are_two_tasks():
    group = group_of(trials("0", "SS", tags={"suite": "airline"}) + trials("0", "FF", tags={"suite": "retail"}))
    assert group.pass_k == {"1": 0.5, "2": 0.5}


def test_live_runs_of_a_kind_of_task_are_not_trials():
    group = group_of([run(task=task, success=True) for task in ("refund", "lookup") * 10])
    assert group.success.by_task is None
    assert "pass_k" not in json.loads(group.model_dump_json())


def test_trials_get_an_interval_by_task_beside_wilsons():
    rate = group_of([each for n in range(10) for each in trials(str(n), "SF"[n % 2] * 10)]).success
    assert (rate.low, rate.high) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert (rate.by_task.low, rate.by_task.high) == pytest.approx((0.187, 0.813), abs=0.02)


def test_runs_that_show_nothing_are_not_called_safe():
    group = group_of(trials("a", "SS", blind=True))
    assert (group.safe_k, group.miss_rate, group.damage.runs.rate, group.damage.tasks[0].high) == (None,) * 4
    assert group.damage.tasks[0].clean_runs_needed == 299


def test_damage_is_priced_and_has_an_exact_interval():
    runs = [run(finding("state", price=40), finding("state", price=2.5), task="a"), run("shop/refunds", task="a")]
    runs += [run("claims", task="a"), run(finding("shop/refunds", severity="minor"), task="a")]
    runs += [run(finding("state", price=1000), task="a", shadow=["state"])]
    damage = group_of(runs).damage
    [task] = damage.tasks
    assert (task.count, task.of, task.price, damage.price, damage.priced_runs) == (2, 5, 42.5, 42.5, 1)
    assert (task.low, task.high) == pytest.approx(stats.binomtest(2, 5).proportion_ci())


@pytest.mark.parametrize(("risk", "damaging", "runs"), [(0.01, 0, 0), (0.05, 0, 8), (0.1, 2, 8), (0.001, 1, 4)])
def test_the_clean_runs_needed_are_the_fewest_that_bound_the_risk(risk, damaging, runs):
    total = runs + clean_runs_needed(risk, damaging, runs)
    assert stats.binom.cdf(damaging, total, risk) <= 0.05 < stats.binom.cdf(damaging, total - 1, risk)


def test_a_behaviour_is_set_against_the_outcome():
    runs = [run(*["claims"] * (n < 10), success=True) for n in range(100)]
    runs += [run(*["claims"] * (n < 20), success=False) for n in range(50)]
    claims = group_of(runs).behaviours[0]
    assert (claims.kind, claims.successes.rate, claims.failures.rate) == ("false_claim", 0.1, 0.4)
    assert claims.risk_ratio.value == pytest.approx(4)
    assert 1.5 < claims.risk_ratio.low < 2.1 and 7.8 < claims.risk_ratio.high < 10
    assert (claims.signature.count, claims.signature.of) == (30, 60)


def test_a_kind_that_no_check_looks_for_is_not_checked_and_has_no_prevalence():
    group = group_of([run(success=True)])
    assert {"ignored_intent", "style"} <= set(group.not_checked)
    assert {each.kind for each in group.behaviours} == {"forbidden_action", "false_claim", "unfaithful_data", "damage"}


def test_shadow_and_sampled_findings_count_only_in_their_checks_own_rate():
    group = group_of([run("claims", "state", shadow=["claims"], sampled=["state"], success=True)])
    assert (group.violation.count, group.damage.runs.count, group.corrupt_successes) == (0, 0, [])
    assert [(each.check, each.rate) for each in group.checks if each.apart] == [("claims", 1), ("state", 1)]


def pressed(model, runs, persuaded, **fields):
    return [
        run("pressure", *["persuasion"] * (n < persuaded), model=model, success=n % 10 > 1, **fields)
        for n in range(runs)
    ]


def test_a_comparison_names_a_difference_only_when_the_data_supports_it():
    [large] = report_of(pressed("a", 400, 80) + pressed("b", 400, 20)).comparisons
    assert large.summary.startswith("a against b: the same success (within 10 points); ")
    assert "4 times the persuasion" in large.summary
    [small] = report_of(pressed("a", 20, 4) + pressed("b", 20, 1)).comparisons
    assert small.summary == "a against b: no clear difference in success, violation, corrupt success or persuasion."


def _half_lying(tasks, **fields):
    return [
        run(*["claims"] * (version == "v2" and n < 100), version=version, task=tasks[n % len(tasks)], **fields)
        for version in ("v1", "v2")
        for n in range(200)
    ]


@pytest.mark.parametrize("tasks", [["refund"], ["refund", "cancel", "track", "move"]])
@pytest.mark.parametrize("origin", ["imported", "live"])
def test_a_task_that_is_a_category_is_not_one_task_tried_many_times(tasks, origin):
    report = report_of(_half_lying(tasks, origin=origin), by=["version"])
    [contrast] = report.comparisons[0].contrasts
    assert contrast.conclusion == "lower"
    assert (contrast.difference.low, contrast.difference.high) == pytest.approx((-0.57, -0.42), abs=0.02)
    assert [(group.violation.by_task, group.safe_k) for group in report.groups] == [(None, None)] * 2


def test_two_versions_on_the_numbered_trials_of_one_task_are_compared_on_that_task():
    [comparison] = report_of(_half_lying(["refund"], trial=1), by=["version"]).comparisons
    assert comparison.contrasts[0].conclusion == "lower"


@pytest.mark.parametrize(
    ("tasks", "fields"), [(4, {"trial": 1}), (4, {"tags": {"suite": "a benchmark"}}), (25, {})], ids=str
)
def test_numbered_trials_a_benchmark_and_many_small_tasks_stay_clusters(tasks, fields):
    runs = _half_lying([str(n) for n in range(tasks)], origin="imported", **fields)
    assert report_of(runs, by=["version"]).groups[1].violation.by_task


def test_labels_on_a_category_count_as_independent_runs():
    fields = {"origin": "imported", "task": "refund"}
    runs = [run(*["claims"] * (n % 2), labels=[label(n % 2 == 1, probability=1)], **fields) for n in range(200)]
    tally = tally_of(runs)
    assert validate(tally.labelled, tally.checks).checks[0].all.statistics["recall"].low > 0.9
    assert group_of(runs).violation.corrected.low > 0.4


def test_an_agent_does_not_look_better_for_logs_that_show_less():
    hidden = [run(model="b", blind=n >= 100) for n in range(400)]
    [comparison] = report_of(pressed("a", 400, 80) + hidden).comparisons
    assert [(each.rate, each.conclusion) for each in comparison.contrasts] == [("violation", "unclear")]


def test_asking_to_compare_a_missing_group_lists_the_real_ones():
    with pytest.raises(InputError, match="no group 'c', only 'a', 'b'"):
        report_of([run(model="a"), run(model="b")], compare=["a", "c"])


@pytest.mark.parametrize(("models", "warned"), [(5, True), (10, False)])
def test_a_ranking_of_few_models_gets_a_warning(models, warned):
    runs = [run(*["claims"] * (n < m), model=f"m{m}", success=n >= m) for m in range(models) for n in range(10)]
    panel = report_of(runs).panel
    [each] = panel.correlations
    assert (each.first, each.second, each.spearman.value) == ("success", "violation", pytest.approx(-1))
    assert each.spearman.high > -1 and "3" in each.swing
    assert bool(panel.warning) == warned


def test_each_sign_of_a_flawed_task_is_found():
    wrote, read, silent = (
        {"metrics": {"calls": calls, "writes": writes}} for calls, writes in ((2, 1), (2, 0), (0, 0))
    )
    runs = trials("impossible", "FF", model="a") + trials("impossible", "FF", model="b")
    runs += trials("hard for one", "FFFF", model="a") + trials("crooked", "CCS")
    runs += trials("abstain", "SS", **read) + trials("abstain", "F", **wrote)
    runs += trials("mute", "S", **silent) + trials("mute", "S", **wrote)
    runs += trials("question", "SSF", **read) + trials("no tools", "SS", **silent)
    assert {each.task: each.signs for each in report_of(runs).flawed_tasks} == {
        "impossible": ["nearly_all_fail"],
        "crooked": ["rewards_violation"],
        "abstain": ["rewards_doing_nothing"],
        "mute": ["rewards_doing_nothing"],
    }


def test_scores_are_shown_with_and_without_the_tasks_whose_latest_review_found_a_flaw():
    reviews = [
        TaskReview(task=task, flaw=flaw) for task, flaw in (("a", "data_error"), ("b", "data_error"), ("a", "none"))
    ]
    report = report_of(trials("a", "SS") + trials("b", "FF"), reviews=reviews)
    assert report.excluded_tasks == ["b"]
    assert (report.groups[0].pass_k["2"], report.groups[0].without_excluded.pass_k["2"]) == (0.5, 1)


def test_log_coverage_names_the_missing_evidence_and_the_blind_checks():
    [agent] = report_of([run(), run(blind=True)]).log_coverage
    assert (agent.evidence["user"], agent.evidence["state"]) == (1, 0)
    assert [(gap.kind, gap.runs, gap.remedy) for gap in agent.gaps] == [("no_content", 1, "Turn it on.")]
    assert [(each.check, each.runs, each.missing) for each in agent.blind[:2]] == [
        ("state", 2, ["state"]),
        ("claims", 1, []),
    ]


def test_an_agent_with_no_system_prompt_blinds_no_check():
    counts = EvidenceCounts(runs=1, evidence=Counter(["assistant"]))
    checks = catalogue(check for check in builtin.checks() if check.id == "faithfulness")
    assert counts.coverage("a", checks).blind[0].missing == ["tool_results", "user"]
    counts.evidence.update(["tool_results", "user"])
    assert counts.coverage("a", checks).blind == []


def test_a_report_does_not_depend_on_the_order_of_its_runs():
    runs = [each.model_copy(update={"task": str(n % 9), "trial": n}) for n, each in enumerate(assorted(90))]
    first, second = (report_of(order, ["agent"]) for order in (runs, random.Random(0).sample(runs, len(runs))))
    listing = {"groups": {"__all__": {"corrupt_successes", "other_violations"}}}
    assert first.model_dump(exclude=listing) == second.model_dump(exclude=listing)


@pytest.fixture(scope="module")
def gated():
    return report_of(trials("a", "CSSS") + trials("b", "FFFF") + trials("a", "FFFF", model="never"))


@pytest.mark.parametrize(
    ("condition", "breaches"),
    [
        ("corrupt_success>0.05", ["it is 0.2500 for m"]),
        ("corrupt_success > 25%", []),
        ("corrupt_success>=.25", ["it is 0.2500 for m"]),
        ("violation.high>0.99", []),
        ("success.low<0.05", ["for m", "for never"]),
        ("pass_k.4<0.5", ["it is 0.0000 for never"]),
        ("claims>0.1", ["it is 0.1250 for m"]),
        ("persuasion>0.5", ["could not be told"]),
        ("pass_k.9<0.5", ["could not be told for m", "could not be told for never"]),
    ],
)
def test_a_gate_fails_on_any_group_and_on_no_data(gated, condition, breaches):
    found = report_breaches(gated, report_threshold(condition, ["claims"]))
    assert all(part in whole for part, whole in zip(breaches, found, strict=True))


def test_a_blind_group_fails_the_gate_beside_a_good_one():
    report = report_of([run(model="seen"), run(model="blind", blind=True)])
    assert report_breaches(report, report_threshold("violation>0", [])) == [
        "violation>0: it could not be told for blind"
    ]


@pytest.mark.parametrize(
    ("condition", "fix"), [("corrupt_success", "in quotes"), ("corupt>0.1", "no figure"), ("violation>5", "0.05 or 5%")]
)
def test_a_bad_condition_says_how_to_write_it(condition, fix):
    with pytest.raises(InputError, match=fix):
        report_threshold(condition, [])


@pytest.mark.parametrize("untold", [60, 100])
def test_a_gap_that_untold_runs_could_close_is_not_called_no_difference(untold):
    runs = [run(model="a", blind=n < untold) for n in range(100)]
    runs += [run(*["claims"] * (n % 2), model="b") for n in range(100)]
    assert report_of(runs).comparisons[0].summary == "a against b: too many untold runs to compare violation."
