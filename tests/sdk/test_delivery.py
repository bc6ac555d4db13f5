import pytest

import dueprocess
from dueprocess import _pipeline
from tests.sdk.servers import story
from tests.support.waiting import until


def say(*texts):
    with dueprocess.run("a") as run:
        for text in texts:
            run.message("user", text)


@pytest.mark.parametrize(
    ("suffix", "path"),
    [("", "/v1/traces"), ("/", "/v1/traces"), ("/v1/traces", "/v1/traces"), ("/watch", "/watch/v1/traces")],
)
def test_the_endpoint_may_be_a_base_or_a_full_url(fresh, sink, suffix, path):
    dueprocess.instrument(endpoint=sink.url + suffix, key="k-1")
    say("Hi")
    assert dueprocess.flush(60)
    assert {(path, headers["authorization"]) for path, headers in sink.requests} == {(path, "Bearer k-1")}


def test_the_environment_gives_the_endpoint_and_key(fresh, sink, monkeypatch):
    monkeypatch.setenv("DUEPROCESS_ENDPOINT", sink.url)
    monkeypatch.setenv("DUEPROCESS_KEY", "k-2\n")
    dueprocess.instrument()
    say("Hi")
    assert dueprocess.flush(60)
    assert sink.requests[0][1]["authorization"] == "Bearer k-2"


def test_the_hosts_otel_variables_neither_leak_nor_limit(fresh, sink, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20abc,x-vendor-key=def")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "20")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    dueprocess.instrument(agent="a" * 30, endpoint=sink.url)
    say("long " * 20)
    assert dueprocess.flush(60)
    assert not {"authorization", "x-vendor-key"} & {name.lower() for name in sink.requests[0][1]}
    assert (sink.run().agent, story(sink.run())) == ("a" * 30, [("user", "long " * 20)])


@pytest.mark.parametrize("endpoint", ["localhost:4318", "grpc://127.0.0.1:4317", "kafka://", "http://["])
def test_an_unusable_endpoint_is_explained_and_not_raised(fresh, caplog, endpoint):
    dueprocess.instrument(endpoint=endpoint)
    say("Hi")
    assert dueprocess.flush() is False
    assert "instrument() had no effect" in caplog.text


def test_an_event_is_sent_while_its_run_is_open_with_no_flush(recorded, sink):
    with dueprocess.run("a") as run:
        run.message("user", "Hi")
        assert story(*until(sink.runs)) == [("user", "Hi")]


def test_a_burst_waits_out_a_hanging_service_and_arrives_whole(recorded, sink):
    sink.open.clear()
    say(*map(str, range(5000)))
    assert dueprocess.flush(timeout=0.1) is False
    sink.open.set()
    assert story(*recorded()) == [("user", str(number)) for number in range(5000)]


def test_back_pressure_is_retried(recorded, sink):
    sink.statuses = [503]
    say("Hi")
    assert story(*recorded()) == [("user", "Hi")]


def test_refused_spans_are_counted_fail_one_flush_and_leave_a_gap(recorded, sink, caplog):
    sink.statuses = [401]
    dueprocess.run("a").message("user", "lost")
    assert dueprocess.flush(60) is False
    assert "dropped 1 span (1 in all)" in caplog.text
    assert "check the endpoint and the key" in caplog.text
    say("kept")
    (run,) = recorded()
    assert story(run) == [("user", "kept")]
    assert run.gaps


def test_a_full_queue_drops_the_newest_and_its_run_shows_a_gap(recorded, sink, caplog, monkeypatch):
    monkeypatch.setattr(_pipeline, "MOST_SPANS", 3)
    sink.open.clear()
    run = dueprocess.run("a")
    for text in "12345":
        run.message("user", text)
    sink.open.set()
    assert dueprocess.flush(60) is False
    assert "the queue is full" in caplog.text
    run.finish(True)
    (found,) = recorded()
    assert story(found) == [("user", text) for text in "123"]
    assert found.gaps


def test_large_spans_are_split_over_requests_and_a_huge_one_is_clipped(recorded, sink):
    say(*(letter * (3 << 20) for letter in "abc"), "d" * (33 << 20))
    (run,) = recorded()
    assert max(map(len, sink.bodies)) <= 32 << 20
    assert len(sink.bodies) >= 4
    assert [event.text[0] for event in run.events] == list("abcd")
    assert run.gaps
