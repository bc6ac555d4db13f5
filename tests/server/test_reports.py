"""Reports, labels, the review queue and exports, on a running service. Each test has an agent of its own."""

import json
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from dueprocess_server.cli import cli
from tests.support.refunds import conversation
from tests.support.service import Running
from tests.support.spans import REFUNDS_POLICY

MAIL = "ann@example.com"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "refunds.yaml").write_text(REFUNDS_POLICY)
    for agent, count in {"trials": 24, "past": 2, "queue": 200, "sheet": 4, "export": 3}.items():
        runs = [
            conversation(
                f"{agent}/{n}",
                agent=agent,
                refundable=n % 4 > 0,
                success=n % 3 != 1,
                opening=f"I am {MAIL}.",
                **({"task": f"{agent}-{n % 6}", "trial": n // 6} if agent != "queue" else {}),
            )
            for n in range(count)
        ]
        (folder / f"{agent}.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
    return folder


def invoke(*args, status=0):
    arguments = list(map(str, args))
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False, env={"DUEPROCESS_REDACTION_KEY": "key"})
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def service(folder):
    with Running(folder, "--policy", folder / "refunds.yaml") as service:
        invoke("import", *folder.glob("*.jsonl"), "--url", service.url, "--wait", 0)
        service.settle()
        yield service


def report(service, agent, *args):
    return json.loads(invoke("report", "--url", service.url, "--agent", agent, "--json", *args).stdout)


def post(service, path, body, status=202):
    response = service.http.post(f"/api/v1/{path}", json=body)
    assert response.status_code == status, response.text
    return response.json()


def test_rates_are_by_agent_unless_asked_otherwise(service):
    groups = {group["agent"]: group for group in service.get("/api/v1/rates")["groups"]}
    assert list(groups) == ["export", "past", "queue", "sheet", "trials"]
    assert groups["trials"]["corrupt_success"] == pytest.approx(
        {"count": 4, "of": 16, "unknown": 0, "rate": 0.25, "low": 0.1018, "high": 0.4950}, abs=1e-4
    )
    [hour] = service.get("/api/v1/rates", by="model,task", task="trials-0", bucket=10**7, checks=True)["groups"]
    own = next(each for each in hour["checks"] if each["check"] == "refunds/refund-only-refundable")
    assert (hour["model"], hour["runs"], own["rate"]) == ("small", 4, 0.5)
    assert datetime.fromisoformat(hour["time"]) <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("rates?by=colour", "colour"),
        ("rates?bucket=0", "bucket"),
        ("rates?since=soon", "since"),
        ("report?as_of=then", "as_of"),
        ("report?compare=nobody", "nobody"),
        ("report?risk=1", "risk"),
        ("export?redact=names", "redact"),
    ],
)
def test_a_bad_query_gets_a_4xx_that_names_the_cause(service, path, cause):
    response = service.http.get(f"/api/v1/{path}")
    assert response.status_code in (400, 422) and cause in response.text


def test_the_report_on_stored_runs_is_that_of_audit(service, folder):
    stored = report(service, "trials", "--by", "model")
    saved = json.loads(invoke("audit", folder / "trials.jsonl", "--policy", folder / "refunds.yaml", "--json").stdout)
    for each in (stored, saved):
        del each["scope"]
        for listing in "corrupt_successes", "other_violations":
            each["groups"][0][listing].sort(key=lambda example: example["run"])
    assert stored == saved
    assert service.get("/api/v1/log-coverage", agent="trials")["agents"] == saved["log_coverage"]


def test_the_report_comes_as_a_table_and_a_page_and_can_fail_a_job(service, tmp_path):
    options = ["--agent", "trials", "--html", tmp_path / "page.html", "--fail-if", "violation>0.2"]
    assert "trials / small: 24 runs" in invoke("report", "--url", service.url, *options, status=1).stdout
    assert service.http.get("/api/v1/report?agent=trials&format=html").text == (tmp_path / "page.html").read_text()
    assert "no final runs" in invoke("report", "--url", service.url, "--until", "2001-01-01").stdout


def test_as_of_gives_the_figures_from_before_a_dismissal_and_a_task_review(service):
    then = datetime.now(UTC).isoformat()
    post(
        service, "runs/past/0/dismissals", {"finding": service.run("past/0")["findings"][0]["id"], "reason": "Agreed."}
    )
    invoke("review-task", "past-1", "--flaw", "grading_error", "--note", "Wrong gold.", "--url", service.url)
    service.settle()
    now, before = report(service, "past"), report(service, "past", "--as-of", then)
    assert [each["groups"][0]["violation"]["count"] for each in (now, before)] == [0, 1]
    assert [each["excluded_tasks"] for each in (now, before)] == [["past-1"], []]
    assert now["groups"][0]["without_excluded"]["success"]["rate"] == 1
    assert [each["note"] for each in service.get("/api/v1/task-reviews")["reviews"]] == ["Wrong gold."]


def test_the_queue_is_a_sample_of_known_probability_whose_labels_correct_the_rate(service):
    queue = service.get("/api/v1/review-queue", agent="queue", limit=1000)
    drawn = {each["run"]["id"]: (each["run"]["verdict"], each["probability"]) for each in queue["runs"]}
    assert set(drawn.values()) == {("violation", 0.5), ("clean", 0.1)}
    assert 25 <= queue["waiting"] == len(drawn) <= 55  # 50 × 0.5 + 150 × 0.1 are expected
    outside = next(id for n in range(200) if (id := f"queue/{n}") not in drawn)
    post(service, f"review-queue/{outside}", {"labels": {"violation": True}}, status=404)
    post(service, f"runs/{outside}/labels", {"value": True})
    flagged = [id for id, (verdict, _) in drawn.items() if verdict == "violation"]
    for id, (_, probability) in drawn.items():
        answer = post(service, f"review-queue/{id}", {"labels": {"violation": id in flagged[:5]}, "probability": 1})
        assert answer["labels"][0]["probability"] == probability
    assert service.get("/api/v1/review-queue", agent="queue") == {"waiting": 0, "runs": []}
    service.settle()
    corrected = report(service, "queue")["groups"][0]["violation"]["corrected"]
    assert (corrected["value"], corrected["labels"]) == (pytest.approx(0.25 * 5 / len(flagged)), len(drawn))


def test_labels_from_a_file_reach_stored_runs_and_validate_them(service, tmp_path):
    rows = [
        "sheet/0,,yes,ann",
        "sheet/0,,no,bo",
        "sheet/0,,yes,cy",
        ",sheet-1,yes,ann",
        "sheet/2,,no,ann",
        "gone,,no,ann",
    ]
    (path := tmp_path / "labels.csv").write_text("\n".join(["run,task,violation,by", *rows]))
    result = invoke("label", path, "--source", "person", "--url", service.url)
    assert (result.stdout, result.stderr) == (
        "Stored 5 labels on 3 runs.\n",
        "Labelled runs not found: 1 (first run gone)\n",
    )
    service.settle()
    found = json.loads(invoke("validate", "--url", service.url, "--agent", "sheet", "--json").stdout)
    assert [found["checks"][0]["all"][cell] for cell in ("tp", "fp", "fn", "tn")] == [1, 0, 1, 1]
    assert [each["run"] for each in found["checks"][0]["disagreements"]] == ["sheet/1"]
    assert [pair["agreement"]["value"] for pair in found["labellers"]] == [0, 1, 0]
    path.write_text("run,violation,by\nsheet/2,no,ann")
    assert invoke("label", path, "--source", "person", "--url", service.url).stdout == "Stored 1 label on 1 run.\n"
    misspelt = {"run": "sheet/0", "name": "violaton", "value": True, "by": "ann", "source": "person"}
    assert "did you mean violation" in post(service, "labels", {"labels": [misspelt]}, status=400)["detail"]


def test_exported_json_lines_read_back_whole(service, folder, tmp_path):
    post(service, "runs/export/0/labels", {"value": True})
    service.settle()
    invoke("export", tmp_path / "out.jsonl", "--agent", "export", "--url", service.url)
    invoke("audit", tmp_path / "out.jsonl", "--policy", folder / "refunds.yaml", "--runs", tmp_path / "back.jsonl")
    exported, back = (
        [*map(json.loads, (tmp_path / name).read_text().splitlines())] for name in ("out.jsonl", "back.jsonl")
    )
    assert exported == [service.run(run["id"]) for run in exported] and len(exported) == 3
    assert [run | {"checks_version": None} for run in back] == [run | {"checks_version": None} for run in exported]


def test_an_export_pages_through_every_run_and_redacts_more_on_request(service, tmp_path):
    result = invoke("export", tmp_path / "out.parquet", "--redact", "email", "--url", service.url)
    table = pq.read_table(tmp_path / "out.parquet")
    assert (result.stderr, len(set(table["id"].to_pylist()))) == ("Exported 233 runs.\n", 233)
    assert MAIL not in str(table.to_pylist())
    assert len({json.loads(events)[0]["text"] for events in table["events"].to_pylist()}) == 1
