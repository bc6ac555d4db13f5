"""The judge in a child process, so that a service with every role can use a second core.

Python runs one thread at a time, and judging is more than half of the work. The embedded store is open to one process
only, so the child borrows its parent's store, stream and meter: each call travels over a pipe, and tables as Arrow.
"""

import functools
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, cast

from dueprocess_judges.policies import WatchedPolicies
from dueprocess_schemas.errors import Unavailable
from dueprocess_server.meter import Meter
from dueprocess_server.process import start_logging, tune_garbage_collection
from dueprocess_server.roles.judge import JudgeWorker
from dueprocess_server.service import Service
from dueprocess_storage.store import Store, prepare_arrow
from dueprocess_storage.stream import Stream


class _Call(NamedTuple):
    target: str
    method: str
    args: tuple[Any, ...]


class JudgeProcess:
    """The parent's side: a worker whose step is one step of the child."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._start()

    def step(self) -> None:
        if self._pipe.closed:
            self._start()
        try:
            self._pipe.send("step")
            while isinstance(message := self._pipe.recv(), _Call):
                self._pipe.send(self._answer(message))
        except (EOFError, OSError):
            self.close()
            raise Unavailable(f"the judge's process ended with status {self._child.returncode}") from None
        if message:
            raise message

    def close(self) -> None:
        if not self._pipe.closed:
            self._pipe.close()
            self._child.kill()
            self._child.wait()
            self._consumer.close()

    def _start(self) -> None:
        # A new consumer, so that what the last child left undone is delivered again.
        self._consumer = self._service.stream.consumer("judge")
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-c", f"import {__name__} as judge; judge.serve({theirs.fileno()})"]
            self._child = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
        self._pipe: Connection[Any, Any] = Connection(ours.detach())
        self._pipe.send((self._service.settings, self._service.store.database, self._service.store.local))

    def _answer(self, call: _Call) -> Any:
        target = self._consumer if call.target == "consumer" else getattr(self._service, call.target)
        try:
            return getattr(target, call.method)(*call.args)
        except Exception as error:
            return _portable(error)


class _Borrowed:
    """One of the parent's objects."""

    def __init__(self, pipe: "Connection[Any, Any]", target: str) -> None:
        self._pipe, self._target = pipe, target

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._call, method)

    def consumer(self, group: str) -> "_Borrowed":
        return _Borrowed(self._pipe, "consumer")

    def _call(self, method: str, *args: Any) -> Any:
        answer = _exchange(self._pipe, _Call(self._target, method, args))
        if isinstance(answer, Exception):
            raise answer
        return answer


class _BorrowedStore(Store):
    """Only the calls that reach ClickHouse go to the parent. Turning rows into Arrow and back is the child's work."""

    def __init__(self, parent: _Borrowed, database: str, local: bool) -> None:
        super().__init__(parent.connect, database, local=local)
        vars(self).update({name: getattr(parent, name) for name in ("query", "command", "query_arrow", "insert_arrow")})


def serve(descriptor: int) -> None:
    """The child's side. It ends when its parent does, and not on a signal: the parent may be draining."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    start_logging()
    prepare_arrow()
    pipe: Connection[Any, Any] = Connection(descriptor)
    settings, database, local = pipe.recv()
    pipe.recv()
    store = _BorrowedStore(_Borrowed(pipe, "store"), database, local)
    stream, meter = cast(Stream, _Borrowed(pipe, "stream")), cast(Meter, _Borrowed(pipe, "meter"))
    worker = None
    while True:
        failure = None
        try:
            if worker is None:
                worker = JudgeWorker(Service.around(settings, store, stream, WatchedPolicies(settings.policy), meter))
                tune_garbage_collection()
            worker.step()
        except Exception as error:
            failure = _portable(error)
        _exchange(pipe, failure)


def _exchange(pipe: "Connection[Any, Any]", message: Any) -> Any:
    try:
        pipe.send(message)
        return pipe.recv()
    except (EOFError, OSError):
        sys.exit()


def _portable(error: Exception) -> Exception:
    """An error that is sure to survive pickling."""
    if isinstance(error, Unavailable):
        return Unavailable(str(error))
    return RuntimeError("".join(traceback.format_exception(error)))
