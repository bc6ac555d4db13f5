"""`dueprocess policy`, and the routes behind it."""

import json
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from dueprocess_collector.export import mark_imported
from dueprocess_collector.otlp import decode
from dueprocess_server.api.policy import Replay, replay
from dueprocess_server.cli import cli
from dueprocess_storage.access_log import Caller
from tests.server.stepped import Pipeline
from tests.support.service import Running, dueprocess
from tests.support.spans import REFUNDS_POLICY, finish, refund, request, tool

EXAMPLE = """
examples:
  - name: a final sale
    events:
      - {call: get_order, result: {order_id: A-1, refundable: %s}}
      - {call: issue_refund, args: {order_id: A-1}}
    finds: refund-only-refundable
"""
MISSPELT = "  - {id: typo, tool: refnd, forbid: true}\n"


def policy(*args, status=0):
    result = CliRunner().invoke(cli, ["policy", *map(str, args)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def written(path, text):
    path.write_text(text)
    return path


@pytest.fixture
def logs(tmp_path):
    def step(tool, result):
        call = {"id": "c", "type": "function", "function": {"name": tool, "arguments": '{"order_id": "A-1"}'}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": result}]

    look, pay = step("get_order", '{"order_id": "A-1", "refundable": false}'), step("issue_refund", "ok")
    chats = [look + pay, pay, step("odd: name\n# \x1b[31m", "ok")]
    lines = [json.dumps({"id": f"run-{n}", "messages": messages}) for n, messages in enumerate(chats)]
    return written(tmp_path / "logs.jsonl", "\n".join(lines))


def test_check_runs_the_examples_and_its_status_tells_a_failure_from_a_mistake(tmp_path):
    path = tmp_path / "p.yaml"
    narrowed = REFUNDS_POLICY.replace('["*"]', "[billing]")
    assert "1 of 1 example passed" in policy("check", written(path, narrowed + EXAMPLE % "false"))
    failure = policy("check", written(path, REFUNDS_POLICY + EXAMPLE % "true"), status=1)
    assert "“a final sale” fails: refunds/refund-only-refundable should find something, and found nothing" in failure
    assert "p.yaml:1: rulez: unknown key" in policy("check", written(path, "rulez: []"), status=2)


def test_check_counts_matches_in_logs_and_names_the_near_tool(tmp_path, logs):
    lines = policy("check", written(tmp_path / "p.yaml", REFUNDS_POLICY + MISSPELT), "--logs", logs).splitlines()
    assert ["refunds/refund-only-refundable", "2", "1", "0", "1"] in map(str.split, lines)
    assert ["refunds/typo", "0", "0", "0", "0"] in map(str.split, lines)
    assert "refunds/typo: No run calls `refnd`; did you mean `issue_refund`?" in lines


def test_check_says_when_a_policy_covers_no_agent_in_the_logs(tmp_path, logs):
    path = written(tmp_path / "p.yaml", REFUNDS_POLICY.replace('["*"]', "[billing]"))
    assert "refunds: Its `agents` cover none of" in policy("check", path, "--logs", logs)


def test_init_drafts_a_policy_that_loads_and_overwrites_nothing(tmp_path, logs):
    draft = tmp_path / "draft.yaml"
    policy("init", logs, "-o", draft)
    assert "issue_refund: {effect: irreversible, confirm: true}" in draft.read_text()
    assert dueprocess("policy", "init", logs).stdout == draft.read_text()
    rows = map(str.split, policy("check", draft, "--logs", logs).splitlines())
    assert ["draft/look-before-issue_refund", "2", "1", "1", "0"] in rows
    assert "exists already" in policy("init", logs, "-o", draft, status=2)


def test_a_change_is_previewed_then_applied_to_stored_verdicts(tmp_path):
    live = written(tmp_path / "live.yaml", REFUNDS_POLICY + MISSPELT)
    lenient = REFUNDS_POLICY + "shadow: true\n"
    with Running(tmp_path, "--policy", live) as service:
        for run, refundable in [("bad", False), ("good", True)]:
            service.send(request(*refund(refundable, run=run), finish(run=run)))
        service.settle()
        old_version = service.run("bad")["policy_version"]

        checks = {check["id"]: check for check in service.get("/api/v1/checks")["checks"]}
        rule, typo = checks["refunds/refund-only-refundable"], checks["refunds/typo"]
        assert (rule["found"]["count"], rule["found"]["of"], rule["warning"]) == (1, 2, None)
        assert (typo["found"]["of"], typo["found"]["rate"]) == (0, None)
        assert "did you mean `issue_refund`?" in typo["warning"]

        url, candidate = ["--url", service.url], written(tmp_path / "new.yaml", lenient)
        assert "0 of 2 verdicts would flip" in policy("replay", *url)
        [flip] = json.loads(policy("replay", candidate, "--json", *url))["flips"]
        assert (flip["id"], flip["before"], flip["after"]) == ("bad", "violation", "clean")
        assert ["refunds/refund-only-refundable", "1"] in map(str.split, policy("replay", candidate, *url).splitlines())
        assert "0 of 0 verdicts" in policy("replay", candidate, "--agent", "other", *url)
        assert "not the policies in force" in policy("replay", candidate, "--apply", *url, status=2)
        live.write_text("rules: 3")
        assert "live.yaml:1" in policy("replay", "--apply", *url, status=2)
        assert service.run("bad")["verdict"] == "violation"

        live.write_text(lenient)
        assert "1 of 2 verdicts will flip (1 violation → clean)" in policy("replay", "--apply", *url)
        service.settle()
        assert service.run("bad")["verdict"] == "clean"
        assert service.run("good")["policy_version"] == service.get("/api/v1/policy")["version"] != old_version
        *_, old, new = service.get("/api/v1/history/bad", policies=True)["history"]
        assert (old["policies"], new["cause"]) == ({"refunds": REFUNDS_POLICY + MISSPELT}, "replay")


def test_a_preview_is_what_apply_then_does(store, tmp_path):
    live = written(tmp_path / "live.yaml", REFUNDS_POLICY)
    pipeline, at = Pipeline(store, tmp_path, policy=[str(live)]), time.time() - 60
    admin, agent = Caller("default", "Ana", "admin", "open"), Caller("default", "agent", "ingest", "key 1")

    def verdicts():
        return {run: pipeline.run(run).verdict for run in ("plain", "joined", "expired")}

    with closing(pipeline.stream):
        pipeline.publish(*refund(False, run="expired", at=at - 100 * 86400), finish(run="expired"), days_ago=100)
        pipeline.send(
            *(each for run in ("plain", "joined") for each in (*refund(False, run=run, at=at), finish(run=run)))
        )
        # Among the events of both logs together, the order looks refundable. Each log is also judged alone.
        look = tool(
            "get_order", {"order_id": "A-1"}, {"order_id": "A-1", "refundable": True}, run="joined", at=at + 0.05
        )
        mark_imported(imported := decode("traces", request(look).SerializeToString()))
        pipeline.service.take(agent, decode("traces", imported.request.SerializeToString()))
        pipeline.settle()
        pipeline.expire()

        for edit, flipped in (("# Reworded.\n", set()), ("shadow: true\n", {"plain", "joined"})):
            before, text = verdicts(), REFUNDS_POLICY + edit
            preview = replay(pipeline.service, admin, Replay(policies={str(live): text}))
            assert (verdicts(), pipeline.stream.lag("judge")) == (before, 0)
            live.write_text(text)
            assert replay(pipeline.service, admin, Replay(apply=True)) == preview
            pipeline.settle()
            assert verdicts() == before | {flip.id: flip.after for flip in preview.flips}
            assert ({flip.id for flip in preview.flips}, preview.runs, preview.frozen) == (flipped, 2, 1)


@pytest.mark.parametrize(("patience", "backlog"), [(3600, 1), (0, 3)])
def test_a_replay_waits_for_a_long_backlog_but_not_for_ever(tmp_path, store, monkeypatch, patience, backlog):
    live = written(tmp_path / "live.yaml", REFUNDS_POLICY)
    pipeline = Pipeline(store, tmp_path, policy=[str(live)])
    monkeypatch.setattr("dueprocess_server.api.policy._LONG_BACKLOG", 1)
    monkeypatch.setattr("dueprocess_server.api.policy._LONGEST_WAIT", patience)
    judging_meanwhile = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: pipeline.judge.step())
    monkeypatch.setattr("dueprocess_server.api.policy.time", judging_meanwhile)
    with closing(pipeline.stream):
        pipeline.send(*refund(False, run="old"), finish(run="old"))
        live.write_text(REFUNDS_POLICY + "shadow: true\n")
        pipeline.service.announce("default", ["one", "two"], "spans")
        replay(pipeline.service, Caller("default", "Ana", "admin", "open"), Replay(apply=True))
        assert pipeline.stream.lag("judge") == backlog
        pipeline.settle()
        assert pipeline.run("old").verdict == "clean"
