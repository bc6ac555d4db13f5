"""The keeper, which runs beside the API: it carries out erasures, removes what has expired, and counts past days."""

import logging
import time
from datetime import date

from dueprocess_server.erasure.purging import carry_out
from dueprocess_server.service import Service
from dueprocess_storage.day_counts import count_day, drop_outdated_counts, uncounted_days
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
        self._uncounted: dict[date, int] = {}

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
        self._count_days()

    def _count_days(self) -> None:
        """Those that have not changed since the last look. An erasure comes first, and the rest then wait."""
        service = self._service
        drop_outdated_counts(service.store)
        before, self._uncounted = self._uncounted, uncounted_days(service.store)
        for day, stamp in self._uncounted.items():
            if service.stopping.is_set() or service.erasure_requested.is_set() or time.monotonic() > self._next_look:
                return
            if before.get(day) == stamp:
                count_day(service.store, day)

    def close(self) -> None:
        """What it has not finished is in the store, for the next keeper."""
