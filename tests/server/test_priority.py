"""The pipeline gives way to decisions."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from dueprocess_collector.receiver_http import OTLP_PATHS
from dueprocess_server.priority import Priority, run_behind_requests


@pytest.mark.parametrize(("path", "pauses"), [("/api/v1/decisions", True), ("/v1/traces", False)])
def test_the_writer_pauses_until_a_decision_ends_even_in_an_error_and_for_no_other_request(monkeypatch, path, pauses):
    monkeypatch.setattr("dueprocess_server.priority._LONGEST_PAUSE", 120)
    priority, writer = Priority(), []

    async def app(*_):
        writer.append(pool.submit(priority.give_way))
        assert bool(wait(writer, 0.1 if pauses else 60).not_done) == pauses
        raise ConnectionError

    with ThreadPoolExecutor() as pool:
        with pytest.raises(ConnectionError):
            asyncio.run(priority.watching(app, OTLP_PATHS)({"path": path}, None, None))
        assert wait(writer, 60).done


def test_an_export_that_comes_during_a_decision_starts_after_it_and_other_requests_do_not_wait():
    ended = []

    async def app(scope, *_):
        if "decisions" in scope["path"]:
            await asyncio.sleep(0)
        ended.append(scope["path"])

    async def at_once(*paths):
        watched = Priority().watching(app, OTLP_PATHS)
        await asyncio.gather(*(watched({"path": path}, None, None) for path in paths))

    asyncio.run(at_once("/api/v1/decisions", "/v1/traces", "/healthz"))
    assert ended == ["/healthz", "/api/v1/decisions", "/v1/traces"]


@pytest.mark.skipif(sys.platform != "linux", reason="only there has a thread its own priority")
def test_a_worker_runs_behind_requests_and_leaves_other_threads_as_they_were():
    before = os.nice(0)
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(lambda: run_behind_requests() or os.nice(0)).result()
    assert (worker, os.nice(0)) == (min(before + 5, 19), before)
