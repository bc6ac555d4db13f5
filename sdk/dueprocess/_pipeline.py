"""From a finished span to its destination, on OpenTelemetry's batch processor, with a count of what was lost."""

import contextlib
import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from dueprocess._conversations import Conversations
from dueprocess._destinations import NotDelivered, Refused
from dueprocess._http import Http
from dueprocess._log import Guard, logger
from dueprocess._losses import Losses, is_recorded
from dueprocess._mask import Masking
from dueprocess._outgoing import Outgoing, encodable, size
from dueprocess._span import Span

if TYPE_CHECKING:
    from dueprocess._kafka import Kafka

MAX_SPANS = 100_000
MAX_CHARACTERS = 256 << 20
_REQUEST_BYTES = 4 << 20
_MAX_BYTES_A_CHARACTER = 4
_SMALL = 100_000
"""Spans that cannot be over this many bytes are not encoded a second time to measure them."""
_SHORTEST_CLIP = 100
_BATCH = 512
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4
_SECONDS_BETWEEN_WARNINGS = 60
_jitter = random.SystemRandom()  # agents seed the shared generator

_Request = list[tuple[Span, ReadableSpan]]


@dataclass(frozen=True)
class Settings:
    endpoint: str
    key: str | None = field(repr=False)
    agent: str | None = None
    version: str | None = None
    environment: str | None = None
    mask: Callable[[str], str] | None = None


class Pipeline(SpanExporter):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._resource = _resource(settings)
        self._conversations = Conversations()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)
        # The limits are kept in `add`, which knows what it drops. The processor must never reach its own.
        self._processor = BatchSpanProcessor(
            self, max_queue_size=MAX_CHARACTERS, schedule_delay_millis=200, max_export_batch_size=_BATCH
        )

    def _reset(self) -> None:
        """Start with nothing: after a fork, the parent's spans and connections stay the parent's."""
        self._destination = _connect(self.settings.endpoint, self.settings.key)
        self._changed = threading.Condition()
        self._flush_thread: threading.Thread | None = None
        self._queued = self._exported = 0
        self._spans = self._characters = 0  # what counts against the limits
        self._losses = Losses()
        self._delivered_at = -math.inf
        self._stalled = False
        self._retry_now = threading.Event()
        self._warned_at = -math.inf
        self._failure = ""
        """Why the request in hand has not been delivered; empty while all is well."""

    def add(self, span: Span) -> None:
        """Queue a span, or drop it if the queue is full. Never blocks."""
        characters = size(span)
        with self._changed:
            if self._spans < MAX_SPANS and self._characters < MAX_CHARACTERS:
                self._queue(span, characters)
                self._losses.note_queued(span)
                return
            # Under the lock, so that a batch that is still queued is sure to report it.
            self._losses.add_unqueued(span)
        self._losses.warn()

    def _queue(self, span: Span, characters: int) -> None:
        self._queued += 1
        self._spans += is_recorded(span)
        self._characters += characters
        self._processor.on_end(cast(ReadableSpan, span))  # it only queues them; `export` converts

    def flush(self, *, idle_timeout: float, deadline: float = math.inf) -> bool:
        """Wait for what is queued now, until `deadline` or until nothing was delivered for `idle_timeout` seconds."""
        began = time.monotonic()
        with self._changed:
            if self._exported == self._queued:  # no batch is left to carry the notices
                for notice in self._losses.notices(1):
                    self._queue(notice, size(notice))
            target = self._queued
            self._retry_now.set()
            self._export_now()
            while self._exported < target:
                left = min(deadline, max(began, self._delivered_at) + idle_timeout) - time.monotonic()
                if left <= 0:
                    self._stalled = True
                    return False
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
        return not self._losses.take_new_count()

    def close(self) -> None:
        """The last flush, as the process ends. It does not wait again for a service that has just failed one."""
        self.flush(idle_timeout=0.5 if self._stalled else 5)
        reason = f"{self._destination.name} had not taken them when the process ended"
        self._losses.count(self._spans, f"{reason}: {self._failure}" if self._failure else reason)
        self._losses.warn(now=True)

    def _export_now(self) -> None:
        """Export now, not at the next tick. The processor's own flush has no time limit, hence the thread."""
        if self._exported < self._queued and not (self._flush_thread and self._flush_thread.is_alive()):
            self._flush_thread = threading.Thread(target=self._processor.force_flush, name="dueprocess", daemon=True)
            with contextlib.suppress(RuntimeError):  # no thread can start once the interpreter is exiting
                self._flush_thread.start()

    def export(self, batch: Sequence[ReadableSpan]) -> SpanExportResult:
        """Called by the processor with one batch at a time, in the order that the spans ended.

        It blocks for as long as an outage lasts, and the queue holds what comes meanwhile.
        """
        spans = cast(Sequence[Span], batch)
        with Guard(f"send to {self._destination.name}"):
            for request in self._requests(spans):
                self._send(request)
        characters, recorded = sum(map(size, spans)), sum(map(is_recorded, spans))
        with self._changed:
            self._spans -= recorded
            self._characters -= characters
        with Guard("report dropped spans"):
            self._report_losses()
        self._losses.warn()
        with self._changed:
            self._exported += len(spans)
            self._changed.notify_all()
        return SpanExportResult.SUCCESS

    def _requests(self, spans: Sequence[Span]) -> Iterator[_Request]:
        request: _Request = []
        room = full = min(self._destination.limit, _REQUEST_BYTES)
        for span in spans:
            prepared = None
            with Guard("prepare a span"):
                prepared = self._prepare(span)
            if prepared is None:
                self._losses.add([span], "one could not be encoded within the size limit")
                continue
            readable, length = prepared
            if request and length > room:
                yield request
                request, room = [], full
            request.append((span, readable))
            room -= length
        if request:
            yield request

    def _prepare(self, span: Span) -> tuple[ReadableSpan, int] | None:
        """The span as it will be sent, and at most how many bytes that takes."""
        conversation = None
        with Guard("find a span's conversation"):
            conversation = self._conversations.of(span)
        outgoing = Outgoing(span, conversation)
        if self.settings.mask:
            outgoing.edit((masking := Masking(self.settings.mask)).attribute)
            if masking.failed:
                outgoing.mark_lost()
        elif (most := _MAX_BYTES_A_CHARACTER * size(span)) < _SMALL:
            return outgoing.readable(self._resource), most
        longest = limit = self._destination.limit
        while (length := encode_spans([readable := outgoing.readable(self._resource)]).ByteSize()) > limit:
            longest //= 2
            if longest < _SHORTEST_CLIP:
                return None
            outgoing.clip(longest)
        return readable, length

    def _send(self, request: _Request) -> bool:
        """Whether all of it was taken. What is too large is halved, and what is refused is lost."""
        if any(is_recorded(span) for span, _ in request):
            self._report_losses()  # first, lest a run be finished before it shows its gap
        try:
            self._send_until_answered(encode_spans([readable for _, readable in request]).SerializeToString())
        except Refused as refusal:
            if refusal.too_large and (half := len(request) // 2):
                return self._send(request[:half]) & self._send(request[half:])
            reason = f"{self._destination.name} refused them: {refusal}"
            self._losses.add([span for span, _ in request], reason, refusal.spans)
            return False
        except Exception as error:
            self._losses.add([span for span, _ in request], f"they could not be encoded ({type(error).__name__})")
            return False
        return True

    def _report_losses(self) -> None:
        """Send the notices that are due now. Once some are refused, they and the rest wait for the next occasion."""
        for _ in range(0, self._losses.unreported, _BATCH):
            taken = [self._send(request) for request in self._requests(self._losses.notices(_BATCH))]
            if not all(taken):
                return

    def _send_until_answered(self, request: bytes) -> None:
        pause = _FIRST_PAUSE
        while True:
            self._retry_now.clear()
            try:
                self._destination.send(request)
            except Refused:
                self._failure = ""
                raise
            except Exception as error:
                self._note_failure(str(error) if isinstance(error, NotDelivered) else type(error).__name__)
            else:
                self._delivered_at, self._stalled, self._failure = time.monotonic(), False, ""
                return
            self._retry_now.wait(pause * _jitter.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _note_failure(self, cause: str) -> None:
        if cause != self._failure or time.monotonic() - self._warned_at >= _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = time.monotonic()
            logger.warning(
                "dueprocess: cannot deliver to %s: %s. Spans wait in the queue.", self._destination.name, cause
            )
        self._failure = cause


def _connect(endpoint: str, key: str | None) -> "Http | Kafka":
    """Does not wait for the other end. Raises ValueError, with the fix, for an endpoint that could never work."""
    url = urlsplit(endpoint)
    if url.scheme == "kafka" and url.netloc:
        if "@" in endpoint:
            raise ValueError("give Kafka's login in DUEPROCESS_KAFKA_USERNAME and DUEPROCESS_KAFKA_PASSWORD")
        try:
            from dueprocess._kafka import Kafka
        except ImportError:
            raise ValueError("a kafka:// endpoint needs: pip install 'dueprocess[kafka]'") from None
        return Kafka(url.netloc, url.path.strip("/"))
    if url.scheme in ("http", "https") and url.hostname:
        path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        return Http(url._replace(path=path).geturl(), key)
    raise ValueError("the endpoint must look like http://host:4318, https://host or kafka://host:9092")


def _resource(settings: Settings) -> Resource:
    named = {
        "service.name": settings.agent,
        "gen_ai.agent.name": settings.agent,
        "gen_ai.agent.version": settings.version,
        "deployment.environment.name": settings.environment,
    }
    return Resource.create({key: encodable(str(value)) for key, value in named.items() if value is not None})
