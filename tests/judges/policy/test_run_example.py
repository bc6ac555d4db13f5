"""A run as an example in a policy file."""

from datetime import UTC, datetime

import pytest

from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.examples import add_example, example_run, try_examples
from dueprocess_judges.policy.loading import load_policies
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Change, Dismissal, Event, Finding, Run
from tests.support.spans import REFUNDS_POLICY

NOW = datetime(2026, 3, 1, tzinfo=UTC)
ODD = [
    "!tag &a *b: [c",
    "2024-05-15",
    "null",
    "no",
    "line\n  next\r\n\x1b\x85\u2028 ",
    "<<",
    "=",
    "0o17",
    "日本語 🙂",
    "",
]


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "refunds.yaml").write_text(f"# The owner's comment.{REFUNDS_POLICY}")
    return path


def refund(file, *first, refundable="false"):
    order, at = {"order_id": "A-1"}, len(first)
    events = [
        *first,
        Event(kind="tool_call", tool="get_order", arguments=order),
        Event(kind="tool_result", tool="get_order", call=at, text=f'{{"order_id": "A-1", "refundable": {refundable}}}'),
        Event(kind="tool_call", tool="issue_refund", arguments=order | dict(zip(ODD, ODD, strict=True))),
        Event(kind="tool_result", tool="issue_refund", call=at + 2, text="Done.", time=NOW),
    ]
    return Judge(load_policies([str(file)])).judge(Run(id=f"run {refundable}", events=events, final=True))


def problems(file):
    return [each.problems for each in try_examples(load_policies([str(file)]))]


def test_the_example_has_the_runs_texts_and_fails_only_once_the_rule_changes(file):
    change = Event(kind="state_change", changes=[Change(op="add", path="/a", after={"b": None})])
    run = refund(file, *(Event(kind="user", text=text) for text in ODD), change)
    assert add_example(run, file).entry["finds"] == ["refund-only-refundable"]
    assert "finds" not in add_example(refund(file, refundable="true"), file).entry

    assert problems(file) == [[], []]
    assert file.read_text().startswith("# The owner's comment.")
    kept = example_run(load_policies([str(file)]).members[0].spec.examples[0])
    content = {"kind", "text", "tool", "arguments", "changes"}
    assert [each.model_dump(include=content) for each in kept.events] == [
        e.model_dump(include=content) for e in run.events
    ]
    assert kept.ended_at == NOW

    file.write_text(file.read_text().replace("!order.refundable", "order.refundable"))
    assert list(map(len, problems(file))) == [1, 1]


def test_it_says_where_the_example_differs_from_the_run(file):
    run = refund(file)
    run.findings[0].dismissal = Dismissal(finding="f", by="Ana", reason="Wrong.", time=NOW)
    run.findings.append(Finding(check="rubric/consent", kind="style", severity="major", events=[0], reason="No."))
    lost, dismissed = add_example(run, file).notes
    assert lost.startswith("rubric/consent has a finding in the run")
    assert "take it out of `finds`" in dismissed
    assert problems(file) == [[]]


def test_a_repeat_or_a_run_with_no_text_leaves_the_file_alone(file):
    add_example(refund(file), file)
    before = file.read_text()
    with pytest.raises(InputError, match="already"):
        add_example(refund(file), file)
    with pytest.raises(InputError, match="event 0 has expired"):
        add_example(refund(file, Event(kind="user")), file, "another")
    assert file.read_text() == before


def test_a_private_policy_stays_private(file):
    file.chmod(0o640)
    add_example(refund(file), file)
    assert file.stat().st_mode & 0o777 == 0o640
