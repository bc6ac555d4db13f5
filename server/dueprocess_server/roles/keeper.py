"""The keeper, which runs beside the API: it carries out erasures, and once a day removes what has expired."""

import logging
import time
from datetime import date

from dueprocess_server.erasure.purging import carry_out
from dueprocess_server.service import Service
from dueprocess_storage.erasures import due_erasures, set_stages
from dueprocess_storage.retention import expire, read_retention, today

log = logging.getLogger(__name__)

# How soon it takes up a request that another process left unfinished.
_LOOK_SECONDS = 60


class Keeper:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._next_look = 0.0
        self._expired_on: date | None = None

    def step(self) -> None:
        service, store = self._service, self._service.store
        if time.monotonic() < self._next_look and not service.erasure_requested.wait(0.5):
            return
        service.erasure_requested.clear()
        self._next_look = 0  # if this step fails, the next one tries again
        if (day := today(store)) != self._expired_on:
            retention = read_retention(store)
            expire(store, retention)
            log.info("%s", retention)
            self._expired_on = day
        for project, stages in due_erasures(store).items():
            carry_out(service, project)
            set_stages(store, project, stages)
        self._next_look = time.monotonic() + _LOOK_SECONDS

    def close(self) -> None:
        """What it has not finished is in the store, for the next keeper."""
