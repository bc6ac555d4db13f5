"""What the HTTP and gRPC receivers share: their hooks into the service, their refusals, and their memory budget."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from google.rpc import code_pb2

from dueprocess_collector.otlp import Batch, Encoding, Signal, decode
from dueprocess_schemas.errors import InputError, Unavailable

MAX_REQUEST_BYTES = 64 * 2**20
"""After decompression."""

MAX_BYTES_IN_FLIGHT = 160 * 2**20
"""Enough for the largest request, as sent and as inflated, with small ones beside it."""

Publish = Callable[[str, Batch], None]
"""Takes a project and its request, and blocks until that is durable.

Raises Unavailable if the sender should try again, and a Refusal or InputError if it should not.
"""

Authorize = Callable[[str | None], str]
"""Takes the Authorization header and gives its project. May block. Raises Unauthenticated, Forbidden or Unavailable."""

Admit = Callable[[str, Batch], None]
"""Sees a project's request before it is published, and raises a Refusal if that is past one of its limits."""

Count = Callable[[Signal, str, int, int], None]
"""Told of each acknowledged request: its signal, its project, and the items accepted and rejected."""


class Refusal(Exception):
    """A request that is not taken, with its status in each protocol. The message goes to the sender."""

    http_status: int = 400
    grpc_code: int = code_pb2.INVALID_ARGUMENT


class Unauthenticated(Refusal):
    """The key is missing, unknown or revoked."""

    http_status = 401
    grpc_code = code_pb2.UNAUTHENTICATED


class Forbidden(Refusal):
    """The key is valid, but may not send."""

    http_status = 403
    grpc_code = code_pb2.PERMISSION_DENIED


class TooLarge(Refusal):
    """Past a limit on size. Senders do not retry it."""

    http_status = 413
    grpc_code = code_pb2.RESOURCE_EXHAUSTED


class Busy(Refusal):
    """Back-pressure. It is 503, since some exporters do not retry 429."""

    http_status = 503
    grpc_code = code_pb2.UNAVAILABLE


@contextmanager
def as_refusals() -> Iterator[None]:
    """Turn the failures of the layers below into what a sender is told."""
    try:
        yield
    except InputError as error:
        raise Refusal(str(error)) from error
    except Unavailable as error:
        raise Busy(f"Not stored; send it again. {error}") from error


class Budget:
    """Bounds the bytes that unanswered requests hold, so that a slow stream cannot fill memory."""

    def __init__(self, size: int = MAX_BYTES_IN_FLIGHT) -> None:
        self._free = size
        self._lock = threading.Lock()

    @contextmanager
    def claims(self) -> Iterator[Callable[[int], None]]:
        """A function that claims bytes until the block ends. It never waits: it raises Busy."""
        held = 0

        def claim(size: int) -> None:
            nonlocal held
            with self._lock:
                if size > self._free:
                    raise Busy("Too many bytes are waiting to be stored; send it again.")
                self._free -= size
                held += size

        try:
            yield claim
        finally:
            with self._lock:
                self._free += held


def accept(
    signal: Signal,
    project: str,
    body: bytes,
    encoding: Encoding,
    publish: Publish,
    count: Count | None,
    admit: Admit | None,
) -> Batch:
    """Decode a request and publish what is sound in it. Blocks; once it returns, the request may be acknowledged."""
    batch = decode(signal, body, encoding)
    if admit:
        admit(project, batch)
    if batch.accepted:
        publish(project, batch)
    if count:
        count(signal, project, batch.accepted, batch.rejected)
    return batch
