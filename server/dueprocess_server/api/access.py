"""Who is calling, and for which project."""

from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from dueprocess_server.service import Service
from dueprocess_storage.stream import DEFAULT_PROJECT


class Caller(NamedTuple):
    project: str
    name: str


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _anyone() -> Caller:
    return Caller(DEFAULT_PROJECT, "anonymous")


def sender_project(service: Service, authorization: str | None) -> str:
    """The project that an OTLP request writes to."""
    return DEFAULT_PROJECT


ServiceDep = Annotated[Service, Depends(_service)]
Sender = Annotated[Caller, Depends(_anyone)]
Reader = Annotated[Caller, Depends(_anyone)]
Reviewer = Annotated[Caller, Depends(_anyone)]
Admin = Annotated[Caller, Depends(_anyone)]
