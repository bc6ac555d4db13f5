"""Runs, their outcomes, their history, their export, and SQL over them."""

import os
import time
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Response
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pydantic import BaseModel, Field, StrictBool

from dueprocess import _attributes as attributes
from dueprocess_analysis.export import redacted
from dueprocess_collector.export import span_of
from dueprocess_collector.redaction import Redactor
from dueprocess_schemas.log import Run, Verdict
from dueprocess_server.api.dependencies import Reader, Sender, ServiceDep
from dueprocess_storage import runs
from dueprocess_storage.access_log import record
from dueprocess_storage.judgements import read_policy_texts
from dueprocess_storage.keys import shared_secret
from dueprocess_storage.spans import count_spans
from dueprocess_storage.user_sql import run_sql

router = APIRouter(prefix="/api/v1")

RunId = Annotated[str, Path(min_length=1, max_length=2000)]


class Status(BaseModel):
    spans: int
    runs: int
    open_runs: int
    backlog: int


class PageQuery(runs.RunFilter):
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: str | None = None


class Page(BaseModel):
    runs: list[Run]
    next: str | None


class Outcome(BaseModel):
    success: StrictBool


class Revision(BaseModel):
    time: datetime
    cause: str
    final: bool
    success: bool | None
    verdict: Verdict
    checks: list[str]
    policy_version: str
    checks_version: str
    policies: dict[str, str] = {}


def no_such_run(run_id: str) -> HTTPException:
    return HTTPException(404, f"no run has the id {run_id!r}")


@router.get("/status")
def status(service: ServiceDep, caller: Reader) -> Status:
    # The backlog is read first, so that when it is 0 the counts are complete.
    waiting = sum(service.lags().values())
    count, open_runs = runs.count_runs(service.store, caller.project)
    return Status(spans=count_spans(service.store, caller.project), runs=count, open_runs=open_runs, backlog=waiting)


@router.get("/backlog")
def backlog(service: ServiceDep, caller: Reader) -> dict[str, int]:
    """That of the status alone, which takes no counting."""
    return {"backlog": sum(service.lags().values())}


@router.get("/runs", response_model=Page)
def list_runs(service: ServiceDep, caller: Reader, query: Annotated[PageQuery, Query()]) -> Response:
    found, cursor = runs.list_runs(service.store, caller.project, query, query.limit, query.cursor)
    bodies = {"runs": {"__all__": {"events", "system_prompt", "tools"}}}
    return Response(Page(runs=found, next=cursor).model_dump_json(exclude=bodies), media_type="application/json")


# An id may hold slashes, so nothing else can be read from under this path.
@router.get("/runs/{run_id:path}")
def get_run(service: ServiceDep, caller: Reader, run_id: RunId) -> Run:
    if run := runs.get_run(service.store, caller.project, run_id):
        return run
    raise no_such_run(run_id)


@router.get("/history/{run_id:path}")
def history(service: ServiceDep, caller: Reader, run_id: RunId, policies: bool = False) -> dict[str, list[Revision]]:
    """Each change of a run's judgement, oldest first; with `policies`, also the texts that made it."""
    revisions = [Revision(**row) for row in runs.verdict_history(service.store, caller.project, run_id)]
    if not revisions:
        raise no_such_run(run_id)
    if policies:
        for revision in revisions:
            revision.policies = read_policy_texts(service.store, revision.policy_version)
    return {"history": revisions}


@router.post("/runs/{run_id:path}/outcome", status_code=202)
def post_outcome(service: ServiceDep, caller: Sender, run_id: RunId, outcome: Outcome) -> Outcome:
    """Report a run's outcome, before or after its spans. It travels as one more span, and is as durable."""
    now, request = time.time_ns(), ExportTraceServiceRequest()
    said = {"gen_ai.conversation.id": run_id, attributes.SUCCESS: outcome.success, attributes.REPORTED: True}
    span = span_of("outcome", os.urandom(16), os.urandom(8), said, start_time_unix_nano=now, end_time_unix_nano=now)
    request.resource_spans.add().scope_spans.add(spans=[span])
    service.publish("traces", caller.project, [request.SerializeToString()])
    return outcome


class ExportQuery(PageQuery):
    redact: list[Literal["email", "phone"]] = Field(default=[], description="Besides what the service redacts.")
    limit: int = Field(default=200, ge=1, le=1000)


@router.get("/export", response_model=Page)
def export(service: ServiceDep, caller: Reader, query: Annotated[ExportQuery, Query()]) -> Response:
    """A page of runs with their events. They are redacted again, since a setting may be newer than a run."""
    settings = service.settings
    key = shared_secret(service.store, "export").encode()
    redactor = Redactor(key, also={*settings.redact, *query.redact}, patterns=settings.redact_pattern)
    listed, cursor = runs.list_runs(service.store, caller.project, query, query.limit, query.cursor)
    whole = runs.get_runs(service.store, caller.project, [run.id for run in listed])
    exported = [redacted(whole[run.id], redactor.text) for run in listed if run.id in whole]
    record(service.store, caller, "export", runs=whole)
    return Response(Page(runs=exported, next=cursor).model_dump_json(), media_type="application/json")


class Sql(BaseModel):
    query: str = Field(max_length=20_000)
    format: str = "JSONEachRow"


@router.post("/sql")
def sql(service: ServiceDep, caller: Reader, request: Sql) -> Response:
    """One SELECT over the project's `runs`, `findings` and `events`, for an embedded store that the service holds."""
    if not service.store.local:
        raise HTTPException(409, "the store is a ClickHouse server: query it with `dueprocess sql --clickhouse URL`")
    record(service.store, caller, "sql")  # not its text, which may name a user and would never be erased
    result = run_sql(service.store, caller.project, request.query, request.format)
    return Response(result, media_type="application/octet-stream")
