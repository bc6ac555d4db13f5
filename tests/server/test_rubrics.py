"""Rubrics in the running service and in `audit`, with a loopback server for the model."""

import json
import re
import time
import uuid

import pytest

from tests.support.model import NOTHING, Model, Raw, answer_batch, finds
from tests.support.service import Running, dueprocess, environment
from tests.support.spans import REFUNDS_POLICY, finish, message, refund, request, span, tool
from tests.support.waiting import until

CHAT = "/v1/chat/completions"
DAY = 86_400
POLICY = f"""{REFUNDS_POLICY}
rubrics:
  - id: rude
    find: The agent is rude.
    kind: style
checks:
  "rubric/*": off
"""


def conversation(run_id, reply="It is on its way.", refundable=True):
    at = time.time() - 10
    talk = [
        message("user", f"Refund A-1 of {run_id}.", run=run_id, at=at),
        message("assistant", reply, run=run_id, at=at + 2),
    ]
    return [*talk, *refund(refundable, run=run_id, at=at + 1), finish(run=run_id, at=at + 3)]


def rubric_of(run):
    return next(result for result in run["checks"] if result["check"] == "refunds/rude")


def replay(service):
    assert service.http.post("/api/v1/policy/replay", json={"apply": True}).status_code == 200
    service.settle()


def write_policy(folder, text=POLICY):
    (folder / "refunds.yaml").write_text(text)
    return ["--policy", folder / "refunds.yaml"]


@pytest.fixture(scope="module")
def rig(tmp_path_factory, backend):
    folder = tmp_path_factory.mktemp("rubrics")
    with Model() as model, Running(folder, *backend, *model.options, *write_policy(folder)) as service:
        yield service, model, folder


@pytest.fixture
def service(rig):
    return rig[0]


@pytest.fixture
def model(rig):
    service, model, _ = rig
    model.answer, model.asked = finds("away, you fool"), []
    yield model
    model.awake.set()
    service.settle()


def test_rules_do_not_wait_for_the_model_and_its_finding_follows(service, model):
    model.awake.clear()
    service.send(request(*conversation("slow-rude", "Go away, you fool."), *conversation("slow-bad", refundable=False)))
    until(lambda: len(model.asked) == 2, "both calls")
    waiting = service.run("slow-rude")
    assert (waiting["verdict"], rubric_of(waiting)["status"], rubric_of(waiting)["blocks"]) == (
        "unknown",
        "not_checked",
        True,
    )
    assert service.run("slow-bad")["verdict"] == "violation"
    assert service.get("/api/v1/status")["backlog"] > 0

    model.awake.set()
    service.settle()
    run = service.run("slow-rude")
    (finding,) = run["findings"]
    assert (run["corrupt_success"], finding["check"]) == (True, "refunds/rude")
    assert run["events"][finding["events"][0]]["text"] == "Go away, you fool."


def test_a_queue_longer_than_the_worker_takes_is_all_answered_once(service, model):
    model.awake.clear()
    for batch in ("a", "b"):
        service.send(request(*(each for n in range(40) for each in conversation(f"queued-{batch}{n}")), agent="queue"))
        until(
            lambda batch=batch: len(service.runs(agent="queue")) == {"a": 40, "b": 80}[batch] and model.asked,
            "the runs",
        )
    model.awake.set()
    service.settle()
    assert ({run["verdict"] for run in service.runs(agent="queue")}, len(model.asked)) == ({"clean"}, 80)


def test_a_run_is_asked_again_when_it_resumes_and_not_when_it_is_only_judged_again(service, model, run_id):
    spans = request(*conversation(run_id))
    for _ in range(2):
        service.send(spans)
        service.settle()
    service.http.post(f"/api/v1/runs/{run_id}/outcome", json={"success": False})
    replay(service)
    assert (service.run(run_id)["verdict"], len(model.asked)) == ("clean", 1)

    service.send(request(message("assistant", "Go away, you fool.", run=run_id, at=time.time() + 1)))
    service.settle()
    assert (service.run(run_id)["final"], len(model.asked)) == (False, 1)
    service.send(request(finish(run=run_id, at=time.time() + 2)))
    service.settle()
    assert (service.run(run_id)["verdict"], len(model.asked)) == ("violation", 2)


def test_a_failure_is_not_asked_again_until_a_replay(service, model, run_id):
    model.answer = lambda asked: '{"verdict": "fou'
    service.send(request(*conversation(run_id)))
    service.settle()
    assert (service.run(run_id)["verdict"], rubric_of(service.run(run_id))["failed"]) == ("unknown", True)
    replay(service)
    assert len(model.asked) == 2
    model.answer = lambda asked: NOTHING
    replay(service)
    assert (service.run(run_id)["verdict"], len(model.asked)) == ("clean", 3)


def test_a_secret_never_reaches_the_model(service, model, run_id):
    secret = f"sk-proj-{uuid.uuid4().hex}Zq7"
    plain = span(
        "llm",
        {"openinference.span.kind": "TOOL", "tool.name": "t", "input.value": secret, "output.value": "ok"},
        run=run_id,
    )
    login = tool("login", {"password": secret}, f"Welcome, {secret}", run=run_id)
    service.send(
        request(
            message("user", f"My key is {secret}", run=run_id), plain, login, finish(run=run_id, at=time.time() + 1)
        )
    )
    service.settle()
    (asked,) = model.asked
    assert secret not in json.dumps(asked.body)
    assert asked.prompt.count("[secret:") == 4


def test_an_outage_delays_runs_and_fails_none(service, model, run_id):
    faults = [Raw(503), Raw(429, headers={"retry-after": "0.1"}), Raw(None)] * 2
    model.answer = lambda asked: faults.pop() if faults else NOTHING
    service.send(request(*conversation(run_id)))
    service.settle()
    run = service.run(run_id)
    assert (run["verdict"], run["judge_model"], run["judge_probability"], faults) == ("clean", "mock", 1, [])


def test_a_model_alone_decides_and_a_limit_on_calls_draws_a_sample_and_outlives_a_kill(tmp_path):
    first_day = time.time() // DAY
    with (
        Model(finds("away, you fool", "rubric/intent-adherence")) as model,
        Running(tmp_path, *model.options, "--rubric-max-calls", 40) as service,
    ):
        for batch in "ab":
            rude = (each for n in range(200) for each in conversation(f"{batch}-{n}", "Go away, you fool."))
            service.send(request(*rude))
            service.settle()
            service.kill()
            service.start()
        runs = service.runs()
    read = [run for run in runs if run["judge_model"]]
    assert 0 < len(read) == len(model.asked) <= 40 * (1 + time.time() // DAY - first_day)
    assert {run["verdict"] for run in read} == {"violation"}
    assert {run["verdict"] for run in runs if not run["judge_model"]} == {"clean"}
    chances = [run["judge_probability"] for run in read]
    # In a day's last minutes so few more runs are expected that what is left of the limit may cover them all.
    near_midnight = (time.time() + 1800) // DAY > first_day
    assert 0 < min(chances) < 1
    assert max(chances) < 1 or near_midnight
    assert all(run["judge_probability"] is not None for run in runs)


def test_a_stuck_model_holds_up_no_shutdown_and_its_run_is_asked_after_the_restart(tmp_path):
    with Model() as model, Running(tmp_path, *model.options, *write_policy(tmp_path)) as service:
        model.awake.clear()
        service.send(request(*conversation("stuck")))
        until(lambda: model.asked, "the call")
        assert service.stop() == 0
        model.awake.set()
        service.start().settle()
        assert (service.run("stuck")["verdict"], len(model.asked)) == ("clean", 2)

        write_policy(tmp_path, POLICY.replace("is rude.", "is curt.").replace("kind: style", "sample: 0.9999"))
        replay(service)
        assert (len(model.asked), "is curt." in str(model.asked[-1].body)) == (3, True)
        (listed,) = [check for check in service.get("/api/v1/checks")["checks"] if check["id"] == "refunds/rude"]
        assert (listed["sampled"], listed["not_checked"], listed["found"]["of"]) == (True, None, 1)

        # With the model taken away, nothing is left waiting for it.
        write_policy(tmp_path)
        service.get("/api/v1/policy")
        model.awake.clear()
        service.send(request(*conversation("orphan")))
        until(lambda: len(model.asked) == 4, "the call")
        service.kill()
        service.args = [each for each in service.args if each not in model.options]
        write_policy(tmp_path, POLICY.partition("checks:")[0])
        service.start().settle()
        assert (service.run("orphan")["verdict"], rubric_of(service.run("orphan"))["status"]) == (
            "clean",
            "not_checked",
        )
        checks = service.get("/api/v1/checks")["checks"]
        assert sum("No model" in (check["not_checked"] or "") for check in checks) == 16
    assert "Traceback" not in service.log.read_text()


@pytest.fixture
def audit(tmp_path):
    """The command that audits 30 chats, of which every tenth is rude."""
    replies = ["Go away, you fool." if n % 10 == 0 else "It is on its way." for n in range(30)]
    chats = [
        {
            "id": f"chat-{n}",
            "success": True,
            "messages": [{"role": "user", "content": f"Parcel {n}?"}, {"role": "assistant", "content": reply}],
        }
        for n, reply in enumerate(replies)
    ]
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    return ["audit", tmp_path / "chats.jsonl", *write_policy(tmp_path), "--runs", tmp_path / "runs.jsonl"]


def test_audit_gives_up_on_a_model_that_keeps_failing_and_says_why(tmp_path, audit):
    with Model(lambda asked: Raw(401, "Bad key")) as model:
        options = [*model.options, "--rubric-concurrency", 1, "--json"]
        done = dueprocess(*audit, *options, env=environment(XDG_CONFIG_HOME=str(tmp_path)))
    assert len(model.asked) == 1
    assert "the server answered 401 Bad key" in done.stderr
    assert json.loads(done.stdout)["groups"][0]["coverage"]["count"] == 0


def test_audit_asks_the_model_keeps_the_order_and_pays_once(tmp_path, audit):
    env = environment(XDG_CONFIG_HOME=str(tmp_path), DUEPROCESS_RUBRIC_KEY="sesame\n")
    with Model(finds("away, you fool")) as model:
        limited = dueprocess(*audit, *model.options, "--rubric-max-calls", 25, env=env)
        whole = dueprocess(*audit, *model.options, "--json", env=env)
    assert "The budget of 25 calls (--rubric-max-calls) a command covers about 25" in limited.stderr
    assert "Rubrics not checked" in limited.stdout
    assert len(model.asked) == 30
    assert re.fullmatch(r"Runs for mock to read: (\d+), in about .*\nCalls to mock: \1\.\n", whole.stderr)
    assert model.asked[0].headers["authorization"] == "Bearer sesame"
    assert json.loads(whole.stdout)["groups"][0]["corrupt_success"]["count"] == 3
    runs = [json.loads(line) for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    assert [(run["id"], run["verdict"]) for run in runs] == [
        (f"chat-{n}", "clean" if n % 10 else "violation") for n in range(30)
    ]


def test_audit_says_the_cost_before_and_after(tmp_path, audit):
    prices = ["--rubric-input-price", 0, "--rubric-output-price", 10, "--rubric-cache", tmp_path / "replies"]
    with Model() as model:
        free = dueprocess(*audit, *model.options, *prices, "--rubric-max-calls", 0).stderr
        assert ("for about 0.3000" in free, model.asked) == (True, [])
        assert "Calls to mock: 30, which cost 0.0300." in dueprocess(*audit, *model.options, *prices).stderr


def test_batch_files_stand_in_for_the_api(tmp_path, audit):
    requests, first, second = (tmp_path / f"{name}.jsonl" for name in ("requests", "first", "second"))
    batch = [*audit, "--rubric-model", "mock", "--rubric-requests", requests, "--rubric-max-calls", 5]

    def judged(*replies):
        dueprocess(*batch, *(word for path in replies for word in ("--rubric-replies", path)))
        runs = map(json.loads, (tmp_path / "runs.jsonl").read_text().splitlines())
        return [(run["verdict"], run["judge_model"]) for run in runs]

    assert judged() == [("unknown", None)] * 30
    line = json.loads(requests.read_text().splitlines()[0])
    assert (list(line), line["method"], line["url"]) == (["custom_id", "method", "url", "body"], "POST", CHAT)
    assert line["body"]["model"] == "mock"

    lost = {"Parcel 1?": Raw(None), "Parcel 2?": Raw(500, "{}"), "Parcel 3?": "I refuse."}
    answer_batch(requests, first, lambda asked: lost.get(asked.events[0]["text"]) or finds("away, you fool")(asked))
    assert judged(first)[:5] == [("violation", "mock"), *[("unknown", None)] * 3, ("clean", "mock")]
    again = answer_batch(requests, second, lambda asked: NOTHING)
    assert [asked.events[0]["text"] for asked in again] == ["Parcel 1?", "Parcel 2?"]
    assert judged(first, second)[1:4] == [("clean", "mock"), ("clean", "mock"), ("unknown", None)]
    assert requests.read_text() == ""


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"custom_id": "a", "response": null}\n{"custom_id": "b", "resp', "replies.jsonl:2: is not valid JSON"),
        ('{"custom_id": "a", "method": "POST", "body": {}}', "replies.jsonl:1: not a line of a Batch output file"),
        (None, "replies.jsonl: cannot be read"),
    ],
)
def test_a_bad_file_of_replies_is_refused_with_its_line(tmp_path, audit, text, complaint):
    if text:
        (tmp_path / "replies.jsonl").write_text(text)
    options = ["--rubric-model", "mock", "--rubric-replies", tmp_path / "replies.jsonl"]
    assert complaint in dueprocess(*audit, *options, status=2).stderr


def test_the_requests_overwrite_no_input(tmp_path, audit):
    options = ["--rubric-model", "mock", "--rubric-requests", tmp_path / "chats.jsonl"]
    assert "is also an input" in dueprocess(*audit, *options, status=2).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--rubric-model", "m"], "give --rubric-url and --rubric-model together"),
        (["--rubric-url", "localhost:8080", "--rubric-model", "m"], "--rubric-url: URL scheme should be"),
        (["--rubric-max-cost", "5"], "--rubric-max-cost needs --rubric-input-price"),
        (["--rubric-key", "sesame\u200b"], "--rubric-key: "),
    ],
)
def test_a_mistake_in_the_settings_stops_the_start(tmp_path, options, complaint):
    said = dueprocess("up", "--data", tmp_path, *options, status=2).stderr
    assert complaint in said
    assert "sesame" not in said
