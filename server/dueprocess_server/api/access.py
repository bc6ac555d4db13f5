"""What a route declares to learn who is calling, and to refuse those who lack a role."""

from typing import Annotated, Any

from fastapi import Depends, Request

from dueprocess_server.access.keyring import require
from dueprocess_server.service import Service
from dueprocess_storage.access_log import Caller, KeyRole

__all__ = ["Admin", "Caller", "Reader", "Reviewer", "Sender", "ServiceDep"]


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _having(role: KeyRole) -> Any:
    async def caller(request: Request) -> Caller:
        return require(request.state.caller, role)

    return Depends(caller)


ServiceDep = Annotated[Service, Depends(_service)]
Sender = Annotated[Caller, _having("ingest")]
Reader = Annotated[Caller, _having("read")]
Reviewer = Annotated[Caller, _having("review")]
Admin = Annotated[Caller, _having("admin")]
