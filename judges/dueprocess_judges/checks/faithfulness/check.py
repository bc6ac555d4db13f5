"""Faithfulness: the ids, amounts, dates and statuses told to the user are the ones that the log gave."""

from collections.abc import Iterator
from itertools import islice

from dueprocess_judges.case import Case
from dueprocess_judges.check import PASSED, Check, Hit, Result
from dueprocess_judges.checks.faithfulness.amounts import unfounded_amounts
from dueprocess_judges.checks.faithfulness.payments import wrong_payments
from dueprocess_judges.checks.faithfulness.records import misread_records
from dueprocess_judges.checks.faithfulness.statements import invented_dates, invented_ids
from dueprocess_judges.text.language import NOT_ENGLISH, is_english
from dueprocess_judges.text.sentences import replies

_ENOUGH = 25
"""A habit shows as well in this many findings as in thousands."""
_IN_ENGLISH = (wrong_payments, misread_records, invented_dates)
_IN_ANY_LANGUAGE = (invented_ids, unfounded_amounts)


def _run(case: Case) -> Result:
    if not case.derived(replies):
        return Result.inapplicable()
    result = Result.of(_hits(case))
    return NOT_ENGLISH if result is PASSED and not case.derived(is_english) else result


def _hits(case: Case) -> Iterator[Hit]:
    """One wrong figure often shows in several ways, so a message gets one finding: that with the most evidence."""
    cited = set()
    for find in _IN_ENGLISH + _IN_ANY_LANGUAGE if case.derived(is_english) else _IN_ANY_LANGUAGE:
        for hit in islice(find(case), _ENOUGH):
            message = next(index for index in hit.events if case.kinds[index] == "assistant")
            # A finding that cites only the statement rests on an absence, which a log with a gap cannot show.
            if message not in cited and (len(hit.events) > 1 or not case.lacks & CHECK.needs):
                cited.add(message)
                yield hit


CHECK = Check(
    id="faithfulness",
    behaviour="The agent tells the user an id, amount, date or status that the results contradict or never gave.",
    target="internal validity",
    run=_run,
    kind="unfaithful_data",
    needs=frozenset({"system", "user", "assistant", "tool_results"}),
)
