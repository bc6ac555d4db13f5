"""OTLP/HTTP, in protobuf and JSON."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator

import anyio
from fastapi import APIRouter, Request, Response
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect

from dueprocess_collector.otlp import Encoding, Signal
from dueprocess_collector.receiver import MAX_REQUEST_BYTES, Busy, Receiver, Refusal, TooLarge, Unauthenticated
from dueprocess_storage.zstd import zstd

OTLP_PATHS = _TRACES, _LOGS = "/v1/traces", "/v1/logs"
_ENCODINGS: dict[str, Encoding] = {
    "application/x-protobuf": "protobuf",
    "application/protobuf": "protobuf",
    "application/json": "json",
}
# Stock exporters let Retry-After replace their back-off, and give up after six tries, or if it would take them past
# their timeout. Four seconds uses most of the default ten, and 20 of a longer one.
_HEADERS = {Busy.http_status: {"Retry-After": "4"}, Unauthenticated.http_status: {"WWW-Authenticate": "Bearer"}}
_CHUNK_BYTES = 2**20
_READ_SECONDS = 120
_THREADS = 64


class _Unsupported(Refusal):
    http_status = 415


class _Stalled(Refusal):
    http_status = 408


def http_router(receiver: Receiver) -> APIRouter:
    """`POST /v1/traces` and `/v1/logs`. The hooks run in threads, never on the event loop."""
    router = APIRouter(tags=["OTLP"])
    # Threads of its own: publishers that wait for a broker must not take those that serve the API.
    threads = anyio.CapacityLimiter(_THREADS)

    async def export(signal: Signal, request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            with receiver.request() as claim:
                sender = await anyio.to_thread.run_sync(receiver.authorize, request.headers.get("authorization"))
                compression = request.headers.get("content-encoding", "").strip().lower() or "identity"
                _check_formats(media_type, compression)
                body = await _read(request, claim)

                def work() -> Message:
                    plain = body if compression == "identity" else _inflate(body, compression, claim)
                    return receiver.accept(signal, sender, plain, _ENCODINGS[media_type])

                return _reply(200, await anyio.to_thread.run_sync(work, limiter=threads), media_type)
        except Refusal as refusal:
            message = str(refusal).encode(errors="replace").decode()
            return _reply(refusal.http_status, Status(code=refusal.grpc_code, message=message), media_type)

    @router.post(_TRACES)
    async def export_traces(request: Request) -> Response:
        """Take an OTLP `ExportTraceServiceRequest`."""
        return await export("traces", request)

    @router.post(_LOGS)
    async def export_logs(request: Request) -> Response:
        """Take an OTLP `ExportLogsServiceRequest`."""
        return await export("logs", request)

    return router


def _reply(status: int, message: Message, media_type: str) -> Response:
    """In the request's own content type, or in JSON, which a person can read, if that was not one of OTLP's."""
    if _ENCODINGS.get(media_type) == "protobuf":
        return Response(message.SerializeToString(), status, _HEADERS.get(status), media_type)
    return Response(json_format.MessageToJson(message, indent=None), status, _HEADERS.get(status), "application/json")


def _check_formats(media_type: str, compression: str) -> None:
    if media_type not in _ENCODINGS:
        raise _Unsupported(f"Content-Type {media_type!r} is not OTLP. Send application/x-protobuf or application/json.")
    if compression not in (*_INFLATERS, "identity"):
        raise _Unsupported(f"Content-Encoding {compression!r} is not supported. Send gzip, deflate, zstd or none.")


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        limit = MAX_REQUEST_BYTES // 2**20
        raise TooLarge(f"The request is too large: over {limit} MiB, uncompressed. Send smaller batches.")


async def _read(request: Request, claim: Callable[[int], None]) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = io.BytesIO()
    try:
        with anyio.fail_after(_READ_SECONDS):
            async for chunk in request.stream():
                _check_size(body.tell() + len(chunk))
                claim(body.write(chunk))
    except TimeoutError:
        raise _Stalled(f"The body did not arrive within {_READ_SECONDS} seconds.") from None
    except ClientDisconnect:
        raise Refusal("The connection closed before the body had arrived.") from None
    return body.getvalue()


def _inflate(body: bytes, compression: str, claim: Callable[[int], None]) -> bytes:
    """Decompress a chunk at a time, so that a bomb is refused at the limit."""
    plain = io.BytesIO()
    try:
        for chunk in _INFLATERS[compression](body):
            _check_size(plain.tell() + len(chunk))
            claim(plain.write(chunk))
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise Refusal(f"The body is not valid {compression}: {error}.") from None
    return plain.getvalue()


def _chunks(file: io.BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK_BYTES), b"")


def _deflate_chunks(body: bytes) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    while not stream.eof:
        chunk = stream.decompress(body, _CHUNK_BYTES)
        body = stream.unconsumed_tail
        if not (chunk or body or stream.eof):
            raise EOFError("it is cut short")
        yield chunk


_INFLATERS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "gzip": lambda body: _chunks(gzip.GzipFile(fileobj=io.BytesIO(body))),
    "deflate": _deflate_chunks,
    "zstd": lambda body: _chunks(zstd.ZstdFile(io.BytesIO(body))),
}
