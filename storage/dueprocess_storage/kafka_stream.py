"""The production stream: Apache Kafka."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import kafka
from kafka import errors
from kafka.admin import OffsetSpec

from dueprocess._attributes import KAFKA_PROJECT_HEADER
from dueprocess_schemas.errors import Unavailable
from dueprocess_storage.expired_records import Offsets
from dueprocess_storage.kafka_patches import Unreadable
from dueprocess_storage.stream import (
    DEFAULT_PROJECT,
    POLL_BYTES,
    POLL_RECORDS,
    TOPICS,
    Group,
    Message,
    Record,
    TooLarge,
    Topic,
)

log = logging.getLogger(__name__)

_MAX_MESSAGE_BYTES = 20 << 20
_TOPIC_CONFIG = {
    "max.message.bytes": str(_MAX_MESSAGE_BYTES),
    # Receipt times drive idleness and retention, so they must not come from a producer's clock.
    "message.timestamp.type": "LogAppendTime",
    # Deleted records stay on the broker's disk until their segment is closed.
    "segment.ms": "3600000",
}
# Shorter than an OTLP exporter's own ten seconds, so that it hears the 503.
_TIMEOUT_MS = 8000
_MAX_PROJECT_BYTES = 256


class KafkaStream:
    record_bytes = 900_000
    """Leaves room for a key and headers on a topic that has the broker's default limit."""

    def __init__(
        self, hosts: str, *, prefix: str = "", partitions: int = 6, security: Mapping[str, Any] | None = None
    ) -> None:
        """Connect, and create the topics that are missing. `security` holds kafka-python's SASL and TLS options."""
        self.before_skipping: Callable[[], None] = lambda: None
        """Called before a consumer commits past records that it may not have been given. It may raise."""
        self._prefix = prefix
        self._options = {
            "bootstrap_servers": [host.strip() for host in hosts.split(",")],
            "bootstrap_timeout_ms": 5000,
            "reconnect_backoff_max_ms": 1000,
            **(security or {}),
        }
        self._inspecting = threading.RLock()
        with _unavailable_on_failure(f"Kafka at {hosts}"):
            self._admin = kafka.KafkaAdminClient(request_timeout_ms=_TIMEOUT_MS, **self._options)
            self._create_topics(partitions)
            self._producer = kafka.KafkaProducer(
                compression_type="zstd",
                metrics_enabled=False,
                linger_ms=2,
                max_request_size=_MAX_MESSAGE_BYTES,
                max_block_ms=_TIMEOUT_MS // 2,
                request_timeout_ms=_TIMEOUT_MS - 1000,
                delivery_timeout_ms=_TIMEOUT_MS,
                # Readers drop duplicates anyway, and an idempotent producer can be left unusable by a long outage.
                enable_idempotence=False,
                acks="all",
                **self._options,
            )
            self._inspector = _Client(max_partition_fetch_bytes=1, fetch_max_wait_ms=10, **self._options)

    def publish(self, topic: Topic, messages: Sequence[Message]) -> None:
        with _unavailable_on_failure():
            try:
                sent = [
                    self._producer.send(
                        self._prefix + topic,
                        message.value,
                        key=None if message.key is None else f"{message.project}/{message.key}".encode(),
                        headers=[(KAFKA_PROJECT_HEADER, message.project.encode())],
                    )
                    for message in messages
                ]
                for future in sent:
                    future.get(_TIMEOUT_MS / 1000)
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError) as error:
                raise TooLarge(str(error)) from error

    def consumer(self, group: Group) -> "_Consumer":
        with _unavailable_on_failure():
            return _Consumer(self._group_id(group), self._topics(group), self._options, self.before_skipping)

    def lag(self, group: Group) -> int:
        return sum(map(len, self.waiting(group).values()))

    def oldest(self, group: Group) -> int | None:
        with self._inspecting, _unavailable_on_failure():
            if not (waiting := self.waiting(group)):
                return None
            with self._inspector.fetching() as inspector:
                inspector.assign(list(waiting))
                for partition, offsets in waiting.items():
                    inspector.resume(partition)
                    inspector.seek(partition, offsets.start)
                times: dict[Any, int] = {}
                deadline = time.monotonic() + _TIMEOUT_MS / 1000
                # What waits may be only the marker that ends a transaction, which is never returned.
                while any(p not in times and (inspector.position(p, 0) or 0) < waiting[p].stop for p in waiting):
                    if time.monotonic() > deadline:
                        raise Unavailable("Kafka did not return the oldest waiting record in time")
                    for partition, records in inspector.poll(200).items():
                        times[partition] = records[0].timestamp
                        inspector.pause(partition)
            return min(times.values(), default=None)

    def offsets(self) -> list[Offsets]:
        with self._inspecting, _unavailable_on_failure():
            return [each for group in TOPICS for each in self._offsets(group).values()]

    def check_room(self) -> None:
        """Only a refusal tells."""

    def waiting(self, group: Group) -> dict[Any, range]:
        with self._inspecting, _unavailable_on_failure():
            waiting = {p: range(max(at.start, at.committed or 0), at.end) for p, at in self._offsets(group).items()}
        return {partition: offsets for partition, offsets in waiting.items() if offsets}

    def roll_segments(self) -> None:
        """Only an append closes a segment that is due, so each partition gets an empty request."""
        with _unavailable_on_failure():
            places = [(name, each) for name in self._topics("writer") for each in self._producer.partitions_for(name)]
            for future in [self._producer.send(name, b"", partition=each) for name, each in places]:
                future.get(_TIMEOUT_MS / 1000)

    def delete_committed(self) -> None:
        with self._inspecting, _unavailable_on_failure("deleting records from Kafka"):
            for group in TOPICS:
                committed = self._admin.list_group_offsets(self._group_id(group))[self._group_id(group)]
                ours = {p: at.offset for p, at in committed.items() if p.topic in self._topics(group) and at.offset > 0}
                self._admin.delete_records(ours)

    def close(self) -> None:
        self._producer.close(timeout=_TIMEOUT_MS / 1000)
        self._inspector.close()
        self._admin.close()

    def _group_id(self, group: Group) -> str:
        return f"{self._prefix}dueprocess-{group}"

    def _topics(self, group: Group) -> dict[str, Topic]:
        return {self._prefix + topic: topic for topic in TOPICS[group]}

    def _create_topics(self, partitions: int) -> None:
        names = [name for group in TOPICS for name in self._topics(group)]
        for name in set(names) - set(self._admin.list_topics()):
            with suppress(errors.TopicAlreadyExistsError):  # another process was first
                self._admin.create_topics({name: {"num_partitions": partitions, "configs": _TOPIC_CONFIG}})
        self._admin.wait_for_topics(names)

    def _offsets(self, group: Group) -> dict[Any, Offsets]:
        partitions = [
            kafka.TopicPartition(topic["name"], partition["partition_index"])
            for topic in self._admin.describe_topics(list(self._topics(group)))
            for partition in topic["partitions"]
        ]
        if not partitions:
            raise Unavailable(f"Kafka does not list the topics of the {group}")
        # Records are committed before we delete them, so reading the starts first takes none of those for lost.
        starts = self._admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.EARLIEST))
        listed = self._admin.list_group_offsets({self._group_id(group): partitions})[self._group_id(group)]
        committed = {partition: each.offset for partition, each in listed.items() if each.offset >= 0}
        # A consumer publishes before it commits, so reading the ends last can miss no work in between.
        ends = self._admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
        return {
            p: Offsets(f"{p.topic}-{p.partition}", starts[p].offset, committed.get(p), ends[p].offset)
            for p in partitions
        }


class _Client:
    """A KafkaConsumer that is replaced when it fails: after an error in a fetch, its next poll may never return."""

    def __init__(self, *topics: str, **options: Any) -> None:
        self._connect = partial(kafka.KafkaConsumer, *topics, auto_offset_reset="earliest", **options)
        self._kafka: Any = self._connect()

    @contextmanager
    def fetching(self) -> Iterator[Any]:
        try:
            self._kafka = self._kafka or self._connect()
            yield self._kafka
        except Exception as error:
            self.close()
            raise Unavailable(f"Kafka failed: {error!r}") from error

    def close(self) -> None:
        closing, self._kafka = self._kafka, None
        if closing:
            closing.close(autocommit=False, timeout_ms=3000)


class _Consumer:
    def __init__(
        self, group_id: str, topics: dict[str, Topic], options: Mapping[str, Any], before_skipping: Callable[[], None]
    ) -> None:
        self._topics = topics
        self._before_skipping = before_skipping
        self._client = _Client(
            *topics,
            group_id=group_id,
            enable_auto_commit=False,
            metrics_enabled=False,
            # How long the partitions of a killed worker wait for a new owner.
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1000,
            # These count compressed bytes, and repeated histories compress thirtyfold.
            fetch_max_bytes=2 << 20,
            max_partition_fetch_bytes=256 << 10,
            **options,
        )
        self._polled: set[Any] = set()
        """The partitions whose position is not committed."""
        self._expected: dict[Any, int] = {}
        """Where each partition's position is, unless offsets were skipped since the last commit."""

    def poll(self, timeout: float, linger: float = 0) -> list[Record]:
        records: list[Record] = []
        size = 0
        # kafka-python takes no part in a rebalance during a poll that may not wait.
        deadline = time.monotonic() + max(timeout, 0.05)
        with self._client.fetching() as client:
            while len(records) < POLL_RECORDS and size < POLL_BYTES:
                polled = client.poll(max(deadline - time.monotonic(), 0) * 1000, max_records=100)
                if not polled:
                    break
                if not records:
                    deadline = time.monotonic() + linger
                for partition, batch in polled.items():
                    self._polled.add(partition)
                    if partition in self._expected:
                        self._expected[partition] += len(batch)
                    records += map(self._record, batch)
                    size += sum(max(record.serialized_value_size, 0) for record in batch)
        return records

    def stay(self) -> Callable[[Record], bool]:
        with self._client.fetching() as client:
            client.pause(*client.assignment())
            # With a timeout of 0 a rebalance is never applied. A partition that it brings is not paused yet.
            for partition, batch in client.poll(50, max_records=1).items():
                client.seek(partition, batch[0].offset)
            client.resume(*client.paused())
            owned = client.assignment()
        places = {(self._topics[partition.topic], partition.partition) for partition in owned}
        return lambda record: (record.topic, record.partition) in places

    def commit(self, holding: Iterable[Record] = ()) -> None:
        held: dict[tuple[str, int], int] = {}
        for record in holding:
            place = (record.topic, record.partition)
            held[place] = min(record.offset, held.get(place, record.offset))
        with self._client.fetching() as client:
            positions = {p: at for p in client.assignment() if (at := client.position(p, _TIMEOUT_MS)) is not None}
        # Records may have expired. Or there were markers of transactions, which must be committed all the same.
        if moved := {p for p, at in positions.items() if at != self._expected.get(p)}:
            self._before_skipping()
        self._expected = positions
        self._polled = (self._polled | moved) & positions.keys()
        if not (ends := {p: positions[p] for p in self._polled}):
            return
        offsets = {p: min(end, held.get((self._topics[p.topic], p.partition), end)) for p, end in ends.items()}
        try:
            client.commit({p: kafka.OffsetAndMetadata(at, "", -1) for p, at in offsets.items()}, _TIMEOUT_MS)
        except errors.KafkaError as error:
            # The next commit covers these too; after a rebalance, their new owner does the work again.
            log.info("offsets were not committed: %s", error)
            return
        self._polled = {partition for partition, end in ends.items() if offsets[partition] < end}

    def close(self) -> None:
        self._client.close()

    def _record(self, record: Any) -> Record:
        header = dict(record.headers).get(KAFKA_PROJECT_HEADER) or b""
        project, value, fault = header.decode(errors="replace"), record.value or b"", ""
        if isinstance(value, Unreadable):
            fault = value.decode()
        elif len(header) > _MAX_PROJECT_BYTES:
            project, fault = "", f"its header {KAFKA_PROJECT_HEADER} is over {_MAX_PROJECT_BYTES} bytes long"
        if fault:
            value = f"offset {record.offset} of {record.topic}-{record.partition}".encode()
        # A topic that someone else created may carry the producer's clock.
        now = time.time_ns() // 1_000_000
        received = record.timestamp if 0 < record.timestamp <= now else now
        topic = self._topics[record.topic]
        return Record(topic, record.partition, record.offset, received, project or DEFAULT_PROJECT, value, fault)


@contextmanager
def _unavailable_on_failure(what: str = "Kafka") -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(f"{what} failed: {error}") from error
