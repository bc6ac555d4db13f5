"""A handler's way to the checks that are on, under the service's current policies."""

from typing import Annotated

from fastapi import Depends

from dueprocess_analysis.profile import CheckInfo, catalogue
from dueprocess_judges.judge import Judge
from dueprocess_server.api.access import ServiceDep


def _checks(service: ServiceDep) -> dict[str, CheckInfo]:
    return catalogue(Judge(service.policies.current()).checks)


Checks = Annotated[dict[str, CheckInfo], Depends(_checks)]
