"""Erasing runs, or the runs of end users."""

from typing import Annotated, Self

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from dueprocess_server.api.access import Admin, ServiceDep
from dueprocess_server.erasure.requesting import find, mark_target
from dueprocess_storage.access_log import record
from dueprocess_storage.erasures import Stage, read_stage

router = APIRouter(prefix="/api/v1/erasures")

Id = Annotated[str, StringConstraints(max_length=2000, pattern=r"\S")]


class NewErasure(BaseModel):
    model_config = ConfigDict(extra="forbid")

    runs: list[Id] = []
    users: list[Id] = []
    dry_run: bool = False

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.runs or self.users):
            raise ValueError("give `runs` or `users`")
        return self


class Erasure(BaseModel):
    id: str | None
    """Null in a dry run."""
    runs: int
    """How many stored runs it covers."""


@router.post("", status_code=202)
def erase(service: ServiceDep, caller: Admin, new: NewErasure) -> Erasure:
    """Start an erasure. Once this has answered, it is finished whatever process dies."""
    target = find(service, caller.project, new.runs, new.users)
    if new.dry_run:
        return Erasure(id=None, runs=target.stored)
    detail = f"{target.stored} stored runs; asked for {len(new.runs)} by id, and those of {len(new.users)} users"
    record(service.store, caller, "erase", detail)
    mark_target(service, caller.project, target)
    return Erasure(id=service.purge(caller.project), runs=target.stored)


@router.get("/{erasure}")
def progress(service: ServiceDep, caller: Admin, erasure: str) -> dict[str, bool]:
    stage = read_stage(service.store, caller.project, erasure)
    if stage is None:
        raise HTTPException(404, f"no erasure has the id {erasure!r}")
    return {"done": stage >= Stage.DONE}
