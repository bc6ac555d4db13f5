"""The count of spans after each kind of change, made behind the back of a counter that remembers."""

import random
import uuid

import pytest

from dueprocess_schemas.observation import Observation
from dueprocess_storage.deleting import rewrite
from dueprocess_storage.span_counts import SpanCounter
from dueprocess_storage.spans import DAY, SpanWriter
from dueprocess_storage.store import Store

NOON = 20_000 * DAY + DAY // 2


@pytest.fixture(scope="module", params=["embedded", "server"])
def shared(request, new_store):
    if request.param == "server":
        store = Store.remote(f"{request.getfixturevalue('clickhouse')}/test_{uuid.uuid4().hex}")
    else:
        store = new_store()
    store.migrate()
    yield store
    store.close()


@pytest.fixture
def store(shared):
    shared.command("TRUNCATE TABLE spans")
    shared.command("SYSTEM STOP MERGES spans")
    return shared


def receive(store, at, *numbers, project="default", record=0):
    spans = [Observation("a" * 32, f"{n:016x}", record, conversation=f"run-{n // 3}", received=at) for n in numbers]
    SpanWriter(store).write([(project, span) for span in spans])


def merging(store, change):
    store.command("SYSTEM START MERGES spans")
    change()
    store.command("SYSTEM STOP MERGES spans")


def merge(store):
    merging(store, lambda: store.command("OPTIMIZE TABLE spans FINAL"))


def erase(store, number):
    merging(store, lambda: rewrite(store, "spans", "span_id = {id:String}", {"id": f"{number:016x}"}))


def test_a_span_counts_once_on_whatever_day_it_comes_again(store):
    counter = SpanCounter(store, "default")
    assert counter.count(NOON - 1) == 0
    receive(store, NOON, 1, 2, 3)
    receive(store, NOON, 4, project="another")
    receive(store, NOON, 5, record=7)
    assert counter.count(NOON + 1) == 3
    for at in (NOON, NOON + 1, NOON + DAY, NOON - DAY):
        receive(store, at, 1, 2)
        assert counter.count(at + 1) == 3
    merge(store)
    assert counter.count(NOON + DAY) == 3


def test_a_late_span_counts_though_another_of_its_time_was_erased(store):
    counter = SpanCounter(store, "default")
    receive(store, NOON, 1, 2)
    receive(store, NOON, 2)
    assert counter.count(NOON + 1) == 2
    erase(store, 1)
    receive(store, NOON, 2)
    assert counter.count(NOON + 1) == 1
    receive(store, NOON, 9)
    assert counter.count(NOON + 1) == 2


def test_an_expired_span_counts_only_if_it_came_again(store):
    counter = SpanCounter(store, "default")
    receive(store, NOON, 1, 2, 3)
    receive(store, NOON + DAY, 3, 4)
    assert counter.count(NOON + 2 * DAY) == 4
    store.command("ALTER TABLE spans DROP PARTITION '2024-10-04'")
    assert counter.count(NOON + 2 * DAY) == 2


def test_new_spans_and_merges_need_no_second_count_of_the_rest(store, monkeypatch):
    counter = SpanCounter(store, "default")
    receive(store, NOON, 1, 2)
    counter.count(NOON + 1)
    asked, query = [], store.query
    monkeypatch.setattr(store, "query", lambda sql, params: asked.append(params["since"]) or query(sql, params))
    receive(store, NOON + 1, 3)
    assert counter.count(NOON + 2) == 3
    merge(store)
    assert counter.count(NOON + 3) == 3
    assert asked == [NOON + 1, NOON + 2]


def test_any_order_of_changes_gives_the_true_count(store):
    draw, counter, stored, now = random.Random(1), SpanCounter(store, "default"), set(), NOON
    for _ in range(60):
        now += draw.choice([0, 1, 5, DAY])
        if (action := draw.random()) < 0.75:
            numbers = draw.sample(range(60), 3)
            receive(store, now - draw.choice([0, 0, 0, 0, 6]), *numbers)
            stored.update(numbers)
        elif action < 0.9:
            merge(store)
        else:
            erase(store, number := draw.randrange(60))
            stored.discard(number)
        assert counter.count(now - draw.choice([0, 2])) == len(stored)
