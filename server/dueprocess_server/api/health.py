"""The routes that every process serves, whatever its roles."""

import contextlib

import prometheus_client
from fastapi import APIRouter, Response

from dueprocess_schemas.errors import Unavailable
from dueprocess_server.api.access import ServiceDep

router = APIRouter()


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def ready(service: ServiceDep) -> dict[str, str]:
    service.stream.lag("writer")
    # A receiver goes on taking spans while the store is away: that is what the stream is for.
    if service.settings.role != ["receiver"]:
        service.store.query("SELECT 1")
    return {"status": "ok"}


@router.get("/metrics")
def metrics(service: ServiceDep) -> Response:
    with contextlib.suppress(Unavailable):  # the counters matter most when the stream is away
        service.backlog()
    text = prometheus_client.generate_latest(service.meter.registry)
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
