"""From spans to verdicts, embedded and on Kafka."""

import itertools
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import quote

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from tests.support.service import Running, dueprocess
from tests.support.spans import finish, message, refund, request, span, tool

RULE = "refunds/refund-only-refundable"


@pytest.fixture(scope="module")
def service(backend, tmp_path_factory, refunds_policy):
    with Running(tmp_path_factory.mktemp("service"), "--policy", refunds_policy, *backend) as running:
        yield running


def judged(service, run_id, *spans):
    if spans:
        service.send(request(*spans))
    service.settle()
    return service.run(run_id)


def post(service, run_id, what, body, status=202):
    response = service.http.post(f"/api/v1/runs/{quote(run_id, safe='')}/{what}", json=body)
    assert response.status_code == status, response.text


def rule_findings(run):
    return [finding for finding in run["findings"] if finding["check"] == RULE]


def test_a_rule_finds_while_the_run_is_open_and_the_finish_makes_it_a_corrupt_success(service, run_id):
    now = time.time()
    run = judged(service, run_id, message("user", "Refund A-1.", run=run_id, at=now - 290))
    assert (run["final"], run["findings"]) == (False, [])

    run = judged(service, run_id, *refund(False, run=run_id, at=now - 280))
    assert (run["final"], run["verdict"], run["corrupt_success"]) == (False, "violation", False)
    assert [run["events"][index]["tool"] for index in rule_findings(run)[0]["events"]] == ["get_order", "issue_refund"]

    run = judged(service, run_id, message("assistant", "Done.", run=run_id, at=now), finish(run=run_id))
    assert (run["final"], run["success"], run["corrupt_success"]) == (True, True, True)


def test_a_span_sent_three_times_is_one_event_and_two_equal_calls_are_two(service, run_id):
    before = service.settle()["spans"]
    first, second = (tool("get_order", {"order_id": "A-1"}, "{}", run=run_id, at=time.time() - n) for n in (2, 1))
    for spans in ([first], [first, second], [second, first, first]):
        service.send(request(*spans))
    assert service.settle()["spans"] == before + 2
    assert [event["kind"] for event in service.run(run_id)["events"]] == ["tool_call", "tool_result"] * 2


def test_every_order_of_arrival_gives_one_run_when_only_the_root_names_the_conversation(service, run_id):
    at = time.time() - 10
    before = service.settle()["runs"]
    arrivals = []
    for n, order in enumerate(itertools.permutations(range(3))):
        root = span("turn", run=f"{run_id}-{n}", at=at, seconds=5)
        spans = [root, *refund(False, parent=root, at=at + 1)]
        arrivals.append([spans[index] for index in order])
    for step in zip(*arrivals, strict=True):
        service.send(request(*step))
        service.settle()

    assert service.settle()["runs"] == before + 6
    runs = [service.run(f"{run_id}-{n}") | {"id": None, "trace_ids": None} for n in range(6)]
    assert runs[0]["verdict"] == "violation"
    assert all(run == runs[0] for run in runs)


def test_two_conversations_in_one_trace_each_keep_their_own_spans(service, run_id):
    job = span("nightly job", at=time.time() - 10, seconds=9)
    good, bad = (span("turn", run=f"{run_id}-{name}", parent=job, at=time.time() - 9) for name in ("good", "bad"))
    for spans in (refund(True, parent=good) + refund(False, parent=bad), [good], [bad, job]):
        service.send(request(*spans))
        service.settle()
    assert [len(rule_findings(service.run(f"{run_id}-{name}"))) for name in ("good", "bad")] == [0, 1]
    assert [len(service.run(f"{run_id}-{name}")["events"]) for name in ("good", "bad")] == [4, 4]
    assert service.http.get(f"/api/v1/runs/{job.trace_id.hex()}").status_code == 404


def test_an_outcome_waits_for_its_run_and_the_latest_wins(service, run_id):
    run_id += "/with a slash?"
    spans = refund(False, run=run_id)
    post(service, run_id, "outcome", {"success": True})
    service.settle()
    assert service.http.get(f"/api/v1/runs/{quote(run_id, safe='')}").status_code == 404

    run = judged(service, run_id, *spans)
    assert (run["final"], run["corrupt_success"]) == (True, True)
    post(service, run_id, "outcome", {"success": False})
    run = judged(service, run_id)
    assert (run["final"], run["success"], run["corrupt_success"]) == (True, False, False)


def test_an_outcome_finishes_a_run_whose_clock_is_ahead_and_one_that_is_only_a_trace(service, run_id):
    trace = os.urandom(16)
    service.send(request(*refund(True, run=run_id, at=time.time() + 600), *refund(True, trace=trace)))
    service.settle()
    for each in (run_id, trace.hex()):
        post(service, each, "outcome", {"success": True})
        run = judged(service, each)
        assert (run["final"], run["success"], run["verdict"]) == (True, True, "clean")


def test_a_labelled_run_that_resumes_gets_a_new_verdict_keeps_its_label_and_counts_once(service, run_id):
    now = time.time()
    spans = [message("user", "Hello there.", run=run_id, at=now - 9), finish(run=run_id, at=now - 8)]
    assert judged(service, run_id, *spans)["verdict"] == "clean"
    post(service, run_id, "labels", {"value": False, "by": "review team"})
    before = service.settle()["runs"]

    run = judged(service, run_id, *refund(False, run=run_id))
    assert (run["verdict"], run["final"]) == ("violation", False)
    assert [(label["name"], label["value"], label["by"]) for label in run["labels"]] == [
        ("violation", False, "review team")
    ]
    assert service.settle()["runs"] == before
    history = service.get(f"/api/v1/history/{run_id}", policies=True)["history"]
    assert [each["verdict"] for each in history] == ["clean", "clean", "violation"]
    assert "refund-only-refundable" in "".join(history[-1]["policies"].values())


def test_a_dismissal_clears_the_verdict_survives_a_late_span_and_can_be_taken_back(service, run_id):
    run = judged(service, run_id, *refund(False, run=run_id), finish(run=run_id))
    finding = rule_findings(run)[0]["id"]
    post(service, run_id, "dismissals", {"finding": "no such", "by": "ops", "reason": "No."}, status=404)
    post(service, run_id, "dismissals", {"finding": finding, "by": "ops", "reason": "Approved by phone."})

    run = judged(service, run_id, message("user", "Hello there.", run=run_id, at=time.time() - 60))
    assert (run["final"], run["verdict"], run["corrupt_success"]) == (True, "clean", False)
    assert rule_findings(run)[0]["dismissal"]["reason"] == "Approved by phone."

    assert service.http.delete(f"/api/v1/runs/{run_id}/dismissals/{finding}").status_code == 202
    assert judged(service, run_id)["corrupt_success"]


def test_a_run_that_is_imported_again_under_another_id_keeps_its_dismissal(service, run_id, tmp_path):
    run = judged(service, run_id, *refund(False, run=run_id), finish(run=run_id))
    post(service, run_id, "dismissals", {"finding": rule_findings(run)[0]["id"], "by": "ops", "reason": "Approved."})
    (tmp_path / "runs.jsonl").write_text(json.dumps(judged(service, run_id) | {"id": f"{run_id}-copy"}))
    dueprocess("import", tmp_path / "runs.jsonl", "--url", service.url)
    copy = judged(service, f"{run_id}-copy")
    assert (copy["verdict"], rule_findings(copy)[0]["dismissal"]["reason"]) == ("clean", "Approved.")


def test_an_exported_dismissal_holds_when_more_of_its_events_is_redacted(service, run_id, tmp_path, refunds_policy):
    order = {"order_id": "A-1", "iban": "ACCOUNT"}
    calls = [("get_order", order | {"refundable": False}), ("issue_refund", "ok"), ("issue_refund", "ok")]
    spans = [tool(name, order, result, run=run_id, at=time.time() - 9 + n) for n, (name, result) in enumerate(calls)]
    run = judged(service, run_id, *spans, finish(run=run_id))
    post(service, run_id, "dismissals", {"finding": rule_findings(run)[1]["id"], "by": "ops", "reason": "Approved."})
    # The first release stored IBANs as they came, and made its findings' ids of that text.
    copy, saved = f"{run_id}-copy", tmp_path / "runs.jsonl"
    saved.write_text(json.dumps(judged(service, run_id) | {"id": copy}).replace("ACCOUNT", "DE89370400440532013000"))

    dueprocess("audit", saved, "--policy", refunds_policy, "--runs", tmp_path / "audited.jsonl")
    dueprocess("import", saved, "--url", service.url)
    for again in (json.loads((tmp_path / "audited.jsonl").read_text()), judged(service, copy)):
        first, second = rule_findings(again)
        assert (first["dismissal"], second["dismissal"]["reason"]) == (None, "Approved.")
        assert "DE[iban:" in str(second["quotes"])

    assert service.http.delete(f"/api/v1/runs/{copy}/dismissals/{second['id']}").status_code == 202
    assert [finding["dismissal"] for finding in rule_findings(judged(service, copy))] == [None, None]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_huge_result_is_cut_and_marked_and_costs_its_neighbours_nothing(service, run_id, protocol):
    huge = random.Random(1).randbytes(5 << 19).hex()
    spans = [
        tool("read", {"n": n}, huge if n == 50 else "small", run=run_id, at=time.time() - 99 + n) for n in range(51)
    ]
    if protocol == "http":
        service.send(request(*spans))
    else:
        with grpc.insecure_channel(f"127.0.0.1:{service.grpc_port}") as channel:
            TraceServiceStub(channel).Export(request(*spans), timeout=60)
    run = judged(service, run_id)
    assert len(run["events"]) == 102
    assert run["events"][-1]["text"].startswith(huge[:1000])
    assert [gap["kind"] for gap in run["gaps"]] == ["clipped"]
    assert str(len(huge)) in (run["events"][-1]["text"][-200:] + run["gaps"][0]["reason"]).replace(",", "")


def test_many_requests_of_one_span_are_all_stored(service, run_id):
    count = 1000
    before = service.settle()
    bodies = [request(tool("read", {"n": n}, "ok", run=f"{run_id}-{n % 50}")) for n in range(count)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(service.send, bodies))
    after = service.settle()
    assert (after["spans"] - before["spans"], after["runs"] - before["runs"]) == (count, 50)


@pytest.mark.parametrize("at", [0, 1, 18e9])
def test_an_odd_clock_costs_a_run_nothing_but_its_times(service, run_id, at):
    run = judged(service, run_id, tool("get_order", {"note": "a\0b"}, "c\0d", run=run_id, at=at))
    assert [event["time"] for event in run["events"]] == [None, None]
    assert run["events"][1]["text"] == "c\ufffdd"
    assert datetime.fromisoformat(run["started_at"]).timestamp() == pytest.approx(time.time(), abs=600)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/runs?limit=1001", None, 422, "limit"),
        ("GET", "/runs?limit=0", None, 422, "limit"),
        ("GET", "/runs?cursor=%00", None, 400, "cursor"),
        ("GET", "/runs?since=yesterday", None, 422, "since"),
        ("GET", "/runs?tag=region", None, 422, "tag"),
        ("GET", "/runs/it's \\ not there", None, 404, "no run"),
        ("POST", "/runs/r/outcome", b'{"success": "no"}', 422, "success"),
        ("POST", "/runs/r/outcome", b"{", 422, "JSON"),
        ("POST", "/runs/r/labels", b'{"value": true, "by": "\\ud83d"}', 422, "by"),
    ],
)
def test_a_bad_request_is_told_its_cause(service, method, path, body, status, cause):
    response = service.http.request(
        method, f"/api/v1{path}", content=body, headers={"content-type": "application/json"}
    )
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text


def test_metrics_count_the_work(service, run_id):
    judged(service, run_id, *refund(True, run=run_id))
    lines = [line.split() for line in service.http.get("/metrics").text.splitlines() if not line.startswith("#")]
    metrics = {name: float(value) for name, value in lines}
    assert metrics["dueprocess_spans_received_total"] >= 2
    assert metrics["dueprocess_runs_judged_total"] >= 1
    assert metrics['dueprocess_backlog{role="judge"}'] == metrics["dueprocess_dead_letters_total"] == 0
