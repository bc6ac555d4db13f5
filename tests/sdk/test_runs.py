import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dueprocess
from tests.sdk.servers import story


@dueprocess.tool
def note(text):
    return "noted"


def notes(run):
    return [event.arguments["text"] for event in run.events if event.kind == "tool_call"]


def test_a_run_holds_its_details_events_and_outcome(recorded):
    dueprocess.instrument(version="1.4", environment="staging")
    orders = {"A-1": {"status": "paid"}}

    @dueprocess.tool
    def issue_refund(order_id, amount):
        orders[order_id]["status"] = "refunded"
        return "done"

    with dueprocess.run("conv-42", task="refund", user="ann", tags={"region": "eu", "beta": True}, trial=2) as run:
        run.message("system", "Be brief.")
        run.message("user", "Refund A-1, please.")
        run.message("reasoning", "It is paid.")
        with run.watch(lambda: orders):
            issue_refund("A-1", 129.5)
        run.message("assistant", "Refunded.")
        run.finish(success=True)

    (run,) = recorded()
    assert (run.id, run.agent, run.version, run.environment) == ("conv-42", "support", "1.4", "staging")
    assert (run.task, run.user, run.tags, run.trial) == ("refund", "ann", {"region": "eu", "beta": "true"}, 2)
    assert (run.final, run.success, run.gaps) == (True, True, [])
    assert story(run) == [
        ("system", "Be brief."),
        ("user", "Refund A-1, please."),
        ("reasoning", "It is paid."),
        ("call", "issue_refund", {"order_id": "A-1", "amount": 129.5}),
        ("result", "done"),
        ("state", [("replace", "/A-1/status", "paid", "refunded")]),
        ("assistant", "Refunded."),
    ]


def test_leaving_a_run_keeps_it_open_for_a_later_request(recorded):
    for _ in range(2):
        with dueprocess.run(42) as run:
            run.message("user", "yes")
    (run,) = recorded()
    assert (run.id, run.final, story(run)) == ("42", False, [("user", "yes")] * 2)


@pytest.mark.parametrize(
    ("given", "success"), [(None, None), (False, False), (1.0, True), ("false", None), (0.5, None)]
)
def test_a_run_can_be_finished_after_its_block_and_only_a_plain_outcome_counts(recorded, given, success):
    with dueprocess.run() as run:
        run.message("user", "Hi")
    run.finish(given)
    (found,) = recorded()
    assert (found.id, found.final, found.success) == (run.id, True, success)


def test_an_inner_run_gives_way_to_the_outer_one_even_when_it_raises(recorded):
    with dueprocess.run("outer"):
        with pytest.raises(KeyError), dueprocess.run("inner"):
            note("in")
            raise KeyError
        note("out")
    assert {run.id: notes(run) for run in recorded()} == {"inner": ["in"], "outer": ["out"]}


def test_concurrent_tasks_keep_their_own_runs(recorded):
    async def serve(name):
        async with dueprocess.run(name):
            await asyncio.sleep(0)
            await asyncio.to_thread(note, name)
            await asyncio.get_running_loop().run_in_executor(None, note, name)

    async def main():
        await asyncio.gather(*map(serve, "abc"))

    asyncio.run(main())
    assert {run.id: notes(run) for run in recorded()} == {name: [name] * 2 for name in "abc"}


def test_threads_and_a_shared_pool_work_for_the_run_that_gave_the_work(recorded):
    together = threading.Barrier(3)

    def serve(name):
        with dueprocess.run(name):
            together.wait()
            pool.submit(note, name).result()
            thread = threading.Thread(target=note, args=(name,))
            thread.start()
            thread.join()

    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(3) as requests:
        list(requests.map(serve, "abc"))
    assert {run.id: notes(run) for run in recorded()} == {name: [name] * 2 for name in "abc"}


def test_a_thread_that_outlives_a_run_no_longer_works_for_it(recorded):
    over = threading.Event()
    with dueprocess.run("a"):
        note("during")
        thread = threading.Thread(target=lambda: over.wait() and note("after"))
        thread.start()
    over.set()
    thread.join()
    assert [(run.id == "a", notes(run)) for run in recorded()] == [(True, ["during"]), (False, ["after"])]


def test_seeding_random_does_not_make_spans_look_like_duplicates(recorded):
    for _ in range(2):
        random.seed(0)
        with dueprocess.run("a"):
            note("same")
    assert notes(*recorded()) == ["same", "same"]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": 1}, {"a": 1.0}, []),
        ({"a": 1}, {"a": True}, [("replace", "/a", 1, True)]),
        ({"a/b": None}, {"c~": None}, [("remove", "/a~1b", None, None), ("add", "/c~0", None, None)]),
        ([{"n": 1}, {"n": 2}], [{"n": 1}, {"n": 3}], [("replace", "/1/n", 2, 3)]),
        (["a", "b", "c"], ["b", "c"], [("remove", "/0", "a", None)]),
        (["a", "b"], ["z", "a", "b"], [("add", "/0", None, "z")]),
        ({7: {2, 1}}, {7: {1, 2}}, []),
        (1, 2, [("replace", "", 1, 2)]),
    ],
)
def test_watch_records_only_what_changed(recorded, before, after, expected):
    with dueprocess.run("a") as run, run.watch(iter([before, after]).__next__):
        run.message("user", "Go")
    assert story(*recorded())[-1] == ("state", expected)


def test_watch_records_the_damage_of_a_block_that_raises(recorded):
    rows = ["a"]
    with pytest.raises(KeyError), dueprocess.run("a") as run, run.watch(lambda: rows):
        rows.clear()
        raise KeyError
    assert story(*recorded()) == [("state", [("remove", "/0", "a", None)])]


async def async_snapshot():
    return {}


@pytest.mark.parametrize("snapshot", [[].pop, [{}].pop, async_snapshot], ids=["before", "after", "async"])
def test_a_failing_snapshot_is_a_gap_and_not_an_unchanged_state(recorded, caplog, snapshot):
    with dueprocess.run("a") as run, run.watch(snapshot):
        note("still runs")
    (run,) = recorded()
    assert [event.kind for event in run.events] == ["tool_call", "tool_result"]
    assert run.gaps
    assert "could not take a snapshot" in caplog.text


def test_an_unknown_role_is_named_in_the_log(recorded, caplog):
    with dueprocess.run("a") as run:
        run.message("customer", "Hi")
    assert "'customer' is not a role" in caplog.text


def test_without_instrument_the_agent_runs_and_is_told_once(fresh, caplog):
    with dueprocess.run("a") as run, run.watch(dict):
        run.message("user", "Hi")
        assert note("x") == "noted"
        run.finish(True)
    assert dueprocess.flush() is False
    assert caplog.text.count("nothing is recorded until dueprocess.instrument() is called") == 1
