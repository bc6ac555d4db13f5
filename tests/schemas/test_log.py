import json

import jsonschema
import pytest

import dueprocess_schemas
from dueprocess_schemas import Event, Finding, Label, Run
from dueprocess_schemas.json_schema import PATH, render


def test_the_published_schema_is_that_of_the_models():
    assert PATH.read_text(encoding="utf-8") == render(), "run: python -m dueprocess_schemas.json_schema"


def test_the_published_schema_takes_a_run_and_refuses_what_is_not_one():
    schema = json.loads(PATH.read_text(encoding="utf-8"))
    finding = Finding(check="c", kind="damage", severity="major", events=[0], reason="Deleted it.")
    run = Run(id="r", events=[Event(kind="tool_call", tool="rm", arguments={"path": "/"})], findings=[finding])
    document = json.loads(run.model_dump_json())
    jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError, match="fine"):
        jsonschema.validate(document | {"verdict": "fine"}, schema)


def test_a_transcript_has_no_outcome_and_no_labels():
    label = Label(name="violation", value=True, by="a benchmark", source="program")
    transcript = Run(id="r", success=True, labels=[label], events=[Event(kind="user", text="Hi")]).transcript()
    assert transcript.events[0].text == "Hi"
    assert not {"id", "success", "labels", "verdict", "findings"} & set(dir(transcript))


def test_the_public_names_are_these():
    assert dueprocess_schemas.__all__ == [
        *("Change", "CheckResult", "Dismissal", "Event", "Finding"),
        *("Gap", "Label", "Run", "Tool", "Transcript"),
    ]
