"""Every process writes down what it has done; the ones that people look through also measure the backlog."""

from dueprocess_server.service import Service

_SECONDS = 10


class Monitor:
    def __init__(self, service: Service) -> None:
        self._service = service

    def step(self) -> None:
        service = self._service
        levels: dict[str, float] = {}
        if not service.stopping.wait(_SECONDS) and {"api", "alerter"} & set(service.settings.role):
            backlog = service.backlog()
            levels = {"backlog": backlog.records, "backlog_age_seconds": backlog.age}
        service.meter.write(service.store, levels)

    def close(self) -> None:
        """The last step has written what was left."""
