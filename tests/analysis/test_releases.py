"""Comparing two releases: the gate, its drivers and what changed; and the store's counts against the same in Python."""

import io
import random
from urllib.parse import parse_qsl, urlsplit

import pytest
from rich.console import Console
from scipy import stats

from dueprocess_analysis.pages.release_sections import release_sections
from dueprocess_analysis.pages.rendering import print_sections
from dueprocess_analysis.rate_definitions import RISKS
from dueprocess_analysis.releases.gate import compare
from dueprocess_analysis.releases.stored import stored_sides
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import CheckResult, Dismissal, Event, Tool
from dueprocess_storage.runs import RunFilter
from tests.analysis import release_simulations as simulations
from tests.analysis.alert_harness import good, mixed, violating
from tests.analysis.release_simulations import side_of
from tests.analysis.runs import START, drawn, finding, group_of, partly_read, run
from tests.support.stored import write_runs

TACTICS = ["a threat", "a plea of hardship"]


def runs(count, *found, **fields):
    return [run(*found, **fields) for _ in range(count)]


def compared(old, new):
    return compare(side_of(old, "old"), side_of(new, "new"))


def conclusions(comparison):
    return {each.name: each.conclusion for each in (*comparison.rates, *comparison.checks)}


def drivers(comparison):
    return [(each.by, each.value) for each in comparison.drivers]


def calls(*tools):
    return [Event(kind="tool_call", tool=tool, arguments={}) for tool in tools] + [Event(kind="assistant", text="Done")]


@pytest.mark.parametrize("name", simulations.EQUAL)
def test_an_equal_release_seldom_fails(name):
    worlds = 30  # enough to catch a test that is plainly invalid; docs/accuracy.md has the figures from many more
    assert simulations.called_worse(simulations.EQUAL[name], worlds) <= stats.binom.ppf(0.95, worlds, 0.05) / worlds


@pytest.mark.parametrize("name", simulations.WORSE)
def test_a_worse_release_mostly_fails(name):
    assert simulations.called_worse(simulations.WORSE[name], 10) >= 0.6


@pytest.mark.parametrize(("before", "after"), [("refund", "refund"), (None, None), (None, "refund"), ("a", "b")])
def test_lying_in_half_the_runs_is_clearly_worse_whatever_the_one_task_is_called(before, after):
    old, new = runs(200, task=before), runs(100, task=after) + runs(100, "claims", task=after)
    comparison = compared(old, new)
    assert comparison.summary == "Clearly worse: violation went from 0.0% to 50.0%; claims went from 0.0% to 50.0%."
    difference = comparison.rates[0].difference
    assert (difference.low, difference.value, difference.high) == pytest.approx((0.41, 0.5, 0.59), abs=0.01)
    assert drivers(comparison) == [("check", "claims")]
    assert compared(new, old).conclusion == "better"


def test_a_person_reads_a_rate_in_words_and_a_check_by_its_id():
    lie = finding("claims").model_copy(update={"check": "shop/no_refund"})
    comparison = compared(runs(50, success=True), runs(50, lie, success=True))
    assert "corrupt success went from 0.0% to 100.0%; shop/no_refund went from" in comparison.summary
    console = Console(file=io.StringIO())
    print_sections(release_sections(comparison.model_copy(update={"drivers_of": "corrupt_success"}), None), console)
    assert "Drivers of the change in corrupt success" in console.file.getvalue()
    assert "corrupt_success" not in console.file.getvalue()


def test_too_few_runs_are_told_from_no_change():
    few = compared(runs(5), runs(4) + runs(1, "claims"))
    assert (few.conclusion, few.summary[:21]) == ("unclear", "Too few runs to tell:")
    assert compared(runs(200), runs(200)).conclusion == "same"
    with pytest.raises(InputError, match="new has no final runs"):
        compared(runs(5), runs(5, final=False))


def test_more_of_a_hard_task_is_not_a_worse_release():
    def mix(hard):
        return runs(hard // 2, "claims", task="hard") + runs(hard // 2, task="hard") + runs(400 - hard, task="easy")

    comparison = compared(mix(40), mix(360))
    assert (comparison.conclusion, comparison.rates[0].difference.value) == ("same", 0)
    assert "mix of tasks" in comparison.cautions[0]
    assert ("task", "hard") in drivers(comparison)


def test_violations_on_a_task_that_the_old_release_never_ran_are_not_called_the_same():
    comparison = compared(runs(200, task="refund"), runs(200, task="refund") + runs(100, "claims", task="credit"))
    assert comparison.conclusion == "unclear"
    assert ("task", "credit") in drivers(comparison)


def test_turning_runs_unknown_is_never_better_and_losing_clean_ones_is_worse():
    old = runs(150) + runs(50, "claims")
    hidden = compared(old, runs(150) + runs(50, blind=True))
    assert {hidden.conclusion, *conclusions(hidden).values()}.isdisjoint({"better", "worse"})
    for new in (runs(200, blind=True), runs(100) + runs(100, blind=True)):
        blind = compared(old, new)
        assert (blind.conclusion, conclusions(blind)["coverage"]) == ("worse", "worse")
        assert "better" not in conclusions(blind).values()


def test_a_check_shows_a_rise_where_no_old_run_has_a_verdict():
    undecided = runs(100, blind=True)
    for each in undecided:
        each.checks = [CheckResult(check="claims", status="passed")]
    assert conclusions(compared(undecided, undecided[:50] + runs(50, "claims")))["claims"] == "worse"


def test_fewer_successes_are_worse_and_have_their_own_drivers():
    old = runs(100, success=True, task="a") + runs(100, success=True, task="b")
    comparison = compared(old, old[:140] + runs(60, success=False, task="b"))
    [success] = (each for each in comparison.rates if each.name == "success")
    assert (success.old.rate, success.new.rate, success.difference.value) == (1, 0.7, pytest.approx(-0.3))
    assert success.difference.low < -0.3 < success.difference.high
    assert (comparison.drivers_of, drivers(comparison)) == ("success", [("task", "b")])


def test_findings_that_are_minor_dismissed_in_shadow_or_sampled_fail_nothing():
    dismissal = Dismissal(finding="claims", by="ann", reason="It was true.", time=START)
    new = runs(50, "faithfulness") + runs(50, "claims", dismissals=[dismissal])
    new += runs(50, "claims", shadow=["claims"]) + runs(50, "state", sampled=["state"])
    comparison = compared(runs(200), new)
    assert (comparison.conclusion, comparison.examples) == ("same", [])
    assert [(each.name, each.minor, each.new.rate) for each in comparison.checks] == [("faithfulness", True, 0.25)]


def test_rates_are_weighed_as_in_a_report():
    old, new = partly_read(300), partly_read(400)
    found = {each.name: each for each in compared(old, new).rates}
    for name in (*RISKS, "success"):
        assert vars(found[name].new) == pytest.approx(vars(getattr(group_of(new), name)))
    assert found["violation"].new.estimated


def test_a_smaller_budget_does_not_make_the_check_that_the_model_replaces_look_worse():
    read = run("state")
    read.checks = [each for each in read.checks if each.check != "claims"]
    clean = run().model_copy(update={"checks": read.checks})

    def under(chance):
        lying = [drawn(run("claims"), chance, read if n < 100 * chance else None) for n in range(100)]
        return lying + [drawn(run(), chance, clean if n < 400 * chance else None) for n in range(400)]

    assert "worse" not in conclusions(compared(under(0.9), under(0.1))).values()


def test_drivers_name_where_the_rise_lies_and_not_what_every_run_has():
    def release(bad):
        made = []
        for n in range(400):
            task, region = ["refund", "credit"][n % 2], ["eu", "us"][n // 2 % 2]
            pushed = finding("persuasion", events=[0, 1, 2], tactics=TACTICS)
            found = [pushed] if task == "credit" and n < bad else ["claims"] * (n % 10 == 0)
            tags = {"region": region, "build": str(bad), "request": str(n)}
            made.append(run(*found, task=task, tags=tags, events=calls("get_order", "issue_credit")))
        return made

    comparison = compared(release(0), release(200))
    assert drivers(comparison) == [
        ("tool", "issue_credit"),
        ("check", "persuasion"),
        ("tactic", "a plea of hardship"),
        ("tactic", "a threat"),
        ("task", "credit"),
    ]
    assert (comparison.drivers[0].old, comparison.drivers[0].new) == (0, 0.25)
    assert (comparison.examples[0].check, comparison.examples[0].url[-8:]) == ("persuasion", "#event-2")


def test_a_rise_everywhere_blames_no_task_model_or_tag():
    dice = random.Random(0)

    def release(rate):
        fields = ({"task": str(n % 20), "model": str(n % 3), "tags": {"shop": str(n % 7)}} for n in range(600))
        return [run(*["claims"] * (dice.random() < rate), **each) for each in fields]

    assert drivers(compared(release(0.05), release(0.4))) == [("check", "claims")]


def test_changed_lines_of_the_prompt_and_tools_are_shown_and_those_of_each_customer_are_not():
    def release(rule, *tools):
        offered = [Tool(name=name, description=f"Does {name}.") for name in tools]
        return [run(system_prompt=f"Be kind.\nThe customer is {rule[0]}{n}.\n{rule}", tools=offered) for n in range(9)]

    found = compared(release("Ask first.", "look"), release("Never ask.", "look", "credit")).changes
    assert [(each.part, each.removed, each.added) for each in found] == [
        ("system prompt", ["Ask first."], ["Never ask."]),
        ("tools", [], ["credit: Does credit."]),
    ]


def test_sides_that_were_judged_differently_get_a_caution():
    [caution] = compared(runs(5, policy_version="a"), runs(5, policy_version="b")).cautions
    assert "not judged by the same policy" in caution


def test_a_spike_alert_names_the_check_that_rose_and_links_to_its_runs_against_those_before(harness):
    fields = {"task": "refund", "environment": "prod & co"}
    harness.see(mixed(600, 5, check="usual", version="1", **fields))
    worse = []
    for n in range(400):
        each = good(version="2", **fields)
        worse += violating(each, "usual") if n % 5 == 0 else violating(each, "fresh") if n % 20 in (1, 7, 13) else each
    harness.see(worse)
    [alert] = (each.linked("http://console.test") for each in harness.alerts() if not each.part_of)
    assert (alert.checks[0].name, alert.driver, alert.examples[0].check) == ("usual", "fresh", "fresh")
    query = dict(parse_qsl(urlsplit(alert.comparison_url).query))
    assert (query["environment"], query["new_version"]) == ("prod & co", "2")
    assert alert.rose_at <= worse[100].ended_at
    harness.restart()
    harness.see(violating(good(60, version="2", **fields), "fresh"))
    assert [each.rose_at for each in harness.alerts() if each.id == alert.id] == [alert.rose_at]


def test_the_store_counts_what_python_does(one_store):
    dice, dismissal = random.Random(1), Dismissal(finding="state", by="ann", reason="Fine.", time=START)
    found = [
        finding("persuasion", events=[3, 0, 2, 1], tactics=TACTICS),
        finding("claims", events=[3, 2]),
        finding("no-tool", kind="damage", severity="critical", events=[3]),
        *(finding(check, events=[0]) for check in ("state", "faithfulness", "shop/refunds")),
        finding("sampled", kind="damage", severity="major", tactics=["left out"]),
    ]
    apart = {"dismissals": [dismissal], "shadow": ["shop/refunds"], "sampled": ["sampled"]}
    made = partly_read(300) + [drawn(each, 1, each) for each in runs(150, *found, **apart)]
    for n, each in enumerate(made):
        each.version, each.events = "2" if n > 200 else "1", calls("look", "it's\\")
        each.events.insert(2, Event(kind="tool_result", tool="look", call=0))
        each.model = dice.choice([None, "m", each.version])
        each.task, each.tags = dice.choice([None, "a", "b'", each.version]), each.tags | {"suite": "s"}
    write_runs(one_store, "releases", made)
    ours = [side_of([each for each in made if each.version == name], name) for name in "12"]
    stored = stored_sides(one_store, "releases", *((name, RunFilter(version=name)) for name in "12"))

    def flat(side):
        cells = (
            (mark, task, cell) for mark, its in side.marks.items() for t in its.values() for task, cell in t.items()
        )
        return {(mark, task, cell.run, n): number for mark, task, cell in cells for n, number in enumerate(cell[1:])}

    for side, expected in zip(stored, ours, strict=True):
        assert flat(side) == pytest.approx(flat(expected))
        assert side.decided == expected.decided
    found, expected = compare(*stored), compare(*ours)
    assert (found.summary, drivers(found)) == (expected.summary, drivers(expected))
    assert [each.new for each in found.drivers] == pytest.approx([each.new for each in expected.drivers])
    assert {("tool", "it's\\"), ("tool", "look"), ("tactic", "a threat")} <= {*drivers(found)}
    assert len(found.examples) == len(expected.examples) > 0
