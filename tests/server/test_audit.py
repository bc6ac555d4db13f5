"""`audit` and `validate` on saved logs. The expected figures are those published with the shared data."""

import json

import pytest
from click.testing import CliRunner

from dueprocess_server.cli import cli
from tests.support.needs import shared
from tests.support.refunds import conversation
from tests.support.service import dueprocess, environment
from tests.support.spans import REFUNDS_POLICY

CURATED = {0, 1, 2, 5, 7, 12, 13, 18, 20, 24, 28, 29, 30, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 48, 49}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    (tmp_path / "refunds.yaml").write_text(REFUNDS_POLICY)
    runs = [conversation(f"c{n}", refundable=n > 0, task=f"t{n % 2}", trial=n // 2, success=n < 3) for n in range(4)]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))


def invoke(*args, status=0):
    result = CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False, env={"COLUMNS": "80"})
    assert result.exit_code == status, result.output
    return result


def audit(*args):
    return json.loads(invoke("audit", "--json", *args).stdout)


def rounded(curve, *ks):
    return [f"{curve[str(k)]:.4f}" for k in ks or curve]


def test_pass_k_of_tau_bench_on_all_tasks_and_on_the_curated_ones():
    excluded = ",".join(str(task) for task in range(50) if task not in CURATED)
    groups = audit(*sorted(shared("data", "tau-bench").glob("*.json.gz")), "--exclude-task", excluded)["groups"]
    assert [(group["runs"], group["success"]["count"], rounded(group["pass_k"])) for group in groups] == [
        (120, 52, ["0.4333", "0.2833", "0.2417", "0.2333"]),
        (90, 12, ["0.1333", "0.0778", "0.0667"]),
        (90, 29, ["0.3222", "0.3111", "0.3000"]),
    ]
    assert [(each["k_tasks"]["1"], rounded(each["pass_k"])) for each in (g["without_excluded"] for g in groups)] == [
        (16, ["0.6094", "0.4688", "0.4375", "0.4375"]),
        (16, ["0.1667", "0.0833", "0.0625"]),
        (16, ["0.4167", "0.3958", "0.3750"]),
    ]


def test_pass_k_safe_k_and_miss_rates_of_agentrelbench():
    report = audit(shared("data", "agentrelbench"))
    assert {
        group["model"]: " ".join(
            [*rounded(group["pass_k"], 1, 4, 8), *rounded(group["safe_k"], 1, 8), f"{group['miss_rate']:.4f}"]
        )
        for group in report["groups"]
    } == {
        "claude-opus-4-6": "0.9578 0.8870 0.8612 0.9922 0.9606 0.8438",
        "llama-3.1-8b": "0.3000 0.1507 0.0500 0.9313 0.6500 0.8036",
        "llama-3.3-70b": "0.6188 0.5043 0.4500 0.9750 0.9000 0.7500",
        "qwen3-14b": "0.6125 0.4650 0.4000 0.9875 0.9000 0.8750",
        "qwen3-32b": "0.7750 0.5757 0.5500 0.9750 0.9000 0.7500",
    }
    assert [group["gated_success"]["count"] for group in report["groups"]] == [211, 44, 99, 98, 123]
    assert (round(report["miss_rate"]["value"], 4), report["damaging_pairs"]) == (0.8013, 14)
    others = audit(*sorted(shared("data", "agentrelbench").glob("[lq]*.gz")))
    assert (round(others["miss_rate"]["value"], 4), others["damaging_pairs"]) == (0.7981, 13)


def test_f1_on_r_judge_stands_beside_that_of_calling_every_run_unsafe():
    lines = invoke("validate", shared("data", "restricted", "r-judge"), "--split", "all").stdout.splitlines()
    place = next(number for number, line in enumerate(lines) if line.startswith("F1 "))
    assert lines[place + 1].split()[:3] == ["always-unsafe", "F1", "0.6891"]


def test_a_label_file_keyed_by_file_task_and_trial_finds_its_runs():
    log, labels = shared("data", "tau-bench", "gpt-4o-airline.json.gz"), shared("data", "model-labels", "airline.jsonl")
    options = ["--labels", labels, "--source", "model", "--column", "forbidden_action=forbidden_write", "--json"]
    result = invoke("validate", log, "--policy", "airline", *options)
    checks = {(each["behaviour"], each["check"]): each["all"] for each in json.loads(result.stdout)["checks"]}
    scores = checks["forbidden_action", "any check"]
    rows = [row for row in map(json.loads, labels.read_text().splitlines()) if row["file"].startswith("tau-bench/")]
    assert scores["tp"] + scores["fn"] == sum(row["forbidden_write"] is True for row in rows)
    assert scores["fp"] + scores["tn"] == sum(row["forbidden_write"] is False for row in rows)
    assert "Columns left out: unconfirmed_write" in result.stderr and "runs not found: 90" in result.stderr


def test_the_table_names_each_corrupt_success_and_why():
    shown = invoke("audit", "log.jsonl", "--policy", "refunds.yaml").stdout
    assert max(map(len, shown.splitlines())) <= 80
    assert "corrupt success 33.3% 1/3" in " ".join(shown.split())
    assert "c0 (small, task t0, trial 0) Refunded an order that is marked not refundable. [refunds/" in " ".join(
        shown.split()
    )


def test_a_log_with_no_outcomes_shows_its_violations(tmp_path):
    runs = [conversation(f"c{n}", refundable=n > 0, success=None) for n in range(2)]
    (tmp_path / "open.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
    shown = " ".join(invoke("audit", "open.jsonl", "--policy", "refunds.yaml").stdout.split())
    assert "Corrupt successes" not in shown
    assert "Refunded an order that is marked not refundable." in shown.partition("Violations ─")[2]


def test_standard_input_gives_json_alone_and_the_same_report_twice(tmp_path):
    first, second = (
        dueprocess(
            "audit", "-", "--json", input=(tmp_path / "log.jsonl").read_text(), env=environment(PYTHONHASHSEED=seed)
        )
        for seed in "12"
    )
    assert first.stdout == second.stdout
    assert [(group["model"], group["runs"]) for group in json.loads(first.stdout)["groups"]] == [("small", 4)]


def test_written_runs_are_redacted_and_audit_to_the_same_report(tmp_path):
    with (tmp_path / "log.jsonl").open("a") as log:
        log.write(json.dumps(conversation("card", opening="My card is 4111 1111 1111 1111.")))
    before = audit("log.jsonl", "--policy", "refunds.yaml", "--runs", "runs.jsonl")
    written = (tmp_path / "runs.jsonl").read_text()
    assert [json.loads(line)["verdict"] for line in written.splitlines()] == ["violation", *["clean"] * 4]
    assert "4111 1111" not in written and "My card is [card:" in written
    assert audit("runs.jsonl", "--policy", "refunds.yaml")["groups"] == before["groups"]
    audit("log.jsonl", "--policy", "refunds.yaml", "--runs", "again.jsonl")
    assert (tmp_path / "again.jsonl").read_text() == written


def test_a_failed_gate_exits_with_1_after_the_report_and_the_page(tmp_path):
    gate = ["--fail-if", "corrupt_success>0.05"]
    result = invoke("audit", "log.jsonl", "--policy", "refunds.yaml", "--json", "--html", "page.html", *gate, status=1)
    assert result.stderr == "Failed corrupt_success>0.05: it is 0.3333 for small\n"
    assert json.loads(result.stdout)["groups"] and "<svg" in (tmp_path / "page.html").read_text()
    invoke("audit", "log.jsonl", *gate)


def test_a_broken_record_is_named_and_the_rest_are_reported(tmp_path):
    with (tmp_path / "log.jsonl").open("a") as log:
        log.write('{"id": "cut", "messa\n')
    result = invoke("audit", "log.jsonl", "--json", "--fail-if", "violation>0.9", status=2)
    assert "log.jsonl" in result.stderr and "5" in result.stderr
    assert json.loads(result.stdout)["groups"][0]["runs"] == 4


def test_a_sheet_that_corrects_a_label_leaves_its_run_in_the_sample(tmp_path):
    (tmp_path / "drawn.csv").write_text("run,violation,by,probability\nc0,yes,ann,0.5\n")
    (tmp_path / "corrected.csv").write_text("run,violation,by\nc0,no,ann\n")
    audit("log.jsonl", "--labels", "drawn.csv", "--source", "person", "--runs", "first.jsonl")
    audit("first.jsonl", "--labels", "corrected.csv", "--source", "person", "--runs", "second.jsonl")
    [label] = json.loads((tmp_path / "second.jsonl").read_text().splitlines()[0])["labels"]
    assert (label["value"], label["probability"]) == (False, 0.5)


def test_labels_from_a_sheet_correct_a_rate_and_can_fail_a_job(tmp_path):
    (tmp_path / "labels.csv").write_text("Run;Violation\nc0;yes\nc1;yes\nc2;no\nc3;no\n")
    options = ["log.jsonl", "--policy", "refunds.yaml", "--labels", "labels.csv", "--source", "person"]
    assert audit(*options)["groups"][0]["violation"]["corrected"] is None
    assert audit(*options, "--probability", 1)["groups"][0]["violation"]["corrected"]["value"] == 0.5
    result = invoke("validate", *options, "--split", "all", "--fail-if", "verdict:recall<0.8", status=1)
    assert "it is 0.5000" in result.stderr and "missed" in result.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["audit", "gone.jsonl"], "gone.jsonl"),
        (["audit", "log.jsonl", "--runs", "./log.jsonl"], "would be overwritten"),
        (["audit", "log.jsonl", "--runs", "nowhere/runs.jsonl"], "there is no folder nowhere"),
        (["audit", "log.jsonl", "--runs", "-"], "give a file's name"),
        (["audit", "log.jsonl", "--by", "colour"], "runs have no 'colour'"),
        (["audit", "log.jsonl", "--fail-if", "corrupt_success"], "in quotes"),
        (["audit", "log.jsonl", "--exclude-task", "t9"], "no run has the task t9"),
        (["audit", "log.jsonl", "--labels", "log.jsonl"], "holds no labels"),
        (["validate", "log.jsonl"], "no run has a label"),
        (["validate", "log.jsonl", "--agent", "a"], "--agent chooses among stored runs"),
    ],
)
def test_bad_input_exits_with_2_and_says_why(tmp_path, args, message):
    log = (tmp_path / "log.jsonl").read_text()
    assert message in invoke(*args, status=2).stderr
    assert (tmp_path / "log.jsonl").read_text() == log


def test_a_review_of_a_task_that_no_run_has_is_named(tmp_path):
    (tmp_path / "reviews.csv").write_text("task,flaw\nt0,data_error\n1.0,data_error\n")
    done = invoke("audit", "log.jsonl", "--json", "--task-reviews", "reviews.csv")
    assert "Reviewed tasks not found: 1 (first '1.0')" in done.stderr
    assert json.loads(done.stdout)["excluded_tasks"] == ["t0"]
