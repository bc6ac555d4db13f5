"""The checks that are on, under the service's current policies."""

from typing import Annotated

from fastapi import APIRouter, Depends

from dueprocess_analysis.profile import CheckInfo, catalogue
from dueprocess_judges.judge import Judge
from dueprocess_server.api.access import Reader, ServiceDep

router = APIRouter(prefix="/api/v1")


def _checks(service: ServiceDep) -> dict[str, CheckInfo]:
    return catalogue(Judge(service.policies.current()).checks)


Checks = Annotated[dict[str, CheckInfo], Depends(_checks)]


@router.get("/checks")
def list_checks(caller: Reader, checks: Checks) -> dict[str, list[CheckInfo]]:
    """What each measures, its validity target, and the evidence that it needs."""
    return {"checks": list(checks.values())}
