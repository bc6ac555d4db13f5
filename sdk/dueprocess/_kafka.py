"""Standard OTLP, produced straight to the service's topic."""

from collections.abc import Callable, Sequence

from kafka import KafkaProducer
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan


class _Producer(KafkaProducer):  # type: ignore[misc]
    """Never closes itself: not at exit, before our last flush, nor in a fork, where the sockets are the parent's."""

    def _cleanup_factory(self) -> Callable[[], None]:
        return lambda: None

    def __del__(self) -> None:
        pass


class Kafka:
    limit = 990_000  # a broker's default is 1 MB, with the record's framing

    def __init__(self, brokers: str, topic: str, timeout: int) -> None:
        self.name = brokers
        self._topic = topic
        # Told a protocol version, the producer starts without waiting for a broker. It cannot be left until the first
        # send, which may come at exit, when no thread can start.
        self._producer = _Producer(
            bootstrap_servers=brokers.split(","),
            api_version=(2, 8),
            max_block_ms=timeout * 1000,
            request_timeout_ms=timeout * 500,
            delivery_timeout_ms=timeout * 1000,
        )

    def send(self, spans: Sequence[ReadableSpan]) -> bool:
        self._producer.send(self._topic, encode_spans(spans).SerializeToString()).get()
        return True
