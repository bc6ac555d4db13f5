"""How every worker runs: step after step, and after a failure the same step again."""

import logging
from collections.abc import Callable
from typing import Protocol

from dueprocess_schemas.errors import Unavailable
from dueprocess_server.priority import run_behind_requests
from dueprocess_server.service import Service

log = logging.getLogger(__name__)


class Worker(Protocol):
    def step(self) -> None:
        """Wait a moment for work, and do a bounded piece of it. If it raises, the work is kept for the next step."""

    def close(self) -> None:
        """Release what it holds, if anything."""
        return


def work(service: Service, name: str, make: Callable[[Service], Worker], may_be_long: bool = False) -> None:
    """Run a worker until the service stops."""
    if "api" in service.settings.role:
        run_behind_requests()
    worker = None
    pause = 0.0
    while not service.stopping.wait(pause):
        try:
            with service.health.step(name, may_be_long=may_be_long):
                worker = worker or make(service)
                worker.step()
            pause = 0.0
        except Exception as error:
            pause = min(2 * pause or 0.25, 4)
            log.warning("%s: %s; trying again in %g s", name, error, pause, exc_info=not isinstance(error, Unavailable))
            service.metrics.count("", "role_errors")
    if worker:
        worker.close()
