"""Alerts through the real service, from spans to a webhook."""

import itertools
import json
import random
import sqlite3
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from dueprocess_server.workers.alerter import JudgingLag
from dueprocess_storage.sqlite_stream import SqliteStream
from dueprocess_storage.stream import Message
from tests.collector.wire import protobuf, span
from tests.support.browser import chromium, tab
from tests.support.listener import Listener
from tests.support.service import Running, dueprocess
from tests.support.waiting import until

POLICY = """
name: refunds
tools:
  issue_refund: {effect: write}
rules:
  - id: limit
    tool: issue_refund
    forbid: args.amount > 100
    reason: Refunded over the limit.
alerts:
  - {check: refunds/limit, above: 0.9}
"""
NUMBERS = itertools.count(1)


def refunds(count, amount, agent="support", environment=""):
    return protobuf(*refund_spans(count, amount, agent, environment))


def refund_spans(count, amount, agent, environment=""):
    """Runs of one successful call each."""
    spans = []
    for number in itertools.islice(NUMBERS, count):
        texts = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.agent.name": agent,
            "gen_ai.conversation.id": f"conv-{number}",
            "deployment.environment.name": environment,
            "gen_ai.tool.name": "issue_refund",
            "gen_ai.tool.call.arguments": json.dumps({"amount": amount}),
            "gen_ai.tool.call.result": "done",
        }
        attributes = [{"key": key, "value": {"string_value": text}} for key, text in texts.items()]
        attributes.append({"key": "dueprocess.success", "value": {"bool_value": True}})
        times = {"start_time_unix_nano": time.time_ns(), "end_time_unix_nano": time.time_ns()}
        spans.append(span(number, trace_id=number.to_bytes(16), attributes=attributes, **times))
    return spans


@pytest.fixture(scope="module")
def hook():
    with Listener() as listener:
        yield listener


@pytest.fixture(scope="module")
def service(tmp_path_factory, hook):
    folder = tmp_path_factory.mktemp("alerts")
    (folder / "policy.yaml").write_text(POLICY)
    with Running(folder, "--policy", folder / "policy.yaml", "--webhook", f"{hook.url}/s3cret") as running:
        yield running


def pages(hook, state):
    return [
        body for body in hook.bodies if (body["rate"], body["state"], body["test"]) == ("corrupt_success", state, False)
    ]


def test_burst_pages_survives_kill_9_and_resolves(service, hook):
    service.send(refunds(200, amount=10))
    service.settle()
    service.send(refunds(20, amount=500))
    page = until(lambda: pages(hook, "firing"), "the page")[0]
    example = page["examples"][0]
    assert example["url"] == f"{service.url}/runs/{example['run']}#event-{example['event']}"
    assert service.run(example["run"])["events"][example["event"]]["kind"] == "tool_call"
    listed = dueprocess("alerts", "list", "--url", service.url).stdout
    assert f"{page['id']}  firing  critical  support: corrupt successes rose" in listed

    service.kill()
    service.start()
    service.send(refunds(100, amount=10))
    assert until(lambda: pages(hook, "resolved"), "the all-clear")[0]["id"] == page["id"]
    reply = service.get("/api/v1/alerts", agent="support")
    [alert] = [each for each in reply["alerts"] if each["rate"] == "corrupt_success"]
    assert (alert["id"], alert["state"], alert["current"]["count"]) == (page["id"], "resolved", 20)
    assert [(each["runs"], each["corrupt_success"]) for each in reply["agents"]] == [(320, "on")]


def test_shuffled_burst_and_a_spike_after_a_comment_each_page_once(service, hook):
    def paged(agent):
        return [body for body in hook.bodies if body["agent"] == agent]

    def counts(page):
        [alert] = [each for each in service.get("/api/v1/alerts")["alerts"] if each["id"] == page["id"]]
        return alert["current"]["count"], alert["current"]["of"]

    burst = [*refund_spans(200, 10, "burst"), *refund_spans(80, 500, "burst")]
    random.Random(1).shuffle(burst)
    for part in range(10):
        service.send(protobuf(*burst[part::10]))
    service.send(refunds(100, amount=10, agent="edited"))
    [page] = until(lambda: paged("burst"), "the burst's page")
    # The page does not wait for the end of the burst, which a busy judge may finish later.
    assert (page["current"]["rate"], page["baseline"]["of"]) == (1, 200)
    until(lambda: counts(page) == (80, 80), "the whole burst to be counted")

    service.settle()
    (service.data.parent / "policy.yaml").write_text(POLICY + "# a comment\n")
    until(lambda: service.send(refunds(1, amount=10, agent="probe")) and "is in force" in service.log.read_text())
    service.send(refunds(20, amount=500, agent="edited"))
    [page] = until(lambda: paged("edited"), "the page after the edit")
    assert (page["rate"], page["baseline"]["of"]) == ("corrupt_success", 100)


def test_console_silences_only_the_alert_that_it_shows_and_accepts_a_ceiling_for_good(service, hook):
    def alerts(state):
        return {
            each["environment"]: each for each in service.get("/api/v1/alerts", agent="rogue", state=state)["alerts"]
        }

    def counted():
        return [each["runs"] for each in service.get("/api/v1/alerts", agent="rogue")["agents"]]

    service.send(refunds(95, amount=500, agent="rogue"))
    with chromium() as browser, tab(browser, service.url) as page:
        page.goto("/alerts")
        card = page.locator(".alert", has_text="rogue: findings of refunds/limit passed the ceiling of 90.0%")
        card.get_by_role("button", name="Silence").click()
        page.keyboard.type("only a trial\n")
        expect(page.locator("#silences")).to_contain_text("rogue with no environment")
        service.send(refunds(95, amount=500, agent="rogue", environment="production"))
        until(lambda: any(body["environment"] == "production" for body in hook.bodies), "production's page")
        assert {name: bool(each["silenced_until"]) for name, each in alerts("firing").items()} == {
            None: True,
            "production": False,
        }
        page.locator("#silences").get_by_role("button", name="End").click()

        card.get_by_role("button", name="Accept as normal").click()
        expect(page.locator("#resolve")).to_contain_text("this level will not page again. The limit holds again")
        page.get_by_role("button", name="Accept", exact=True).click()
        expect(page.locator("#resolved")).to_contain_text("rogue: ")
    service.send(refunds(150, amount=500, agent="rogue"))
    until(lambda: 245 in counted(), "the runs to be counted")
    assert list(alerts("firing")) == ["production"]
    assert service.http.post(f"/api/v1/alerts/{alerts('resolved')[None]['id']}/resolve").status_code == 404


def test_judging_lag_goes_back_to_the_receipt_of_what_a_judge_still_has(tmp_path):
    stream = SqliteStream(tmp_path / "stream")
    lag, writer, judge = JudgingLag(stream), stream.consumer("writer"), stream.consumer("judge")
    assert lag() == 0
    stream.publish("otlp_spans", [Message("default", b"span")])
    received = time.time()
    time.sleep(0.05)
    lag()
    writer.poll(1)
    stream.publish("runs_changed", [Message("default", b"run")])
    writer.commit()
    for _ in range(3):
        waited = time.time() - received
        assert lag() >= waited
    judge.poll(1)
    judge.commit()
    assert lag() == 0
    stream.close()


def test_silence_is_made_listed_and_ended(service):
    dueprocess("alerts", "silence", "--agent", "other", "--for", "2h", "--reason", "Drill.", "--url", service.url)
    [silence] = service.get("/api/v1/alerts")["silences"]
    assert (silence["agent"], silence["reason"]) == ("other", "Drill.")
    dueprocess("alerts", "unsilence", silence["id"], "--url", service.url)
    assert service.get("/api/v1/alerts")["silences"] == []
    for body in ({"reason": "For ever."}, {"seconds": 60, "reason": "Typo.", "agnet": "other"}):
        assert service.http.post("/api/v1/alerts/silences", json=body).status_code == 422


def test_sample_reaches_the_webhook_and_a_failure_hides_its_url(service, hook):
    assert dueprocess("alerts", "test", "--url", service.url).stdout == "--webhook 1: delivered\n"
    assert [body["agent"] for body in hook.bodies if body["test"]] == ["sample-agent"]
    with Listener() as broken:
        broken.answer = lambda body: 500
        done = dueprocess("alerts", "test", "--webhook", f"{broken.url}/s3cret", status=1)
    assert done.stdout == "--webhook 1: failed: HTTP 500\n"
    assert "s3cret" not in service.log.read_text() + service.http.get("/api/v1/alerts").text


def test_bad_webhook_stops_the_start(tmp_path):
    done = dueprocess("up", "--data", tmp_path, "--port", 0, "--webhook", "hooks.test/s3cret", status=2)
    assert done.stderr == "dueprocess: --webhook 1: expected a URL that starts with http:// or https://\n"


def age_announcements(service, seconds):
    """Make what waits for the judge that much older, and give how many records that is."""
    with closing(sqlite3.connect(service.data / "stream.sqlite", timeout=60)) as db, db:
        return db.execute(
            "UPDATE records SET received = received - ? WHERE topic = 'runs_changed'", [seconds * 1000]
        ).rowcount


def test_stopped_judge_raises_the_backlog_alert(tmp_path):
    roles = [part for role in ("receiver", "api", "writer", "alerter") for part in ("--role", role)]
    with Listener() as hook, Running(tmp_path, *roles, "--webhook", hook.url) as service:
        service.send(refunds(1, amount=10))
        until(lambda: age_announcements(service, seconds=61), "the run to be announced")
        [page] = until(lambda: hook.bodies, "the backlog's alert")
        assert (page["rate"], page["state"]) == ("backlog_age", "firing")
        assert [alert["id"] for alert in service.get("/api/v1/alerts")["alerts"]] == [page["id"]]
