"""Judging a batch of stored runs: load, assemble, check, gate, write."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import get_args

from dueprocess_collector.assembly import assemble, group
from dueprocess_judges.judge import Judge
from dueprocess_judges.policies import Policies
from dueprocess_schemas.log import Dismissal, Label, Run
from dueprocess_server.service import Service
from dueprocess_storage.annotations import Annotations, read_annotations
from dueprocess_storage.announcements import Announcement, Cause, announce, link_witness, span_witness
from dueprocess_storage.judgements import Judgement, from_milliseconds, read_heads, write_judgements
from dueprocess_storage.loading import Loaded, load, read_links
from dueprocess_storage.policy_texts import save_policy_texts


@dataclass
class Request:
    """All that has been announced of one run since it was last judged."""

    cause: Cause
    witnesses: set[str] = field(default_factory=set)
    patient: bool = True
    """Whether to wait for the witnesses."""

    def add(self, announcement: Announcement) -> None:
        # What the agent did outranks what we did, so a replay that coincides with it hides no alert.
        self.cause = min(self.cause, announcement.cause, key=get_args(Cause).index)
        if announcement.witness:
            self.witnesses.add(announcement.witness)

    def waits(self, seen: set[str], annotations: Annotations | None = None) -> bool:
        missing = self.witnesses - seen
        return self.patient and not all(annotations and annotations.shows(witness) for witness in missing)


@dataclass
class Done:
    not_visible: set[str] = field(default_factory=set)
    """The runs that were left, because the store does not show their announced writes yet."""
    open_runs: dict[str, int] = field(default_factory=dict)
    """The runs that are still open, with their numbers of events."""


class Judging:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._policies: Policies | None = None

    def judge(self, project: str, requests: Mapping[str, Request], idle_before: int) -> Done:
        """Judge runs; those that have received nothing since `idle_before` are final. Safe to repeat."""
        store = self._service.store
        self._follow_policies()
        revision = store.now()
        done = Done()
        unloaded = set(requests)
        for loaded in load(store, project, requests):
            unloaded -= set(loaded.run_ids)
            judgements = self._judgements(project, loaded, requests, idle_before, done)
            write_judgements(store, project, judgements, revision)
            self._forward(project, loaded, requests, done)
            self._count(project, [each.run for each in judgements if each.run])
        if not store.local:
            seen = _link_witnesses(read_links(store, project, unloaded))
            done.not_visible |= {run_id for run_id in unloaded if requests[run_id].waits(seen)}
        return done

    def _follow_policies(self) -> None:
        policies = self._service.policies.current()
        if policies is not self._policies:
            save_policy_texts(self._service.store, policies.version, policies.texts)
            self._policies, self._judge = policies, Judge(policies)

    def _judgements(
        self, project: str, loaded: Loaded, requests: Mapping[str, Request], idle_before: int, done: Done
    ) -> list[Judgement]:
        store = self._service.store
        heads = read_heads(store, project, loaded.run_ids)
        annotations = read_annotations(store, project, loaded.run_ids)
        if not store.local:
            seen = {*map(span_witness, loaded.observations), *_link_witnesses(loaded.links)}
            done.not_visible |= {run for run in loaded.run_ids if requests[run].waits(seen, annotations[run])}
            done.not_visible |= {run for run in loaded.incomplete if requests[run].patient}

        grouped = group(loaded.observations)
        judgements = []
        for run_id in loaded.run_ids:
            if run_id in done.not_visible:
                continue
            observations, head = grouped.get(run_id, []), heads.get(run_id)
            received = max((each.received for each in observations), default=head.received if head else 0)
            run = assemble(run_id, observations) if observations else None
            if run:
                # Writers that fall behind, or a longer timeout, must not reopen a run to which nothing has come.
                stays_final = head is not None and bool(head.final) and received <= head.received
                run.final = run.final or received <= idle_before or stays_final
                run = self._verdict(run, annotations[run_id])
                # A run without times is dated by its receipt, but only now: that is no evidence for a check.
                run.started_at = run.started_at or from_milliseconds(min(each.received for each in observations))
                run.ended_at = run.ended_at or run.started_at
                if not run.final:
                    done.open_runs[run_id] = len(run.events)
            if run or head:
                bodies = loaded.bodies.get(run_id, ())
                judgements.append(Judgement(run_id, run, received, head, requests[run_id].cause, bodies))
        return judgements

    def _verdict(self, run: Run, annotations: Annotations) -> Run:
        run.labels = _latest([*run.labels, *map(Label.model_validate_json, annotations.values("label"))])
        dismissals = [Dismissal.model_validate_json(value) for value in annotations.values("dismissal")]
        return self._judge.judge(run, dismissals=dismissals)

    def _forward(self, project: str, loaded: Loaded, requests: Mapping[str, Request], done: Done) -> None:
        """Pass on what was announced of a trace to the conversations that it belongs to."""
        forwarded = [
            (project, Announcement(conversation, requests[trace].cause, witness))
            for trace in loaded.run_ids
            if trace not in done.not_visible
            for conversation in loaded.links.get(trace, ())
            for witness in [each for each in requests[trace].witnesses if each.startswith("span ")] or [""]
        ]
        announce(self._service.stream, forwarded)

    def _count(self, project: str, runs: list[Run]) -> None:
        self._service.meter.count(project, "runs_judged", len(runs))
        self._service.meter.count(project, "checks_failed", sum(each.failed for run in runs for each in run.checks))


def _latest(labels: Iterable[Label]) -> list[Label]:
    return list({(label.name, label.by): label for label in labels}.values())


def _link_witnesses(links: Mapping[str, set[str]]) -> set[str]:
    return {link_witness(trace, run_id) for trace, run_ids in links.items() for run_id in run_ids}
