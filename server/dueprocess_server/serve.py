"""One process of the service, from its first listening port to its last committed offset."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from dueprocess_collector.otlp import Batch
from dueprocess_collector.receiver import Receiver
from dueprocess_collector.receiver_grpc import grpc_server
from dueprocess_collector.receiver_http import OTLP_PATHS, http_router
from dueprocess_schemas.errors import InputError, Unavailable
from dueprocess_server.access.agent_limit import AgentLimit
from dueprocess_server.api.app import create_app
from dueprocess_server.process import tune_interpreter
from dueprocess_server.service import Service
from dueprocess_server.settings.service import Role, Settings
from dueprocess_server.workers.alerter import AlertWorker
from dueprocess_server.workers.judge import JudgeWorker
from dueprocess_server.workers.judge_process import JudgeProcess
from dueprocess_server.workers.loop import Worker, work
from dueprocess_server.workers.maintenance import ErasureWorker, KeyReader, Monitor, RetentionWorker
from dueprocess_server.workers.model import ModelWorker
from dueprocess_server.workers.writer import Writer
from dueprocess_storage.access_log import Caller
from dueprocess_storage.store import prepare_arrow

log = logging.getLogger(__name__)

# Together under the 30 seconds that Kubernetes allows by default.
_ANSWER_SECONDS = 8
_DRAIN_SECONDS = 10
_STOP_SECONDS = 10
# Each worker's name, the role that runs it, and what makes it.
_WORKERS: dict[str, tuple[Role, Callable[[Service], Worker]]] = {
    "writer": ("writer", Writer),
    "judge": ("judge", JudgeWorker),
    "rubric": ("rubric", ModelWorker),
    "alerter": ("alerter", AlertWorker),
    "erasure": ("api", ErasureWorker),
    "retention": ("api", RetentionWorker),
}
_MAY_BE_LONG = ("erasure", "retention")


@contextmanager
def serving(settings: Settings) -> Iterator[str]:
    """Serve in background threads, and give the URL. Leaving the block answers what is in flight, and drains."""
    prepare_arrow()
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(settings))
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        url = f"http://{_address(host, listener.getsockname()[1])}"
        settings = settings.model_copy(update={"public_url": (settings.public_url or url).rstrip("/")})
        service = stack.enter_context(Service.open(settings))
        _refuse_exposure(service, listener)
        app = create_app(service)
        stack.enter_context(_workers(service))
        if "receiver" in settings.role:
            stack.enter_context(_receivers(service, app))
        stack.enter_context(_http(service.priority.watching(app, OTLP_PATHS), listener))
        tune_interpreter()
        yield url


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _bind(settings: Settings) -> socket.socket:
    """Bound but not yet listening, so that a taken port is reported first and no client waits on a start-up."""
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        address = _address(settings.host, settings.port)
        raise InputError(f"cannot listen on {address}: {error.strerror}. Choose another --port or --host.") from None
    return listener


def _has_callers(settings: Settings) -> bool:
    """A process with workers alone serves only its probes."""
    return "api" in settings.role or "receiver" in settings.role


def _refuse_exposure(service: Service, listener: socket.socket) -> None:
    settings = service.settings
    if not (service.keyring.is_open and _has_callers(settings)) or ip_address(listener.getsockname()[0]).is_loopback:
        return
    risk = f"there is no key, so on --host {settings.host} anyone who can connect may read and change everything"
    if not settings.open_without_keys:
        raise InputError(
            f"{risk}. Set DUEPROCESS_ADMIN_KEY, or make a key with `dueprocess keys create`, or ask for that with "
            "--open-without-keys."
        )
    log.warning(risk)


@contextmanager
def _workers(service: Service) -> Iterator[None]:
    roles = service.settings.role
    workers = {name: make for name, (role, make) in _WORKERS.items() if role in roles}
    has_pipeline = "writer" in roles and "judge" in roles
    if has_pipeline and (os.cpu_count() or 1) > 1:
        workers["judge"] = _judge_beside_a_writer
    if _has_callers(service.settings) and not service.store.local:  # no other process can change an embedded store
        workers["keys"] = KeyReader
    workers["monitor"] = Monitor
    threads = [
        threading.Thread(target=work, args=(service, name, make, name in _MAY_BE_LONG), name=name, daemon=True)
        for name, make in workers.items()
    ]
    for thread in threads:
        thread.start()
    service.health.workers += threads
    try:
        yield
        if has_pipeline and not service.settings.kafka:
            _drain(service)
    finally:
        service.stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _judge_beside_a_writer(service: Service) -> JudgeWorker:
    """Children judge, so that this process is left to requests and the writer. The second starts when it is needed."""
    first, second = (JudgeProcess(service.settings, service.redaction_key) for _ in range(2))
    first.start()
    return JudgeWorker(service, [first, second])


def _drain(service: Service) -> None:
    """No other process will read an embedded stream. What time does not allow waits there for the next start."""
    deadline = time.monotonic() + _DRAIN_SECONDS
    with suppress(Unavailable):
        while time.monotonic() < deadline and (service.stream.lag("writer") or service.stream.lag("judge")):
            time.sleep(0.05)


@contextmanager
def _receivers(service: Service, app: FastAPI) -> Iterator[None]:
    def count(sender: Caller, batch: Batch) -> None:
        service.metrics.count(sender.project, "spans_received", batch.accepted)
        service.metrics.count(sender.project, "spans_rejected", batch.rejected)

    settings = service.settings
    take = service.health.step("receiver")(service.take)
    admit = AgentLimit(service.store, settings.agent_limit).admit
    receiver = Receiver(service.keyring.sender, take, admit, count)
    app.include_router(http_router(receiver))
    try:
        address = _address(settings.host, settings.grpc_port)
        server, port = grpc_server(receiver, address)
    except InputError as error:
        if "grpc_port" in settings.model_fields_set:
            raise
        log.warning("%s Going on with OTLP/HTTP alone.", error)
        yield
        return
    server.start()
    log.info("OTLP/gRPC on %s", _address(settings.host, port))
    try:
        yield
    finally:
        server.stop(_ANSWER_SECONDS).wait()


@contextmanager
def _http(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_ANSWER_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    while not server.started:
        if not thread.is_alive():
            raise InputError("the HTTP server did not start; is its --port taken?")
        time.sleep(0.01)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
