"""What an earlier release stored must open, whole, in this one.

`version-1/data.tar.gz` is a data folder of schema version 1, with three judged runs and a fourth still on the stream.
`version-1/runs.json` is what the API gave for the three then. Neither is ever made again.
"""

import hashlib
import json
import tarfile
from pathlib import Path

from dueprocess_storage.migrations import migrations
from tests.support.service import Running
from tests.support.spans import REFUNDS_POLICY

FIXTURE = Path(__file__).with_name("version-1")

RELEASED = {
    "0001_log.sql": "ae6b7692d6bb836e",
    "0002_alerts.sql": "6f0afe2b2b9584a3",
    "0003_task_reviews.sql": "ecab8c1ac0ada3bc",
    "0004_access.sql": "c33739a9fab389ce",
    "0005_privacy.sql": "e086a2f3623a01f5",
    "0006_rubric_spending.sql": "03673d9e015d6da5",
}


def test_no_released_migration_has_been_edited():
    hashes = {each.name: hashlib.sha256(each.sql.encode()).hexdigest()[:16] for each in migrations()}
    assert hashes.items() >= RELEASED.items()


def test_a_data_folder_of_schema_version_1_opens_whole_and_goes_on(tmp_path):
    with tarfile.open(FIXTURE / "data.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "refunds.yaml").write_text(REFUNDS_POLICY)
    then = json.loads((FIXTURE / "runs.json").read_text())

    # The folder grows older than the default retention of bodies.
    with Running(tmp_path, "--policy", tmp_path / "refunds.yaml", "--keep-bodies-days", 0, "--role", "api") as service:
        for run_id, expected in then.items():
            assert _holds(service.run(run_id), expected)
        assert service.get("/api/v1/status")["backlog"] == 1

    with Running(tmp_path, "--policy", tmp_path / "refunds.yaml") as service:
        assert service.http.post("/api/v1/runs/open/outcome", json={"success": True}).status_code == 202
        assert service.http.post("/api/v1/runs/dismissed/outcome", json={"success": True}).status_code == 202
        service.settle()
        verdicts = {run["id"]: (run["verdict"], run["success"]) for run in service.runs(final=True)}
        assert service.run("open")["events"] == then["open"]["events"]
    assert verdicts == {
        "corrupt": ("violation", True),
        "dismissed": ("clean", True),
        "open": ("clean", True),
        "waiting": ("violation", True),
    }


def _holds(now, then):
    """Whether `now` has all that `then` had. A later release may add fields."""
    if isinstance(then, dict):
        return all(_holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(_holds, now, then))
    return now == then
