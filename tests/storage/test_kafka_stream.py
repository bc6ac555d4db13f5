"""What other producers, and the broker itself, can do to a topic."""

import subprocess
import time
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition, codec
from kafka.record import default_records

from dueprocess_schemas.errors import Unavailable
from dueprocess_storage.expired_records import ExpiredRecords
from dueprocess_storage.kafka_stream import KafkaStream
from dueprocess_storage.stream import Message
from tests.storage.test_stream import take
from tests.support import needs
from tests.support.kafka import jars
from tests.support.waiting import until


class Topic:
    """`runs_changed`, with one partition."""

    def __init__(self, broker):
        self.broker, prefix = broker, uuid.uuid4().hex
        self.name = f"{prefix}runs_changed"
        self.stream = KafkaStream(broker.address, prefix=prefix, partitions=1)

    def publish(self, count):
        self.stream.publish("runs_changed", [Message("default", b"good")] * count)

    def produce(self, value, headers=None, **options):
        with closing(KafkaProducer(bootstrap_servers=self.broker.address, **options)) as producer:
            producer.send(self.name, value, headers=headers).get(60)

    def work_off(self, count):
        """Take each record only once the lag inspector has read it."""
        with closing(self.stream.consumer("judge")) as consumer:
            records = take(consumer, count)
            for record in records:
                consumer.commit(holding=[record])
                assert self.stream.oldest("judge") == record.received
            consumer.commit()
        assert self.stream.lag("judge") == 0
        return records

    def delete_before(self, offset):
        with closing(KafkaAdminClient(bootstrap_servers=self.broker.address)) as admin:
            admin.delete_records({TopicPartition(self.name, 0): offset})


@pytest.fixture
def topic(kafka):
    topic = Topic(kafka)
    with closing(topic.stream):
        yield topic


def test_every_codec_of_the_java_client_is_read_and_snappy_without_its_framing(topic, monkeypatch):
    java = [needs.program("java"), "-XX:TieredStopAtLevel=1", "-cp", f"{jars()}/*"]
    source = Path(__file__).with_name("Produce.java")
    subprocess.run([*java, source, topic.broker.address, topic.name], check=True, capture_output=True)
    monkeypatch.setattr(default_records, "snappy_encode", partial(codec.snappy_encode, xerial_compatible=False))
    topic.produce(b"raw" * 50_000, compression_type="snappy")  # as librdkafka sends it
    values = [record.value for record in topic.work_off(5)]
    assert values == [name * 50_000 for name in (b"snappy", b"gzip", b"lz4", b"zstd", b"raw")]


def test_a_batch_that_cannot_be_read_is_one_record_that_says_why(topic, monkeypatch):
    class NotText(str):
        def encode(self, *_):
            return b"\xff"

    monkeypatch.setattr("dueprocess_storage.kafka_patches.MAX_BATCH_BYTES", 100_000)
    topic.produce(b"a", headers=[(NotText("k"), b"")])
    topic.produce(b"b" * 200_000, compression_type="zstd")
    topic.produce(b"c", headers=[("dueprocess-project", b"p" * 200_000)])
    topic.produce(b"damaged on the disk")
    topic.publish(1)
    (segment,) = topic.broker.data.glob(f"{topic.name}-0/*.log")
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().index(b"damaged"))
        file.write(b"D")
    *bad, good = topic.work_off(5)
    for record, cause in zip(bad, ["utf-8", "uncompressed", "dueprocess-project", "checksum"], strict=True):
        assert (cause in record.fault, record.project) == (True, "default")
    assert (good.value, good.fault) == (b"good", "")


def test_a_consumer_and_the_lag_inspector_recover_from_a_failed_fetch_and_skip_nothing(topic, monkeypatch):
    topic.produce(b"good" * 100, compression_type="zstd")
    with closing(topic.stream.consumer("judge")) as consumer:
        monkeypatch.setattr(codec, "zstd", None)
        for fetch in (partial(take, consumer, 1), partial(topic.stream.oldest, "judge")) * 2:
            with pytest.raises(Unavailable, match="zstd"):
                fetch()
            consumer.commit()
        monkeypatch.undo()
        (record,) = take(consumer, 1)
    assert (record.value, record.received) == (b"good" * 100, topic.stream.oldest("judge"))


class Processes:
    """Each looks for expired records by itself."""

    def __init__(self, store, topic):
        self.counts = []
        self.all = [ExpiredRecords(store, lambda: topic.stream.offsets(), self._count) for _ in range(3)]

    def _count(self, _partition, records):
        self.counts.append(records)

    def look(self):
        for each in self.all:
            each.look()
        return self.counts


def test_expired_records_are_counted_once_though_no_worker_ever_ran(topic, store):
    topic.publish(20)
    topic.delete_before(3)
    processes = Processes(store, topic)
    assert processes.look() == []  # those are older than the deployment
    topic.delete_before(10)
    assert processes.look() == [7]
    topic.delete_before(12)
    assert processes.look() == [7, 2]
    assert Processes(store, topic).look() == []


@pytest.mark.parametrize("on_a_server", [False, True])
def test_processes_that_look_at_the_same_moment_count_a_loss_once(topic, store, request, monkeypatch, on_a_server):
    if on_a_server:
        store = type(store).remote(f"{request.getfixturevalue('clickhouse')}/test_{uuid.uuid4().hex}")
        store.migrate()
    processes = Processes(store, topic)
    processes.look()
    topic.publish(9)
    topic.delete_before(4)
    offsets = topic.stream.offsets

    def overtaken():
        monkeypatch.undo()
        processes.all[1].look()
        topic.delete_before(6)
        return offsets()

    monkeypatch.setattr(topic.stream, "offsets", overtaken)
    assert processes.look() == [4, 2]


def test_a_worker_counts_what_it_skips_before_it_commits_and_what_was_processed_is_no_loss(topic, store):
    processes = Processes(store, topic)
    processes.look()
    topic.stream.before_skipping = processes.all[0].look
    topic.publish(5)
    topic.work_off(5)
    topic.delete_before(5)
    assert processes.look() == []
    topic.publish(5)
    topic.delete_before(8)
    topic.work_off(2)
    assert processes.counts == processes.look() == [3]


def test_the_marker_of_a_transaction_is_not_left_waiting(topic):
    with closing(topic.stream.consumer("judge")) as consumer:
        with closing(KafkaProducer(bootstrap_servers=topic.broker.address, transactional_id=topic.name)) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(topic.name, b"a").get(60)
            take(consumer, 1)
            consumer.commit()
            producer.commit_transaction()
        until(lambda: topic.stream.lag("judge") == 1, "the marker")
        assert topic.stream.oldest("judge") is None
        until(lambda: consumer.poll(0.2) or consumer.commit() or not topic.stream.lag("judge"), "no lag")


def test_a_consumer_finishes_a_rejoin_that_outlasts_its_poll(topic, monkeypatch):
    with closing(topic.stream.consumer("judge")) as consumer:
        topic.publish(1)
        take(consumer, 1)
        consumer.commit()
        client = consumer._client._kafka
        assign = client._coordinator._perform_assignment
        delays = [1]

        def slowly(*args):
            time.sleep(delays.pop() if delays else 0)
            return assign(*args)

        monkeypatch.setattr(client._coordinator, "_perform_assignment", slowly)
        with closing(KafkaAdminClient(bootstrap_servers=topic.broker.address)) as admin:
            admin.create_partitions({topic.name: 2})
        until(lambda: client.topics() and not consumer.poll(0.2) and not delays, "the rejoin to begin")
        until(lambda: consumer.poll(0.2) or len(client.assignment()) == 2, "both partitions")


def test_a_consumer_takes_up_a_join_that_ended_between_its_polls(topic, monkeypatch):
    with closing(topic.stream.consumer("judge")) as consumer:
        coordinator = consumer._client._kafka._coordinator
        send = coordinator._manager.send

        async def over_a_slow_link(*args, **options):
            await coordinator._net.sleep(0.3)
            return await send(*args, **options)

        def slowed(request, *args, **options):
            return (over_a_slow_link if "SyncGroup" in type(request).__name__ else send)(request, *args, **options)

        def joined():
            until(lambda: not coordinator._join_task or coordinator._join_task.is_done, "the broker's answer")
            consumer.stay()
            return consumer._client._kafka.assignment()

        monkeypatch.setattr(coordinator._manager, "send", slowed)
        until(joined, "its partition")
