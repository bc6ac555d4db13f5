"""The indexes that let a search skip granules must never hide a run."""

import pytest

from dueprocess_schemas import Finding, Run
from dueprocess_storage.runs import RunFilter, count_matching, scan_runs
from tests.support.stored import write_runs

REASON = "Refunded 100% of A_1\\2 to ÉMILE Ковальчук, 支援チームの担当者."


def finding(reason):
    return Finding(check="shop/rule", kind="forbidden_action", severity="major", events=[], reason=reason)


def found(store, search):
    return [run.id for run in scan_runs(store, "default", RunFilter(search=search))]


@pytest.fixture(scope="module")
def filled(empty_store):
    run = Run(id="Conv-42", task="Baggage", user="Ana@Example", findings=[finding(REASON)])
    with empty_store() as store:
        write_runs(store, "default", [run])
        yield store


@pytest.mark.parametrize("text", ["Conv-42", "Baggage", "Ana@Example", REASON])
def test_any_piece_of_a_searched_text_finds_the_run_in_any_case(filled, text):
    pieces = [text[start : start + length] for start in range(0, len(text), 3) for length in (1, 4, 9)]
    for search in sorted({*map(str.lower, pieces), *map(str.upper, pieces)}):
        assert found(filled, search) == ["Conv-42"], search


@pytest.mark.parametrize("search", ["42baggage", "refunded%of", "bagg_ge", "zeppelin"])
def test_a_search_has_no_wildcards_and_spans_no_two_fields(filled, search):
    assert found(filled, search) == []


@pytest.fixture(scope="module")
def several(empty_store):
    runs = [
        Run(id="a", task="31", user="Ana", findings=[finding("The user asked twice for a refund.")]),
        Run(id="b", task="131", findings=[finding("A refund was made."), finding("It was asked for by nobody.")]),
        Run(id="c-31", task="7", user="Bo"),
    ]
    with empty_store() as store:
        write_runs(store, "default", runs)
        yield store


@pytest.mark.parametrize(
    ("search", "ids"),
    [
        (" c-31\t", ["c-31"]),
        ("Task 31", ["a"]),
        ("user bo", ["c-31"]),
        ("user asked", ["a"]),
        ("refund asked", ["a", "b"]),
        ("ana refund", ["a"]),
        ('"asked for"', ["b"]),
        ("refund zeppelin", []),
        ("refund " * 5000, []),
        ("  ", ["a", "b", "c-31"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_run_is_found_and_counted_if_it_has_every_word(several, search, ids):
    assert sorted(found(several, search)) == ids
    assert count_matching(several, "default", RunFilter(search=search)) == len(ids)
    assert count_matching(several, "default", RunFilter(search=search), 1) == min(len(ids), 1)


@pytest.mark.parametrize(("search", "granules"), [("zeppelin", 0), ("refunded zeppelin", 0), ("refunded", 1)])
def test_only_granules_that_may_hold_the_text_are_read(filled, search, granules):
    where, params = RunFilter(search=search).where("default")
    sql = f"EXPLAIN ESTIMATE SELECT run_id FROM judgements WHERE {where} SETTINGS use_skip_indexes_on_data_read = 0"
    assert sum(row["marks"] for row in filled.query(sql, params)) == granules


def test_a_reason_that_a_later_judgement_lacks_is_not_found_before_any_merge(store):
    store.command("SYSTEM STOP MERGES judgements")
    run = Run(id="r", started_at="2025-03-01T12:00:00Z")
    write_runs(store, "default", [run.model_copy(update={"findings": [finding("Booked a zeppelin.")]})])
    assert found(store, "zeppelin") == ["r"]
    write_runs(store, "default", [run])
    assert found(store, "zeppelin") == []
    assert count_matching(store, "default", RunFilter(search="zeppelin"), 10) == 0
