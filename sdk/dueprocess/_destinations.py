"""Where spans go: an OTLP/HTTP endpoint, or a Kafka topic."""

import os
from collections.abc import Sequence
from typing import Any, Protocol
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.util.re import parse_env_headers

_HEADER_VARIABLES = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")
_TIMEOUT = 30
"""Seconds of retrying before spans are given up: long enough for the service to restart."""


class Destination(Protocol):
    """Belongs to one process: connections do not survive a fork."""

    name: str
    """For the log, so without credentials."""
    limit: int
    """The most bytes of OTLP in one `send`."""

    def send(self, spans: Sequence[ReadableSpan]) -> bool:
        """Block until the spans are acknowledged or given up, and say which."""


def connect(endpoint: str, key: str | None) -> Destination:
    """Does not wait for the other end. Raises ValueError, with the fix, for an endpoint that could never work."""
    url = urlsplit(endpoint)
    if url.scheme == "kafka" and url.netloc:
        try:
            from dueprocess._kafka import Kafka
        except ImportError:
            raise ValueError("a kafka:// endpoint needs: pip install 'dueprocess[kafka]'") from None
        return Kafka(url.netloc, url.path.strip("/") or "otlp_spans", _TIMEOUT)
    if url.scheme in ("http", "https") and url.hostname:
        path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        return _Http(url._replace(path=path).geturl(), key)
    raise ValueError("the endpoint must look like http://host:4318, https://host or kafka://host:9092")


class _Http:
    limit = 32 << 20

    def __init__(self, url: str, key: str | None) -> None:
        self.name = urlsplit(url).netloc.rpartition("@")[2]
        # The exporter adds the headers in OTEL_* variables, which hold the host's key for another backend.
        # A header set to None is not sent.
        hosts = ",".join(filter(None, map(os.environ.get, _HEADER_VARIABLES)))
        headers: dict[str, Any] = dict.fromkeys(parse_env_headers(hosts, liberal=True))
        if key:
            headers["authorization"] = f"Bearer {key.strip()}"
        self._exporter = OTLPSpanExporter(url, headers=headers, timeout=_TIMEOUT)

    def send(self, spans: Sequence[ReadableSpan]) -> bool:
        return self._exporter.export(spans) is SpanExportResult.SUCCESS
