"""OTLP/HTTP. The stock exporter takes a redirect or a sign-on page for success, and does not say why it failed."""

import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from requests.adapters import HTTPAdapter

from dueprocess._destinations import NotDelivered, Refused

_PROTOBUF = "application/x-protobuf"
_TIMEOUT = 30
_PRIVATE = re.compile(r"(?<=//)[^/?#]*@|[?#].*")
"""A URL's login, query and fragment."""

_latest_keys: dict[str, str | None] = {}
"""By URL. When a key is not valid, what waits to be sent goes under the one that has replaced it."""


class Http:
    limit = 32 << 20

    def __init__(self, url: str, key: str | None) -> None:
        self.name = urlsplit(url).netloc.rpartition("@")[2]
        self._url = url
        self._key = _latest_keys[url] = key
        self._authority = _otel_setting("CERTIFICATE")
        self._session = requests.Session()
        adapter = HTTPAdapter(pool_maxsize=100)  # many threads ask for decisions
        self._session.mount(f"{urlsplit(url).scheme}://", adapter)
        certificate, private_key = _otel_setting("CLIENT_CERTIFICATE"), _otel_setting("CLIENT_KEY")
        self._session.cert = (certificate, private_key) if certificate and private_key else certificate

    def send(self, request: bytes) -> None:
        reply = self.post(request, _PROTOBUF, _TIMEOUT)
        status = reply.status_code
        if 200 <= status < 300:
            partial = _acknowledgement(reply).partial_success
            if partial.rejected_spans > 0:
                cause = f"it rejected part of a request: {partial.error_message!r:.300}"
                raise Refused(cause, spans=partial.rejected_spans)
            return
        cause = f"it answered {status} {reply.reason}"
        if _media_type(reply) == _PROTOBUF:
            with suppress(DecodeError):
                cause += f": {message!r:.300}" if (message := Status.FromString(reply.content).message) else ""
        if status in (400, 413):
            raise Refused(cause, too_large=status == 413)
        if status == 401:
            self._key = _latest_keys[self._url]
        if reply.is_redirect:  # not followed: the spans, and perhaps the key, would go where nobody has sent them
            cause += f", a redirect to {_PRIVATE.sub('', reply.headers['location'])!r:.300}"
        raise NotDelivered(f"{cause}; check the endpoint and the key" if status < 500 and status != 429 else cause)

    def post(self, body: bytes, media_type: str, timeout: float) -> requests.Response:
        headers = {"content-type": media_type} | ({"authorization": f"Bearer {self._key.strip()}"} if self._key else {})
        try:
            return self._session.post(
                self._url,
                data=body,
                headers=headers,
                timeout=timeout,
                allow_redirects=False,
                verify=self._authority or True,
            )
        except ValueError as error:  # its text may quote the key
            raise NotDelivered(f"the endpoint or the key is malformed ({type(error).__name__})") from None
        except OSError as error:
            first: BaseException = error
            while first.__context__:
                first = first.__context__
            raise NotDelivered(f"{type(first).__name__}: {first}") from None


def _acknowledgement(reply: requests.Response) -> ExportTraceServiceResponse:
    media_type = _media_type(reply)
    with suppress(DecodeError, json_format.ParseError):
        if media_type.endswith("protobuf") or not (reply.content or media_type == "text/html"):
            return ExportTraceServiceResponse.FromString(reply.content)
        if media_type == "application/json":
            return json_format.Parse(reply.text, ExportTraceServiceResponse())
    raise NotDelivered(
        f"it answered {reply.status_code} with {media_type!r:.100} that is not OTLP, as a sign-on page would; "
        "check the endpoint"
    )


def _media_type(reply: requests.Response) -> str:
    return reply.headers.get("content-type", "").partition(";")[0].strip().lower()


def _otel_setting(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") or None
