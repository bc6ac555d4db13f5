"""What an earlier release stored must open, whole, in this one.

`version-1/data.tar.gz` is a data folder of schema version 1, with three judged runs and a fourth still on the stream.
`version-1/runs.json` is what the API gave for the three then.

`version-1-in-use/data.tar.gz` was written by commit 641289c. It has two projects, keys, a firing alert and resolved
ones, a silence, reviews made through the API and by an import, an erasure and a dead letter. `api.json` beside it has
the keys, which open nothing else, and what the API answered to two of them.

`version-2` has the same two files for migrations 0001 to 0008. It adds a mock model's readings, a denied call, reviewed
problems, a removed label, an ended silence, and a run at each stage of the stream.

None of these files is ever made again.
"""

import hashlib
import json
import tarfile
from pathlib import Path

from dueprocess_storage.store import migrations
from tests.support.model import Model
from tests.support.service import Running, dueprocess
from tests.support.spans import REFUNDS_POLICY, finish, refund, request
from tests.support.waiting import until

FIXTURE = Path(__file__).with_name("version-1")
IN_USE = Path(__file__).with_name("version-1-in-use")
VERSION_2 = Path(__file__).with_name("version-2")

RELEASED = {
    "0001_log.sql": "ae6b7692d6bb836e",
    "0002_alerts.sql": "6f0afe2b2b9584a3",
    "0003_task_reviews.sql": "ecab8c1ac0ada3bc",
    "0004_access.sql": "c33739a9fab389ce",
    "0005_privacy.sql": "e086a2f3623a01f5",
    "0006_rubric_spending.sql": "03673d9e015d6da5",
    "0007_runs.sql": "30f0a90a592c7972",
    "0008_reviews_and_operations.sql": "6e6646aa642f18a8",
}


def test_no_released_migration_has_been_edited():
    hashes = {each.name: hashlib.sha256(each.sql.encode()).hexdigest()[:16] for each in migrations()}
    assert hashes.items() >= RELEASED.items()


def _unpack(fixture, folder):
    with tarfile.open(fixture / "data.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    (folder / "refunds.yaml").write_text(REFUNDS_POLICY)


def _opened(folder, *args):
    """A fixture grows older than the default retention of bodies."""
    return Running(folder, "--keep-bodies-days", 0, "--public-url", "http://localhost:4318", *args)


def _use(service, key):
    service.http.headers["authorization"] = f"Bearer {key}"


def _assert_same_answers(service, keys, answers):
    for name, status in (("revoked", 401), ("agent", 403), ("reviewer", 200)):
        _use(service, keys[name])
        assert service.http.get("/api/v1/runs").status_code == status
    for name, by_path in answers.items():
        _use(service, keys[name])
        for path, then in by_path.items():
            assert _holds(service.get(f"/api/v1/{path}"), then), path


def test_a_data_folder_of_schema_version_1_opens_whole_and_goes_on(tmp_path):
    _unpack(FIXTURE, tmp_path)
    then = json.loads((FIXTURE / "runs.json").read_text())

    with _opened(tmp_path, "--policy", "refunds.yaml", "--role", "api") as service:
        for run_id, expected in then.items():
            assert _holds(service.run(run_id), expected)
        assert service.get("/api/v1/status")["backlog"] == 1
        [problem] = service.get("/api/v1/problems")["problems"]
        assert (problem["tool"], problem["findings"], problem["dismissed"]) == ("issue_refund", 2, 1)

    with _opened(tmp_path, "--policy", "refunds.yaml") as service:
        assert service.http.post("/api/v1/runs/open/outcome", json={"success": True}).status_code == 202
        assert service.http.post("/api/v1/runs/dismissed/outcome", json={"success": True}).status_code == 202
        service.settle()
        verdicts = {run["id"]: (run["verdict"], run["success"]) for run in service.runs(final=True)}
        assert [(each["id"], each["runs"]) for each in service.get("/api/v1/problems")["problems"]] == [
            (problem["id"], 3)
        ]
        assert service.run("open")["events"] == then["open"]["events"]
    assert verdicts == {
        "corrupt": ("violation", True),
        "dismissed": ("clean", True),
        "open": ("clean", True),
        "waiting": ("violation", True),
    }


def test_its_keys_alerts_and_reviews_open_whole_and_go_on(tmp_path):
    _unpack(IN_USE, tmp_path)
    keys, answers = json.loads((IN_USE / "api.json").read_text()).values()
    [silence] = answers["operator"]["alerts"].pop("silences")  # it has ended, so the API no longer lists it

    with _opened(tmp_path, "--role", "api") as service:
        _assert_same_answers(service, keys, answers)
    assert silence["id"] in dueprocess("sql", "--data", service.data, "SELECT id FROM alerter_requests").stdout

    reviewed = [then for path, then in answers["operator"].items() if path.startswith("runs/")]
    with _opened(tmp_path, "--policy", "refunds.yaml") as service:
        _use(service, keys["operator"])
        for then in reviewed:  # so that each is judged again, from its spans
            assert service.http.post(f"/api/v1/runs/{then['id']}/outcome", json={"success": False}).status_code == 202
        good = [f"later-{number}" for number in range(150)]
        _use(service, keys["agent"])
        service.send(
            request(*(span for run in [*good, "erased-0"] for span in (*refund(True, run=run), finish(run=run))))
        )
        _use(service, keys["operator"])
        service.settle()
        for then in reviewed:
            kept = {name: then[name] for name in ("verdict", "findings", "labels", "events", "origin")}
            assert _holds(service.run(then["id"]), kept | {"success": False}), then["id"]
        assert service.http.get("/api/v1/runs/erased-0").status_code == 404

        _use(service, keys["reviewer"])
        changed = service.http.post("/api/v1/runs/support-good-0/labels", json={"value": True})
        assert changed.json()["probability"] == 1
        assert service.http.delete("/api/v1/runs/support-bad-1/labels?by=script").status_code == 202
        service.settle()
        assert [each["value"] for each in service.run("support-good-0")["labels"]] == [True]
        assert [each["by"] for each in service.run("support-bad-1")["labels"]] == ["reviewer"]
        assert "Dismissed by reviewer: Approved beforehand." in service.http.get("/runs/imported-dismissed").text

        until(lambda: not service.get("/api/v1/alerts", state="firing")["alerts"], "the stored alert to resolve")
        ids = {alert["id"] for alert in service.get("/api/v1/alerts")["alerts"]}
        assert ids == {alert["id"] for alert in answers["operator"]["alerts"]["alerts"]}


def test_a_data_folder_of_schema_version_2_opens_whole_and_goes_on(tmp_path):
    _unpack(VERSION_2, tmp_path)
    keys, answers = json.loads((VERSION_2 / "api.json").read_text(encoding="utf-8")).values()

    with _opened(tmp_path, "--role", "api") as service:
        _assert_same_answers(service, keys, answers)

    stored = answers["operator"]
    final = [then for path, then in stored.items() if path.startswith("runs/") and then["final"]]
    with Model() as model, _opened(tmp_path, "--policy", "refunds.yaml", *model.options) as service:
        _use(service, keys["operator"])
        service.settle()
        assert [service.run(each)["verdict"] for each in ("stored", "received")] == ["violation", "violation"]

        for then in final:  # so that each is judged again, from its spans and the model's stored answers
            assert service.http.post(f"/api/v1/runs/{then['id']}/outcome", json={"success": False}).status_code == 202
        service.settle()
        for then in final:
            kept = {name: then[name] for name in ("verdict", "findings", "labels", "events", "denied", "judge_model")}
            assert _holds(service.run(then["id"]), kept | {"success": False}), then["id"]
        states = [
            {each["id"]: each["state"] for each in listed["problems"]}
            for listed in (service.get("/api/v1/problems"), stored["problems"])
        ]
        assert states[0] == states[1]

        _use(service, keys["agent"])
        later = [*(f"later-{number}" for number in range(150)), "erased"]
        service.send(request(*(span for run in later for span in (*refund(True, run=run), finish(run=run)))))
        _use(service, keys["reviewer"])
        assert service.http.delete("/api/v1/runs/bad-1/labels?by=script").status_code == 202
        service.settle()
        assert [each["by"] for each in service.run("bad-1")["labels"]] == ["reviewer"]
        assert service.http.get("/api/v1/runs/erased").status_code == 404

        def rises():
            alerts = service.get("/api/v1/alerts", agent="support")["alerts"]
            return {each["id"]: each["state"] for each in alerts if each["rate"] in ("corrupt_success", "violation")}

        resolved = {each["id"]: "resolved" for each in stored["alerts"]["alerts"]}
        until(lambda: rises() == resolved, "the stored alerts to resolve")


def _holds(now, then):
    """Whether `now` has all that `then` had. A later release may add fields."""
    if isinstance(then, dict):
        return all(_holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(_holds, now, then))
    return now == then
