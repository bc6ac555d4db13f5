"""From a finished span to its destination, on OpenTelemetry's batch processor, with an account of what was lost."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from dueprocess import _mask
from dueprocess._conversations import Conversations
from dueprocess._destinations import connect
from dueprocess._log import Guard
from dueprocess._losses import Losses
from dueprocess._outgoing import Outgoing, encodable, size
from dueprocess._span import Span

MOST_SPANS = 100_000
MOST_CHARACTERS = 256 << 20
_REQUEST_BYTES = 4 << 20
_MOST_BYTES_A_CHARACTER = 4
_SMALL = 100_000
"""Spans that cannot be over this many bytes are not encoded a second time to measure them."""
_SHORTEST_CLIP = 100


@dataclass(frozen=True)
class Settings:
    endpoint: str
    key: str | None = field(repr=False)
    agent: str | None
    version: str | None
    environment: str | None
    mask: Callable[[str], str] | None


class Pipeline(SpanExporter):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._resource = _resource(settings)
        self._conversations = Conversations()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)
        self._processor = BatchSpanProcessor(
            self, max_queue_size=MOST_SPANS, schedule_delay_millis=200, max_export_batch_size=512
        )

    def _reset(self) -> None:
        """Start with nothing: after a fork, the parent's spans and connections stay the parent's."""
        self._destination = connect(self.settings.endpoint, self.settings.key)
        self._changed = threading.Condition()
        self._hurrying: threading.Thread | None = None
        self._queued = self._settled = self._characters = 0
        self._losses = Losses()
        self._delivered_at = -math.inf
        self._stalled = False

    def add(self, span: Span) -> None:
        """Queue a span, or drop it if the queue is full. Never blocks."""
        characters = size(span)
        with self._changed:
            fits = self._queued - self._settled < MOST_SPANS and self._characters < MOST_CHARACTERS
            if fits:
                self._queued += 1
                self._characters += characters
                self._processor.on_end(cast(ReadableSpan, span))  # it only queues them; `export` converts
        if not fits:
            self._losses.add([span], "the queue is full")

    def flush(self, *, patience: float, deadline: float = math.inf) -> bool:
        """Wait for what is queued now, until `deadline` or until nothing was delivered for `patience` seconds."""
        began = time.monotonic()
        with self._changed:
            target = self._queued
            self._hurry()
            while self._settled < target:
                left = min(deadline, max(began, self._delivered_at) + patience) - time.monotonic()
                if left <= 0:
                    self._stalled = True
                    return False
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
        return not self._losses.since_last_asked()

    def close(self) -> None:
        """The last flush, as the process ends. It does not wait again for a service that has just failed one."""
        self.flush(patience=0.5 if self._stalled else 5)
        if unsent := self._queued - self._settled:
            self._losses.count(unsent, f"{self._destination.name} had not taken them when the process ended")
        self._losses.warn()

    def _hurry(self) -> None:
        """Export now, not at the next tick. The processor's own flush has no time limit, hence the thread."""
        if self._settled < self._queued and not (self._hurrying and self._hurrying.is_alive()):
            self._hurrying = threading.Thread(target=self._processor.force_flush, name="dueprocess", daemon=True)
            with contextlib.suppress(RuntimeError):  # no thread can start once the interpreter is exiting
                self._hurrying.start()

    def export(self, batch: Sequence[ReadableSpan]) -> SpanExportResult:
        """Called by the processor with one batch at a time, in the order that the spans ended."""
        spans = cast(Sequence[Span], batch)
        try:
            for request in self._requests([*self._losses.notices(), *spans]):
                self._send(request)
        finally:
            characters = sum(map(size, spans))
            with self._changed:
                self._settled += len(spans)
                self._characters -= characters
                self._changed.notify_all()
        return SpanExportResult.SUCCESS

    def _requests(self, spans: Sequence[Span]) -> Iterator[dict[Span, ReadableSpan]]:
        request: dict[Span, ReadableSpan] = {}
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
                request, room = {}, full
            request[span] = readable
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
            _mask.apply(self.settings.mask, outgoing)
        elif (most := _MOST_BYTES_A_CHARACTER * size(span)) < _SMALL:
            return outgoing.readable(self._resource), most
        longest = limit = self._destination.limit
        while (length := encode_spans([readable := outgoing.readable(self._resource)]).ByteSize()) > limit:
            longest //= 2
            if longest < _SHORTEST_CLIP:
                return None
            outgoing.clip(longest)
        return readable, length

    def _send(self, request: dict[Span, ReadableSpan]) -> None:
        with Guard(f"send to {self._destination.name}"):
            if self._destination.send(list(request.values())):
                self._delivered_at, self._stalled = time.monotonic(), False
                return
        self._losses.add(list(request), f"{self._destination.name} did not take them; check the endpoint and the key")


def _resource(settings: Settings) -> Resource:
    named = {
        "service.name": settings.agent,
        "gen_ai.agent.name": settings.agent,
        "gen_ai.agent.version": settings.version,
        "deployment.environment.name": settings.environment,
    }
    return Resource.create({key: encodable(str(value)) for key, value in named.items() if value is not None})
