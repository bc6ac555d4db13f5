"""Judging in a child process, so that a service with every role can use a second core.

Python runs one thread at a time, and judging is more than half of the work. The child is sent a loaded batch, and sends
back rows. It has no store and no stream.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from dueprocess_collector.redaction import Redactor
from dueprocess_schemas.errors import Unavailable
from dueprocess_server.judging.batch import Batch, Result
from dueprocess_server.judging.judge import BatchJudge
from dueprocess_server.process import start_logging, tune_interpreter
from dueprocess_server.settings.service import Settings
from dueprocess_storage.store import prepare_arrow

# Imports make many objects and no garbage.
_COMMAND = f"import gc; gc.set_threshold(50_000); import {__name__} as judge; judge.serve({{}})"


class Crashed(Exception):
    """The child died while it had a batch."""


class JudgeProcess:
    """The parent's side. The child starts with the first batch at the latest, and one that has died is replaced."""

    def __init__(self, settings: Settings, redaction_key: bytes) -> None:
        self._setup = settings, redaction_key
        self._closed = self._started = False

    def start(self) -> None:
        if not (self._started or self._closed):
            self._start()
            self._started = True

    def judge(self, batch: Batch) -> Result:
        """Raises `Crashed` if the child dies with the batch, and `Unavailable` if it never took it."""
        self.start()
        ending: type[Exception] = Unavailable
        try:
            self._pipe.send(batch)
            self._pipe.recv()
            ending = Crashed
            result: Result | str = self._pipe.recv()
        except (EOFError, OSError):
            self._pipe.close()
            status = self._kill()
            if not self._closed:
                self._start()
            raise ending(f"the judge's process ended with status {status}") from None
        if isinstance(result, str):
            raise RuntimeError(result)
        return result

    def close(self) -> None:
        self._closed = True
        if self._started:
            self._kill()

    def _kill(self) -> int:
        with self._child:
            self._child.kill()
        return self._child.returncode

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-c", _COMMAND.format(theirs.fileno())]
            self._child = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.PIPE)
        self._pipe: Connection[Any, Any] = Connection(ours.detach())
        self._pipe.send(self._setup)


def serve(descriptor: int) -> None:
    """The child's side. It ends when its parent does, and not on a signal: the parent may be draining."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    start_logging()
    prepare_arrow()
    pipe: Connection[Any, Any] = Connection(descriptor)
    settings, key = pipe.recv()
    redactor = Redactor(key, also=settings.redact, patterns=settings.redact_pattern)
    judge = BatchJudge(redactor, has_model=settings.has_model)
    tune_interpreter()
    with suppress(EOFError, OSError):
        while True:
            batch = pipe.recv()
            pipe.send("taken")
            try:
                pipe.send(judge.judge(batch))
            except Exception as error:
                pipe.send(repr(error))  # the error itself may not survive pickling


def _end_with_parent() -> None:
    """The parent writes nothing, so the read returns when it is gone, also in the middle of a long batch."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
