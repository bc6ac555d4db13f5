"""How the judge worker hands runs to its judges, on a real store and stream, stepped by hand."""

import threading
from contextlib import closing

import pytest

from dueprocess_schemas.errors import Unavailable
from dueprocess_server.judging import judge as judging
from dueprocess_server.workers.judge import JudgeWorker
from dueprocess_server.workers.judge_process import Crashed
from dueprocess_storage.spans import count_spans
from tests.server.stepped import Pipeline
from tests.support.spans import finish, message, refund, request, span, tool
from tests.support.waiting import until


class Held(judging.BatchJudge):
    """Judges a batch only once it is let go, and may then fail."""

    def __init__(self, service):
        super().__init__(service.redactor, has_model=False)
        self.go, self.batches, self.failure = threading.Event(), [], None

    def judge(self, batch):
        self.batches.append(set(batch.job.requests))
        assert self.go.wait(120)
        if failure := self.failure:
            self.failure = None
            raise failure
        return super().judge(batch)


class Crashing(judging.BatchJudge):
    """Crashes on every batch that holds the run `fatal`."""

    def __init__(self, service):
        super().__init__(service.redactor, has_model=False)
        self.crashes = 0

    def judge(self, batch):
        if "fatal" in batch.job.requests:
            self.crashes += 1
            raise Crashed("the process ended")
        return super().judge(batch)


@pytest.fixture
def pipeline(store, tmp_path, refunds_policy):
    pipeline = Pipeline(store, tmp_path, policy=[str(refunds_policy)])
    with closing(pipeline.stream):
        yield pipeline


def announce(pipeline, *spans):
    pipeline.publish(*spans)
    pipeline.writer.step()
    pipeline.judge.step()


def test_a_run_is_in_one_job_at_a_time_and_is_not_committed_before_it_is_written(pipeline, monkeypatch):
    monkeypatch.setattr("dueprocess_server.workers.judge._RUNS_FOR_A_SECOND_JUDGE", 1)
    first, second = Held(pipeline.service), Held(pipeline.service)
    pipeline.judge = JudgeWorker(pipeline.service, [first, second])
    second.go.set()
    announce(pipeline, *refund(False, run="slow"))
    announced = pipeline.stream.lag("judge")
    announce(pipeline, finish(run="slow"), *refund(True, run="other"), finish(run="other"))
    while pipeline.run("other") is None:
        pipeline.judge.step()
    assert not any("slow" in batch for batch in second.batches)
    assert pipeline.stream.lag("judge") > announced

    first.go.set()
    pipeline.settle()
    assert pipeline.run("slow").corrupt_success


def test_a_batch_that_fails_is_judged_again_with_what_was_announced_meanwhile(pipeline):
    judge = Held(pipeline.service)
    judge.failure = Unavailable("away")
    pipeline.judge = JudgeWorker(pipeline.service, [judge])
    announce(pipeline, *refund(False, run="a"), *refund(False, run="b"), finish(run="b"))
    announce(pipeline, finish(run="a"))
    judge.go.set()
    with pytest.raises(Unavailable):
        pipeline.settle()
    pipeline.settle()
    assert [pipeline.run(run).corrupt_success for run in "ab"] == [True, True]


def test_a_run_that_our_code_fails_on_is_a_dead_letter_and_costs_no_other(pipeline, store, monkeypatch):
    assemble = judging.assemble_with_additions
    monkeypatch.setattr(
        judging, "assemble_with_additions", lambda run, seen: 1 / 0 if run == "b" else assemble(run, seen)
    )
    pipeline.send(*(span for run in "abc" for span in (*refund(False, run=run), finish(run=run))))
    assert [pipeline.run(run).verdict for run in "abc"] == ["violation", "unknown", "violation"]
    assert [row["reason"][:17] for row in store.query("SELECT reason FROM dead_letters")] == ["ZeroDivisionError"]


def test_a_run_that_crashes_its_judge_is_a_dead_letter_and_costs_no_other(pipeline, store):
    runs = [*"abcd", "fatal", *"efgh"]
    pipeline.judge = JudgeWorker(pipeline.service, [Crashing(pipeline.service)])
    pipeline.send(*(span for run in runs for span in (*refund(False, run=run), finish(run=run))))
    assert [run for run in runs if "not_judged" in [gap.kind for gap in pipeline.run(run).gaps]] == ["fatal"]
    assert [row["reason"] for row in store.query("SELECT reason FROM dead_letters")] == [
        "the process ended on this run"
    ]


def judged(pipeline, run):
    return until(lambda: pipeline.judge.step() or pipeline.run(run), f"{run} to be judged")


def test_small_runs_do_not_wait_behind_a_large_one(pipeline, monkeypatch):
    monkeypatch.setattr("dueprocess_storage.loading._LARGE_RUN", 10_000)
    first, second = Held(pipeline.service), Held(pipeline.service)
    pipeline.judge = JudgeWorker(pipeline.service, [first, second])
    first.go.set()
    calls = [tool("read_file", {"path": f"{n}.py"}, "pass", run="large") for n in range(20)]
    announce(pipeline, *calls, finish(run="large"), *refund(False, run="beside"), finish(run="beside"))
    until(lambda: pipeline.judge.step() or second.batches, "the large run to be taken")
    announce(pipeline, *refund(False, run="after"), finish(run="after"))
    assert [judged(pipeline, run).verdict for run in ("beside", "after")] == ["violation"] * 2
    assert pipeline.run("large") is None

    second.go.set()
    pipeline.settle()
    assert len(pipeline.run("large").events) == 40


def test_runs_that_do_not_fit_in_a_batch_are_judged_in_the_next(pipeline, monkeypatch):
    monkeypatch.setattr("dueprocess_storage.loading._BATCH_SIZE", 7000)
    pipeline.send(*(span for run in "abcde" for span in (*refund(False, run=run), finish(run=run))))
    assert [pipeline.run(run).verdict for run in "abcde"] == ["violation"] * 5


def test_projects_and_their_agents_take_turns(pipeline, monkeypatch):
    monkeypatch.setattr("dueprocess_server.workers.judge._BATCH_RUNS", 2)
    judge = Held(pipeline.service)
    pipeline.judge = JudgeWorker(pipeline.service, [judge])
    judge.go.set()
    for project, agent, runs in ("default", "busy", 6), ("default", "quiet", 1), ("other", "apart", 1):
        spans = [message("user", "Hello", trace=f"{agent:16}"[:15].encode() + bytes([n])) for n in range(runs)]
        pipeline.service.publish("traces", project, [request(*spans, agent=agent).SerializeToString()])
    pipeline.settle()
    agents = [sorted(bytes.fromhex(run).split()[0].decode() for run in batch) for batch in judge.batches]
    assert agents[:3] == [["busy", "quiet"], ["apart"], ["busy", "busy"]]


def test_among_many_open_runs_a_call_that_a_rule_covers_is_judged_at_once_and_other_turns_later(pipeline, monkeypatch):
    for name, value in {"_MANY_WAITING": 1, "_LONGEST_WAIT": 1e9, "_QUIET": 1e9}.items():
        monkeypatch.setattr(f"dueprocess_server.workers.judge.{name}", value)
    looks = {run: refund(False, run=run) for run in ("goes on", "refunds", "ends", "talks")}
    announce(pipeline, *(look for look, _ in looks.values()))
    announce(pipeline, looks["refunds"][1], finish(run="ends"), message("user", "Well?", run="talks"))
    assert judged(pipeline, "refunds").verdict == "violation"
    assert judged(pipeline, "ends").final
    assert pipeline.run("goes on") is pipeline.run("talks") is None

    monkeypatch.setattr("dueprocess_server.workers.judge._QUIET", 0)
    pipeline.settle()
    assert [len(pipeline.run(run).events) for run in ("goes on", "talks")] == [2, 3]


@pytest.mark.parametrize("is_raised", [False, True])
def test_a_call_that_only_a_minor_rule_covers_waits_unless_a_policy_raises_it(
    pipeline, tmp_path, monkeypatch, is_raised
):
    for name, value in {"_MANY_WAITING": 0, "_LONGEST_WAIT": 1e9, "_QUIET": 1e9}.items():
        monkeypatch.setattr(f"dueprocess_server.workers.judge.{name}", value)
    checks = "checks: {airline/one-call-at-a-time: {severity: major}}" * is_raised
    (tmp_path / "support.yaml").write_text(f"name: support\ninclude: airline\n{checks}")
    pipeline.restart(policy=[str(tmp_path / "support.yaml")])
    announce(pipeline, tool("think", {}, "", run="open"), *refund(True, run="ends"), finish(run="ends"))
    judged(pipeline, "ends")
    assert (pipeline.run("open") is not None) == is_raised


def test_a_trace_reaches_a_judge_only_once_it_has_an_agents_span(pipeline):
    root, turn = span("GET /chat", {"user.id": "ada"}), message("user", "Hello", run="named")
    pipeline.publish(root)
    pipeline.writer.step()
    assert pipeline.stream.lag("judge") == 0

    pipeline.send(message("user", "Hello", parent=root), turn)
    assert pipeline.run(root.trace_id.hex()).user == "ada"
    pipeline.send(*(span("SELECT", {"dueprocess.task": "late"}, parent=parent) for parent in (root, turn)))
    assert [pipeline.run(run).task for run in (root.trace_id.hex(), "named")] == ["late"] * 2


def test_a_flood_of_spans_holds_up_another_sender_by_one_batch_and_is_not_committed_early(pipeline, store, monkeypatch):
    monkeypatch.setattr("dueprocess_server.workers.writer._BATCH_SPANS", 3)
    flood = [request(span("GET /"), span("GET /"), agent="shop").SerializeToString() for _ in range(6)]
    pipeline.service.publish("traces", "default", flood)
    pipeline.writer.step()
    announce(pipeline, *refund(False, run="r"), finish(run="r"))
    assert judged(pipeline, "r").corrupt_success
    assert count_spans(store, "default") == 9
    pipeline.restart()
    pipeline.settle()
    assert count_spans(store, "default") == 15
