"""A handler's way to the checks that are on, under the service's current policies."""

from typing import Annotated

from fastapi import Depends

from dueprocess_analysis.profile import CheckInfo, catalogue
from dueprocess_judges.judge import Judge
from dueprocess_server.api.access import ServiceDep


def current_judge(service: ServiceDep) -> Judge:
    return Judge(service.policies.current(), has_model=service.settings.has_model)


def _checks(service: ServiceDep) -> dict[str, CheckInfo]:
    return catalogue(current_judge(service).checks)


Checks = Annotated[dict[str, CheckInfo], Depends(_checks)]
