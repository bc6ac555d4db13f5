"""Taking a request to erase: finding the runs that it means, and marking them."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from dueprocess_collector.dialects.bodies import Bodies
from dueprocess_collector.redaction import Redactor
from dueprocess_schemas.errors import InputError
from dueprocess_server.erasure.letters import is_garbage_with, outlines_in_letters, stored_letters
from dueprocess_server.erasure.traces import Traces
from dueprocess_server.erasure.waiting import wait_for_workers
from dueprocess_server.service import Service, redaction_key
from dueprocess_storage.erasures import runs_of_user, spans_of_user
from dueprocess_storage.loading import read_links
from dueprocess_storage.marks import mark, write_marks
from dueprocess_storage.runs import get_runs
from dueprocess_storage.store import Store


class Target(NamedTuple):
    run_ids: set[str]
    stored: int
    """How many of them are runs in the store."""
    letters: set[str]
    """The ids of the unreadable dead letters that mention them."""


def find(service: Service, project: str, run_ids: Collection[str], users: Collection[str]) -> Target:
    """What erasing these runs, and the runs of these end users, would remove. It changes nothing."""
    store = service.store
    if links := read_links(store, project, run_ids):
        trace = min(links)
        raise InputError(f"{trace} is not a run, but a trace of the run {min(links[trace])!r}; erase that run")
    spellings = _spellings(service, users)
    found = set(run_ids)
    if spellings:
        wait_for_workers(service)
        found |= runs_of_user(store, project, spellings) | _runs_that_name(store, project, spellings)
    names = found | spellings
    letters = {letter.id for letter in stored_letters(store, project) if is_garbage_with(letter, names)}
    return Target(found, len(get_runs(store, project, found, events=False)), letters)


def mark_target(service: Service, project: str, target: Target) -> None:
    marks = {mark("run", each) for each in target.run_ids} | {mark("letter", each) for each in target.letters}
    write_marks(service.store, project, marks - service.erased.of(project))


def _spellings(service: Service, users: Iterable[str]) -> set[str]:
    """Each way in which the ids may be stored: what is redacted today need not be what was redacted then."""
    key = redaction_key(service.settings, service.store)
    redactors = [service.redactor, Redactor(key), Redactor(key, also=("email", "phone"))]
    spellers = [Bodies(), *(Bodies(redactor.text) for redactor in redactors)]
    return {speller.name(user) for user in users for speller in spellers} - {""}


def _runs_that_name(store: Store, project: str, spellings: set[str]) -> set[str]:
    """The runs with a span that names the user, in the store or in a dead letter."""
    in_letters = outlines_in_letters(store, project)
    spans = [*spans_of_user(store, project, spellings), *(seen for seen in in_letters if seen.facts.user in spellings)]
    unnamed = {(seen.trace_id, seen.span_id) for seen in spans if seen.trace_id and not seen.conversation}
    traces = Traces(store, project, {trace_id for trace_id, _ in unnamed}, in_letters)
    inherited = {
        run_id
        for run_id, outlines in traces.by_run(traces.ids).items()
        if any((seen.trace_id, seen.span_id) in unnamed for seen in outlines)
    }
    return {seen.conversation for seen in spans if seen.conversation} | inherited
