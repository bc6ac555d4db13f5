"""The writer: OTLP from the stream, observations into the store, and word of it to the judges."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from more_itertools import interleave_longest, map_reduce

from dueprocess_collector.observe import Observer, placeholders_for
from dueprocess_collector.otlp import Batch, decode
from dueprocess_collector.otlp.signals import SHAPES
from dueprocess_collector.redaction import RecentSecrets
from dueprocess_schemas.errors import InputError, Unavailable
from dueprocess_schemas.observation import Observation
from dueprocess_server.erasure.dropping import drop_erased
from dueprocess_server.service import TOPIC_OF, Service
from dueprocess_server.workers.dead_letters import dead_letter, keep_failures, keep_garbage, unless_it_fails
from dueprocess_storage.announcements import Announcement, announce
from dueprocess_storage.dead_letters import DeadLetter
from dueprocess_storage.erasures import request_stream_deletion
from dueprocess_storage.spans import SpanWriter
from dueprocess_storage.stream import POLL_BYTES, POLL_RECORDS, Record
from dueprocess_storage.tombstones import Tombstones

_SIGNAL_OF = {topic: signal for signal, topic in TOPIC_OF.items()}
# An insert, and the judge's look-ups after it, cost the same for one span as for hundreds. So a batch gets time to
# fill, and more of it while traffic is heavy.
_LINGER, _BUSY_LINGER, _BUSY_SPANS = 0.1, 0.5, 100
# Runs and traces that are due to be judged, and seconds.
_MOST_AHEAD, _MOST_WAIT = 1500, 1
# A poll may hold a hundred thousand small spans. This many are stored before others get a turn.
_BATCH_SPANS = 5000


class _Polled(NamedTuple):
    record: Record
    batch: Batch | None = None
    """None if it cannot be decoded. Storing it will tell why."""
    sender: tuple[str, str] = ("", "")
    """Its project, and the first service that it names."""


class Writer:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._consumer = service.stream.consumer("writer")
        self._observer = Observer(service.redactor.text, service.redactor.secret_lengths)
        self._secrets = RecentSecrets(service.redactor)
        self._spans = SpanWriter(service.store)
        self._erased: Mapping[str, Tombstones] = {}
        self._polled: list[_Polled] = []
        self._batch: list[_Polled] = []
        self._failures: list[DeadLetter] | None = None
        """None until the batch is stored."""
        self._announcements: list[tuple[str, Announcement]] = []
        self._is_busy = False
        self._counted: LRUCache[tuple[str, str, str], bool] = LRUCache(100_000)

    def step(self) -> None:
        if self._is_busy and not self._service.settings.kafka:
            self._let_the_judge_catch_up()
        if self._failures is None:
            self._batch = self._batch or self._next_batch()
            self._failures = self._write(self._batch)
        try:
            keep_failures(self._service, self._failures)
        finally:  # after the letters, so that the judge finds them to take the run's secrets out
            announce(self._service.stream, self._announcements)
            self._announcements = []
        self._batch, self._failures = [], None
        self._consumer.commit([each.record for each in self._polled])

    def close(self) -> None:
        self._consumer.close()

    def _next_batch(self) -> list[_Polled]:
        """Of what has been polled, a record of each sender in turn."""
        if not self._polled:
            self._polled = list(map(_polled, self._consumer.poll(1, _BUSY_LINGER if self._is_busy else _LINGER)))
        elif len(self._polled) < POLL_RECORDS and sum(len(each.record.value) for each in self._polled) < POLL_BYTES:
            self._polled += map(_polled, self._consumer.poll(0))
        in_turn = interleave_longest(*map_reduce(self._polled, lambda each: each.sender).values())
        batch, spans, self._polled = [], 0, []
        for each in in_turn:
            if spans < _BATCH_SPANS:
                batch.append(each)
                spans += each.batch.accepted if each.batch else 0
            else:
                self._polled.append(each)
        return batch

    def _let_the_judge_catch_up(self) -> None:
        """Spans are cheapest to read back before ClickHouse has merged them among older runs. The wait is bounded."""
        deadline = time.monotonic() + _MOST_WAIT
        while self._service.runs_due > _MOST_AHEAD and time.monotonic() < deadline:
            time.sleep(0.05)

    def _write(self, records: Sequence[_Polled]) -> list[DeadLetter]:
        """Store records, and give what our own code failed on. Halving the batch finds such a record."""
        try:
            return self._store(records)
        except Unavailable:
            raise
        except Exception as error:
            if len(records) > 1:
                return self._write(records[: len(records) // 2]) + self._write(records[len(records) // 2 :])
            for record, *_ in records:
                with unless_it_fails("a record that could not be stored leaves no gap on its runs"):
                    request = decode(_SIGNAL_OF[record.topic], record.value).request
                    self._save([(record.project, each) for each in placeholders_for(request, record.received)])
            return [dead_letter(self._service, record, repr(error)) for record, *_ in records]

    def _count_dropped(self, observations: list[tuple[str, Observation]]) -> None:
        """A notice may be sent or processed twice, and one from a saved log is no news."""
        for project, seen in observations:
            if seen.facts.dropped and not seen.facts.imported:
                key = project, seen.trace_id, seen.span_id
                if key not in self._counted:
                    self._counted[key] = True
                    self._service.metrics.count(project, "spans_dropped", seen.facts.dropped)

    def _store(self, records: Sequence[_Polled]) -> list[DeadLetter]:
        service = self._service
        observations: list[tuple[str, Observation]] = []
        garbage, failures = [], []
        for record, decoded, _ in records:
            try:
                batch = decoded or decode(_SIGNAL_OF[record.topic], record.value)
            except InputError as error:
                garbage.append(dead_letter(service, record, str(error)))
                continue
            if batch.rejected:  # no receiver has checked what was produced straight to the topic
                garbage.append(dead_letter(service, record, batch.reason))
                service.metrics.count(record.project, "spans_rejected", batch.rejected)
            observed = self._observer.observe(batch.request, record.received, service.priority.give_way)
            service.imports.restrict(record, batch, observed.observations)
            observations += [(record.project, each) for each in observed.observations]
            failures += [dead_letter(service, record, reason, payload) for payload, reason in observed.failures]
        self._save(observations)
        keep_garbage(service, garbage)
        return failures

    def _save(self, observations: list[tuple[str, Observation]]) -> None:
        service = self._service
        self._count_dropped(observations)
        self._is_busy = len(observations) >= _BUSY_SPANS
        if observations and (erased := service.erased.current()) is not self._erased:
            self._erased, self._spans = erased, SpanWriter(service.store)  # the old one remembers deleted bodies
        observations, to_purge, dropped = drop_erased(observations, self._erased)
        self._announcements += self._spans.write(self._secrets.redact(observations))
        for project in to_purge:
            service.purge(project)
        for project in dropped - to_purge:
            request_stream_deletion(service.store, project)
            service.erasure_requested.set()
        for project, spans in Counter(project for project, _ in observations).items():
            service.metrics.count(project, "spans_stored", spans)


def _polled(record: Record) -> _Polled:
    try:
        batch = decode(_SIGNAL_OF[record.topic], record.value)
        pairs = getattr(batch.request, SHAPES[batch.signal].resources)[0].resource.attributes
    except Exception:
        return _Polled(record)
    service = next((pair.value.string_value for pair in pairs if pair.key == "service.name"), "")
    return _Polled(record, batch, (record.project, service))
