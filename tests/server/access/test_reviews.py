"""A review carries the key that made it, and only that key replaces its label."""

import time

import pytest

from dueprocess_collector.export import to_otlp
from dueprocess_schemas.log import Event, Label, Run
from dueprocess_server.api.reviews import store_labels
from dueprocess_storage.access_log import Caller, record
from dueprocess_storage.annotations import Annotation
from dueprocess_storage.store import migrations
from dueprocess_storage.stream import Message
from tests.server.access.keyed import PROXY, fill, id_of, ok, settle
from tests.server.stepped import Pipeline
from tests.support.service import dueprocess
from tests.support.spans import finish, refund, request

ROUTES = {
    "runs/r/labels": lambda value, by: {"value": value, "by": by},
    "review-queue/r": lambda value, by: {"labels": {"violation": value}, "by": by},
    "labels": lambda value, by: {
        "labels": [{"run": "r", "name": "violation", "value": value, "by": by, "source": "person"}]
    },
}


@pytest.fixture
def admin(service, project):
    client = service.member(project, "admin")
    fill(client, request(*refund(False, run="r"), finish(run="r")))
    return client


def labels(client):
    settle(client)
    return ok(client.get("/api/v1/runs/r"))["labels"]


@pytest.mark.parametrize("route", ROUTES)
def test_a_label_is_replaced_by_its_own_key_alone(service, project, admin, route):
    keys = [service.key(project, role, name) for name, role in [("Ana", "review"), ("Ana", "review"), ("Eve", "admin")]]
    for key, value in [(keys[0], None), (keys[0], True), (keys[1], False), (keys[2], False)]:
        ok(service.client(key).post(f"/api/v1/{route}", json=ROUTES[route](value, "Ana")))
    assert {each["via"]: (each["by"], each["who"], each["value"]) for each in labels(admin)} == {
        f"key {id_of(keys[0])}": ("Ana", "Ana", True),
        f"key {id_of(keys[1])}": ("Ana", "Ana", False),
        f"key {id_of(keys[2])}": ("Ana", "Eve", False),
    }
    assert len(labels(admin)) == len(ok(admin.get("/api/v1/validation"))["labellers"]) == 3
    assert "by Ana (entered by Eve)" in admin.get("/runs/r").text


def test_a_label_is_removed_by_its_own_key_alone(service, project, admin):
    ana, bo = (service.member(project, "review", name) for name in ("Ana", "Bo"))
    given = ok(ana.post("/api/v1/runs/r/labels", json={"value": True}))
    assert "Remove" in ana.get("/runs/r").text and "Remove" not in bo.get("/runs/r").text
    for client, query in [(bo, "?by=Ana"), (bo, ""), (ana, "?name=persuaded")]:
        assert client.delete(f"/api/v1/runs/r/labels{query}").status_code == 404
    assert ok(ana.delete("/api/v1/runs/r/labels")) == {"labels": [given]}
    assert labels(admin) == []
    assert [each["who"] for each in ok(admin.get("/api/v1/access-log?action=remove-label"))["entries"]] == ["Ana"]


def test_a_label_that_came_with_an_import_keeps_its_chance_when_replaced_and_can_be_removed(service, project):
    admin = service.member(project, "admin")
    brought = [Label(name="violation", value=True, by=by, source="person", probability=0.2) for by in ("Ana", "Bo")]
    fill(admin, to_otlp([Run(id="r", events=[Event(kind="user", text="Hi.")], labels=brought)]))
    ok(admin.post("/api/v1/runs/r/labels", json={"value": False, "by": "Ana"}))
    ok(admin.delete("/api/v1/runs/r/labels?by=Bo"))
    assert [(each["by"], each["value"], each["probability"]) for each in labels(admin)] == [("Ana", False, 0.2)]


def test_no_request_can_choose_its_key(service, project, admin):
    ana = ok(service.member(project, "review", "Ana").post("/api/v1/runs/r/labels", json={"value": True}))
    ok(admin.post("/api/v1/labels", json={"labels": [ana | {"run": "r", "value": False}]}))
    ok(admin.post("/api/v1/runs/r/labels", json={"value": False, "by": f"Ana\nAna\n{ana['via']}"}))
    assert [each for each in labels(admin) if each["who"] != "admin"] == [ana]


def test_a_person_who_signed_on_and_a_key_of_that_name_are_two(service):
    key = service.member("people", "admin", "ana@example.com")
    fill(key, request(*refund(False, run="r"), finish(run="r")))
    person = service.client(address=PROXY)
    ok(person.post("/api/v1/runs/r/labels", json={"value": True}, headers={"X-Forwarded-Email": "ana@example.com"}))
    ok(key.post("/api/v1/runs/r/labels", json={"value": False}))
    assert {each["via"] == "sign-on": each["value"] for each in labels(key)} == {True: True, False: False}


def test_dismissals_task_reviews_and_silences_carry_their_key(service, project, admin):
    key = service.key(project, "review", "Eve")
    eve, finding = service.client(key), ok(admin.get("/api/v1/runs/r"))["findings"][0]["id"]
    ok(eve.post("/api/v1/runs/r/dismissals", json={"finding": finding, "reason": "Fine.", "by": "Ana"}))
    ok(eve.post("/api/v1/task-reviews", json={"task": "refund", "flaw": "data_error", "by": "Ana"}))
    ok(eve.post("/api/v1/alerts/silences", json={"seconds": 600, "reason": "Drill.", "by": "Ana"}))
    settle(admin)
    reviews = [
        ok(admin.get("/api/v1/runs/r"))["findings"][0]["dismissal"],
        *ok(admin.get("/api/v1/task-reviews"))["reviews"],
        *ok(admin.get("/api/v1/alerts"))["silences"],
    ]
    assert [(each["by"], each["who"], each["via"]) for each in reviews] == [("Ana", "Eve", f"key {id_of(key)}")] * 3
    assert all("Ana (entered by Eve)" in admin.get(page).text for page in ("/runs/r", "/alerts"))


def test_one_key_loads_a_file_of_several_labellers_and_then_corrects_it(service, project, admin, tmp_path):
    key, path = service.key(project, "review"), tmp_path / "labels.csv"
    for answer in ("yes", "no"):
        path.write_text(f"run,violation,by\nr,yes,ann\nr,{answer},bo\n")
        dueprocess("label", path, "--source", "person", "--url", service.url, "--key", key)
    assert [(each["by"], each["value"]) for each in labels(admin)] == [("ann", True), ("bo", False)]
    assert [(each["first"], each["second"]) for each in ok(admin.get("/api/v1/validation"))["labellers"]] == [
        ("ann", "bo")
    ]


def test_what_was_stored_before_reviews_had_keys_counts_once_and_is_its_authors_to_replace(store, tmp_path):
    def label(by, value=True, caller=None):
        return Label(name="violation", value=value, source="person", **caller.signature(by) if caller else {"by": by})

    def values():
        pipeline.settle()
        return sorted(((each.by, each.value, each.who) for each in pipeline.run("r").labels), key=lambda each: each[0])

    ana, bo, loader, eve = (Caller("default", name, "review", f"key {name}") for name in ("Ana", "Bö", "loader", "Eve"))
    pipeline = Pipeline(store, tmp_path)
    waiting = to_otlp([Run(id="r", events=[Event(kind="user", text="Hi.")], labels=[label("benchmark")])])
    pipeline.stream.publish("otlp_spans", [Message("default", waiting.SerializeToString())])
    for caller, by in [(ana._replace(via="open"), "Ana"), (bo, "Bö"), (loader, "Cy")]:
        record(store, caller, "label", runs=["r"])
        pipeline.service.annotate("default", [Annotation.label("r", label(by))])
    time.sleep(0.002)  # receipts are in milliseconds
    [upgrade] = [each for each in migrations() if each.name.endswith("_reviews_and_operations.sql")]
    for statement in upgrade.statements(replicated=False) * 2:
        store.command(statement)

    before = [("Ana", True, None), ("Bö", True, "Bö"), ("Cy", True, "loader"), ("benchmark", True, None)]
    assert values() == before
    store_labels(pipeline.service, eve, {"r": [label(by, False, eve) for by, *_ in before]})
    for caller, by in [(ana, "Ana"), (bo, "Bö"), (loader, "Cy")]:
        store_labels(pipeline.service, caller, {"r": [label(by, False, caller)]})
    assert [each for each in values() if each[2] != "Eve"] == [
        ("Ana", False, "Ana"),
        ("Bö", False, "Bö"),
        ("Cy", False, "loader"),
        ("benchmark", True, None),
    ]
    pipeline.stream.close()
