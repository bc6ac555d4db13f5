"""What keeps a long run's cost in proportion to its size."""

from types import SimpleNamespace

import pytest

from dueprocess_judges.case import Case
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Event, Transcript
from tests.judges.policy.runs import call, judged, policies

LATEST = """
rules:
  - id: r
    tool: act
    let:
      seen: {results_of: read, where: result.n != 4, last: 2}
    forbid: true
    reason: "{{ seen.map(r, r.n) }}"
"""


def test_last_keeps_the_latest_results_that_fit_oldest_first():
    run = judged(LATEST, *[call("read", {"n": n}) for n in range(5)], call("act"), call("read", {"n": 5}))
    assert [(finding.reason, finding.events) for finding in run.findings] == [("2, 3", [5, 7, 10])]


@pytest.mark.parametrize("slip", [("last: 2", "last: 0"), ("results_of", "result_of")])
def test_last_takes_a_count_and_a_list(slip):
    with pytest.raises(InputError, match="last"):
        policies(LATEST.replace(*slip))


@pytest.mark.parametrize(("characters", "seconds"), [(10, 6), (8_000_000, 21)])
def test_a_check_gets_time_in_proportion_to_a_long_runs_text(monkeypatch, characters, seconds):
    elapsed = 0
    clock = SimpleNamespace(monotonic=lambda: elapsed, thread_time=lambda: elapsed)
    monkeypatch.setattr("dueprocess_judges.case.time", clock)
    case = Case(Transcript(events=[Event(kind="user", text="a" * characters)]))
    case.allow(5)
    for _ in range(seconds):
        elapsed += 1
        case.tick()
    elapsed += 1
    with pytest.raises(TimeoutError):
        case.tick()
