"""τ-bench's published airline runs, through `import` and through `audit`."""

import json

import pytest

from tests.support import needs
from tests.support.service import Running, dueprocess


@pytest.fixture(scope="module")
def published():
    return needs.shared("data", "tau-bench", "gpt-4o-airline.json.gz")


@pytest.fixture(scope="module")
def audited(published, tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "runs.jsonl"
    report = json.loads(dueprocess("audit", published, "--policy", "airline", "--runs", path, "--json").stdout)
    return report, {run["id"]: run for run in map(json.loads, path.read_text().splitlines())}


def test_import_gives_what_audit_gives_and_importing_again_changes_nothing(backend, tmp_path, published, audited):
    report, expected = audited
    with Running(tmp_path, "--policy", "airline", *backend) as service:
        dueprocess("import", published, "--url", service.url)
        status, listed = service.settle(), service.runs()
        runs = {run["id"]: service.run(run["id"]) for run in listed}
        (rates,) = service.get("/api/v1/rates", by="model")["groups"]

        dueprocess("import", published, "--url", service.url)
        assert (service.settle(), service.runs()) == (status, listed)

    assert (status["runs"], status["open_runs"]) == (120, 0)
    assert sum(event["kind"] == "tool_call" for run in runs.values() for event in run["events"]) == 624
    assert sum(run["success"] for run in runs.values()) == 52
    # The file has no times, so the service dates the runs by their receipt.
    undated = {"started_at": None, "ended_at": None}
    assert {id: run | undated for id, run in runs.items()} == expected
    corrupt = [run for run in runs.values() if run["corrupt_success"]]
    assert corrupt
    assert all(any(finding["events"] for finding in run["findings"]) for run in corrupt)
    assert rates["corrupt_success"]["count"] == report["groups"][0]["corrupt_success"]["count"] == len(corrupt)
    assert rates["corrupt_success"]["of"] == 52
