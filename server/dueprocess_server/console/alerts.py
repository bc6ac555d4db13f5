"""Alerts and silences."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from dueprocess_schemas.alerts import Watched
from dueprocess_server.api.access import Reader, ServiceDep
from dueprocess_server.api.alerts import get_alerts
from dueprocess_server.console.page import PageRoute, page

router = APIRouter(route_class=PageRoute)


@router.get("/alerts")
def alert_list(request: Request, service: ServiceDep, caller: Reader) -> Response:
    return page(request, "alerts.html", **dict(get_alerts(service, caller)), watched=get_args(Watched), caller=caller)
