"""Waiting for the workers and for the disk."""

import time
from collections.abc import Callable

from dueprocess_schemas.errors import Unavailable
from dueprocess_server.service import Service

_SECONDS = 45
# For a replica to show a write, and for the broker's clock to differ from the store's.
_MARGIN_SECONDS = 2


def wait_for(service: Service, what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _SECONDS
    while not condition():
        if service.stopping.wait(0.25) or time.monotonic() > deadline:
            raise Unavailable(f"the erasure is waiting for {what}")


def wait_for_workers(service: Service) -> int:
    """Wait until all that was acknowledged by now is stored and judged, and return that time in Unix milliseconds.

    A worker reads the marks after it has taken a batch, and commits after it has written it. So once this
    returns, no batch is in flight that is unaware of a mark made before the call.
    """
    if service.settings.kafka or not service.store.local:
        service.stopping.wait(_MARGIN_SECONDS)
    now = service.store.now() // 1000
    wait_for(service, "the writers to catch up", lambda: _is_after(service.stream.oldest("writer"), now))
    announced = service.store.now() // 1000
    wait_for(service, "the judges to catch up", lambda: _is_after(service.stream.oldest("judge"), announced))
    return now


def _is_after(oldest: int | None, time_: int) -> bool:
    return oldest is None or oldest > time_
