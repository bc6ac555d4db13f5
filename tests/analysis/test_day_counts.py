"""Figures from the counts of whole days, against those from the judgements, after each way in which a day changes."""

import uuid
from datetime import timedelta
from unittest.mock import patch

import pytest

from dueprocess_analysis.log_coverage import stored_coverage
from dueprocess_analysis.profile import catalogue
from dueprocess_analysis.rates import rates
from dueprocess_storage import day_counts
from dueprocess_storage.day_counts import called_tools, count_day, drop_outdated_counts, uncounted_days
from dueprocess_storage.deleting import rewrite
from dueprocess_storage.judgements import Judgement, read_heads, write_judgements
from dueprocess_storage.runs import RunFilter
from dueprocess_storage.store import Store
from tests.analysis.runs import CHECKS, START, assorted
from tests.support.stored import write_runs

DAY = timedelta(days=1)
RUNS = assorted(200)
FIRST = next(run for run in RUNS if run.final and run.verdict == "violation")


@pytest.fixture(autouse=True)
def _every_day_is_due(monkeypatch):
    monkeypatch.setattr(day_counts, "_FEWEST_RUNS", 1)


def fill(store):
    store.command("SYSTEM STOP MERGES judgements")
    write_runs(store, "default", RUNS)
    write_runs(store, "another", RUNS[:20])
    days = uncounted_days(store)
    assert len(days) == 3
    for day in days:
        count_day(store, day)
    assert uncounted_days(store) == {}
    return store


@pytest.fixture
def counted(store):
    return fill(store)


def figures(store, which=None):
    which = which or RunFilter()
    return [
        rates(store, "default", which, by=["agent", "version"], checks=True),
        rates(store, "default", which, by=[], bucket=7200),
        rates(store, "default", which, by=["tag:re'gion"], bucket=86400),
        stored_coverage(store, "default", which, catalogue(CHECKS)),
        called_tools(store, "default", which),
    ]


def scanned(ask):
    with patch.object(day_counts, "from_day_counts", return_value=None):
        return ask()


def is_exact(store, which=None):
    return figures(store, which) == scanned(lambda: figures(store, which))


def total(store):
    return rates(store, "default", RunFilter(), by=[])[0]["runs"]


def test_counts_stand_in_for_the_judgements(counted):
    before = total(counted)
    rewrite(counted, "day_counts", "true", {}, "UPDATE runs = 2 * runs")
    assert total(counted) == 2 * before


def test_a_server_gives_the_same_figures(clickhouse):
    store = Store.remote(f"{clickhouse}/test_{uuid.uuid4().hex}")
    store.migrate()
    assert is_exact(fill(store))
    store.close()


def test_any_range_filter_and_grouping_gives_the_figures_of_a_scan(counted):
    midnight, tick = START.replace(hour=0, minute=0), timedelta(milliseconds=1)
    for which in (
        RunFilter(since=midnight + DAY, until=midnight + 2 * DAY),
        RunFilter(since=FIRST.started_at + tick),
        RunFilter(until=FIRST.started_at + DAY),
        RunFilter(agent=FIRST.agent, origin=FIRST.origin),
        RunFilter(success=False),
        RunFilter(final=False),
    ):
        assert is_exact(counted, which), which

    def others():
        return [
            rates(counted, "default", RunFilter(), by=by, bucket=bucket, checks=True)
            for by, bucket in ((["task"], None), ([], 7001), (["model", "tag:re'gion"], 3600), (["origin"], 86400))
        ]

    assert others() == scanned(others)


def judge_again(store):
    write_runs(store, "default", [FIRST.model_copy(update={"verdict": "clean", "findings": [], "checks": []})])


def move_to_another_day(store):
    write_runs(store, "default", [FIRST.model_copy(update={"started_at": FIRST.started_at - DAY})])


def withdraw(store):
    head = read_heads(store, "default", [FIRST.id])[FIRST.id]
    write_judgements(store, "default", [Judgement(FIRST.id, None, head.received, head)], store.now())


def arrive_late(store):
    write_runs(store, "default", [FIRST.model_copy(update={"id": "late"})])


def delete(store):
    store.command("SYSTEM START MERGES judgements")
    rewrite(store, "judgements", "run_id = {id:String}", {"id": FIRST.id})


@pytest.mark.parametrize("change", [judge_again, move_to_another_day, withdraw, arrive_late, delete])
def test_a_change_shows_at_once_and_its_day_is_counted_again(counted, change):
    before = figures(counted)
    change(counted)
    after = figures(counted)
    assert before != after == scanned(lambda: figures(counted))

    drop_outdated_counts(counted)
    days = uncounted_days(counted)
    assert FIRST.started_at.date() in days
    for day in days:
        count_day(counted, day)
    assert figures(counted) == after


def test_keepers_that_race_count_a_day_once(counted):
    count_day(counted, FIRST.started_at.date())
    assert is_exact(counted)


def test_counts_of_which_a_replica_has_only_some_are_not_used(counted):
    rewrite(counted, "day_counts", "project = 'default' AND agent = {agent:String}", {"agent": FIRST.agent})
    assert is_exact(counted)


def test_a_facet_with_too_many_groups_is_left_to_the_judgements(store, monkeypatch):
    monkeypatch.setattr(day_counts, "_MOST_ROWS", 0)
    assert fill(store).query("SELECT DISTINCT facet FROM day_counts") == [{"facet": "flags"}]
    assert is_exact(store)
