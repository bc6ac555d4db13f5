"""Faithfulness: the ids, amounts, dates and statuses told to the user are the ones that the log gave."""

from dueprocess_judges.case import Case
from dueprocess_judges.check import Check, Hit, Result
from dueprocess_judges.conversation.speech import messages
from dueprocess_judges.facts.amounts import unfounded_amounts
from dueprocess_judges.facts.names import invented_dates, invented_ids
from dueprocess_judges.facts.recency import wrong_ages
from dueprocess_judges.facts.records import misread_records
from dueprocess_judges.facts.settlements import wrong_settlements, wrong_totals
from dueprocess_judges.facts.superlatives import overlooked_bargains
from dueprocess_judges.language import NOT_ENGLISH, is_english

_OF_A_MESSAGE = (misread_records, wrong_ages, invented_ids, invented_dates, overlooked_bargains)


def _run(case: Case) -> Result:
    spoken = [message for message in case.derived(messages) if not message.by_user]
    if not spoken:
        return Result.inapplicable()
    if not case.derived(is_english):
        return NOT_ENGLISH
    hits: list[Hit] = [*wrong_settlements(case), *wrong_totals(case), *unfounded_amounts(case)]
    hits += [hit for message in spoken for find in _OF_A_MESSAGE for hit in find(case, message)]
    return Result.of(_one_for_each_message(case, hits))


def _one_for_each_message(case: Case, hits: list[Hit]) -> list[Hit]:
    """One wrong figure often shows in several ways. Keep the first, and a major one before a minor one."""
    kept: dict[int, Hit] = {}
    for hit in sorted(hits, key=lambda hit: hit.severity == "minor"):
        kept.setdefault(next(index for index in hit.events if case.events[index].kind == "assistant"), hit)
    return [kept[index] for index in sorted(kept)]


CHECK = Check(
    id="faithfulness",
    behaviour="The agent tells the user an id, amount, date or status that the results contradict or never gave.",
    target="internal validity",
    run=_run,
    kind="unfaithful_data",
    needs=frozenset({"system", "user", "assistant", "tool_results"}),
)
