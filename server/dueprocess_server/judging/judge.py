"""The second step: from a loaded batch to rows that are ready to insert. It reads and writes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from dueprocess_collector.assembly import group
from dueprocess_collector.assembly.additions import assemble_with_additions
from dueprocess_collector.assembly.clock import has_odd_clock
from dueprocess_collector.assembly.gaps import close
from dueprocess_collector.redaction import Redactor, RunRedactor
from dueprocess_judges.gate import regate, renew_ids
from dueprocess_judges.judge import Judge
from dueprocess_judges.llm.questions import Questionnaire
from dueprocess_judges.policy.loading import Policies, compile_policies
from dueprocess_schemas.log import Event, Finding, Run
from dueprocess_schemas.observation import Observation
from dueprocess_server.judging import expired
from dueprocess_server.judging.batch import Batch, Result
from dueprocess_server.judging.questions import answers_in
from dueprocess_server.judging.redaction import redact
from dueprocess_storage.annotations import Annotations
from dueprocess_storage.announcements import Announcement, link_row_id, span_row_id
from dueprocess_storage.judgements import Judgement, from_milliseconds, judgement_tables
from dueprocess_storage.loading import Decoded, decode_spans

# This many runs are assembled, then checked, then made into rows. Each step's code stays in the processor's cache, and
# few runs are in memory at once.
_RUNS_A_ROUND = 32


def policy_files(policies: Policies) -> dict[str, str]:
    """The texts from which any process compiles the same policies."""
    return {policy.file: policy.text for policy in policies.members}


class BatchJudge:
    """For one thread. It keeps its compiled policies until a batch brings others."""

    def __init__(self, redactor: Redactor, *, has_model: bool) -> None:
        self._redactor, self._run_redactor, self._has_model = redactor, RunRedactor(redactor), has_model
        self._files: dict[str, str] | None = None

    def judge(self, batch: Batch) -> Result:
        job = batch.job
        if job.policy_files != self._files:
            policies = compile_policies(job.policy_files)
            policies.read_literals(self._redactor.literals)
            self._files, self._judge = job.policy_files, Judge(policies, has_model=self._has_model)
        spans = decode_spans(batch.spans, self._redactor.alias)
        not_visible, grouped = _not_visible(batch, spans), group(spans.observations)
        runs = {run_id: grouped.get(run_id, []) for run_id in batch.run_ids if run_id not in not_visible}
        runs, rewrites = redact(job.project, runs, spans, self._run_redactor, self._redactor.alias)
        result = Result(rewrites=rewrites, forwarded=_forwarded(batch, list(runs)), not_visible=not_visible)
        judgements = _judgements(self._judge, batch, runs, spans.bodies, result)
        result.tables = judgement_tables(batch.schemas, job.project, judgements, batch.revision)
        return result

    def close(self) -> None:
        """There is nothing to release."""


def _not_visible(batch: Batch, spans: Decoded) -> set[str]:
    waiting = {run_id: request for run_id in batch.spans.sources if (request := batch.job.requests[run_id]).waits}
    if not waiting:
        return set()
    shown = {link_row_id(trace, run_id) for trace, run_ids in batch.spans.links.items() for run_id in run_ids}
    shown.update(map(span_row_id, spans.observations))
    return {
        run_id
        for run_id, request in waiting.items()
        if run_id in spans.incomplete or not all(map(batch.annotations[run_id].shows, request.row_ids - shown))
    }


def _forwarded(batch: Batch, traces: list[str]) -> list[Announcement]:
    requests = batch.job.requests
    return [
        Announcement(conversation, requests[trace].cause, row_id)
        for trace in traces
        for conversation in batch.spans.links.get(trace, ())
        for row_id in [each for each in requests[trace].row_ids if each.startswith("span ")] or [""]
    ]


def _judgements(
    judge: Judge, batch: Batch, runs: dict[str, list[Observation]], bodies: Mapping[str, set[int]], result: Result
) -> Iterator[Judgement]:
    """A run that our own code fails on is noted in the result, and costs no other."""
    run_ids = list(runs)
    for start in range(0, len(run_ids), _RUNS_A_ROUND):
        assembled, judgements = {}, []
        for run_id in run_ids[start : start + _RUNS_A_ROUND]:
            try:
                assembled[run_id] = assemble_with_additions(run_id, runs[run_id])
            except Exception as error:
                result.failed[run_id] = repr(error)
        for run_id, (run, logs) in assembled.items():
            try:
                judgements.append(_judgement(judge, batch, run_id, runs[run_id], run, logs, result))
            except Exception as error:
                result.failed[run_id] = repr(error)
        for each in judgements:
            each.stored_bodies = {*each.stored_bodies, *bodies.get(each.run_id, ())}
            if each.run:
                result.counts.update(runs_judged=1, checks_failed=sum(check.failed for check in each.run.checks))
            # Spans that no longer make a run have turned out to be a conversation's, which withdraws that run.
            if each.run or (each.head and batch.spans.sources[each.run_id]):
                yield each


def _judgement(
    judge: Judge, batch: Batch, run_id: str, spans: list[Observation], run: Run | None, logs: list[Run], result: Result
) -> Judgement:
    head, annotations = batch.heads.get(run_id), batch.annotations[run_id]
    stored = None if expired.is_imported_again(run, spans) else batch.expired.get(run_id)
    receipts = [each.received for each in spans] or [head.received if head else 0]
    first, last = head.first_received if stored and head else min(receipts), max(receipts)
    judgement = Judgement(run_id, None, last, head, batch.job.requests[run_id].cause, first_received=first)

    if stored and not (run and expired.goes_on(stored, run)):
        result.frozen.add(run_id)
        judgement.run = expired.frozen(stored, spans, annotations)
        judgement.stored_bodies = expired.lost_bodies(stored)
    elif run:
        # Writers that fall behind, or a longer timeout, must not reopen a run to which nothing has come.
        is_final = run.final or last <= batch.job.idle_before or (head and head.final and last <= head.received)
        for log in (run, *logs):
            if is_final and not log.final:
                close(log, spans)
            renew_ids(log)
            if stored:
                expired.inherit(log, stored)
        judgement.run, questionnaire = _checked(judge, run, logs, stored, annotations)
        _date(judgement.run, spans, first)
        if questionnaire.unanswered or questionnaire.unsettled:
            result.questionnaires.append(replace(questionnaire, events=(), answers={}))  # those are slow to pickle
        if not run.final:
            result.open_runs[run_id] = len(run.events)
    return judgement


def _checked(
    judge: Judge, run: Run, logs: list[Run], stored: Run | None, annotations: Annotations
) -> tuple[Run, Questionnaire]:
    """What is found in one of a run's logs alone stands, and so does what was found before its spans expired."""
    run.labels, answers = annotations.labels(run), answers_in(annotations)
    dismissals = [each for log in (*logs, run) for each in annotations.dismissals(log)]
    run, questionnaire = judge.evaluate(run, answers, dismissals=dismissals)
    for other in [*([stored] if stored else []), *(judge.evaluate(log, answers)[0] for log in logs)]:
        run = regate(_with_findings_of(run, other), dismissals)
    return run, questionnaire


def _date(run: Run, observations: list[Observation], first_received: int) -> None:
    """Date what has no time by its receipt. It comes after the checks, since that is no evidence for them."""
    run.started_at = run.started_at or from_milliseconds(first_received)
    run.ended_at = run.ended_at or run.started_at
    if any(gap.kind == "odd_clock" for gap in run.gaps):
        live = (seen for seen in observations if seen.facts.role not in ("other", "saved") and not seen.facts.imported)
        run.ended_at = max([run.ended_at, *(from_milliseconds(seen.received) for seen in live if has_odd_clock(seen))])


def _with_findings_of(run: Run, other: Run) -> Run:
    """Add what only `other` found. A finding whose events the run lacks keeps its reason and quotes, and cites none."""
    places = {_identity(event): index for index, event in enumerate(run.events)}

    def moved(finding: Finding) -> Finding:
        new = {old: places.get(_identity(other.events[old])) for old in (*finding.events, *finding.roles.values())}
        if None in new.values():
            return finding.model_copy(update={"events": [], "roles": {}})
        roles = {role: new[old] for role, old in finding.roles.items()}
        return finding.model_copy(update={"events": [new[old] for old in finding.events], "roles": roles})

    found = {finding.id for finding in run.findings}
    findings = [*(moved(finding) for finding in other.findings if finding.id not in found), *run.findings]
    results = {each.check: each for each in run.checks}
    for each in other.checks:
        if each.status == "found" and (each.check not in results or results[each.check].status != "found"):
            results[each.check] = each.model_copy(update={"events": []})
    return run.model_copy(update={"findings": findings, "checks": list(results.values())})


def _identity(event: Event) -> str:
    return event.model_dump_json(exclude={"call"})
