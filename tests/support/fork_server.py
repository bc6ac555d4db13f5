"""Starts `dueprocess` by forking a process that has imported it and filled its caches, which is most of a start-up.

The command has a process of its own, and ends as any Python program does. `multiprocessing`'s fork server would skip
the interpreter's shutdown, where a service can still hang or crash.
"""

import atexit
import gc
import importlib
import json
import os
import select
import selectors
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, suppress
from multiprocessing import Pipe
from pathlib import Path

# All that a command may import later, but for chDB, which starts threads.
_PRELOADED = [
    *("dueprocess_server.serve", "dueprocess_server.demo.runner", "dueprocess_storage.kafka_stream"),
    *("dueprocess_judges.llm.client", "openai.resources.chat", "scipy.stats", "pyarrow.parquet"),
    *("uvicorn.protocols.http.auto", "uvicorn.loops.auto", "uvicorn.lifespan.off", "anyio._backends._asyncio"),
]
_ADDRESS = "TESTS_FORK_SERVER"
_NUMBER = struct.Struct("i")


class Forked:
    """`dueprocess *args`, with the methods of `subprocess.Popen` that tests use. The three streams are open files."""

    def __init__(self, args, *, env, cwd, stdin, stdout, stderr):
        self.args, self.returncode = args, None
        self._socket, theirs = socket.socketpair()
        with theirs, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as requests:
            requests.connect(start())
            socket.send_fds(requests, [b"."], [file.fileno() for file in (theirs, stdin, stdout, stderr)])
        self._socket.sendall(json.dumps([args, env, str(Path(cwd or ".").resolve())]).encode())
        self._socket.shutdown(socket.SHUT_WR)
        self.pid = self._receive()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            with selectors.DefaultSelector() as selector:
                selector.register(self._socket, selectors.EVENT_READ)
                if not selector.select(timeout):
                    raise subprocess.TimeoutExpired(self.args, timeout)
            with self._socket:
                self.returncode = self._receive()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        data = self._socket.recv(_NUMBER.size, socket.MSG_WAITALL)
        assert data, "the fork server failed; see its standard error"
        return _NUMBER.unpack(data)[0]


def start():
    """Gives the server's address. It ends with the process that started it, whose children share it."""
    if _ADDRESS not in os.environ:
        folder = tempfile.mkdtemp()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as requests:
            requests.bind(f"{folder}/forks")
            command = [sys.executable, "-P", __file__, str(requests.fileno())]
            server = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[requests.fileno()])
            os.environ[_ADDRESS] = requests.getsockname()
        atexit.register(shutil.rmtree, folder)
        atexit.register(server.communicate)
        atexit.register(server.kill)
    return os.environ[_ADDRESS]


def _serve():
    """Returns only in a new process that is to run a command, with the command's arguments."""
    gc.disable()
    _warm_up()
    gc.freeze()  # a collection would copy every shared page
    gc.set_threshold(50_000)
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as requests:
        while sys.stdin not in select.select([requests, sys.stdin], [], [])[0]:
            descriptors = socket.recv_fds(requests, 1, 4)[1]
            if not os.fork():
                return _start(*descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    os._exit(0)


def _warm_up():
    """Do once what each process would do at its first run, policy or page."""
    from dueprocess_dashboards.console.rendering import TEMPLATES
    from dueprocess_judges.judge import Judge
    from dueprocess_judges.policy.loading import compile_policies
    from dueprocess_judges.text.wordlists import Cues
    from dueprocess_schemas import Event, Run
    from dueprocess_server.cli import COMMANDS, cli

    for name in _PRELOADED:
        importlib.import_module(name)
    for name in COMMANDS:
        cli.get_command(None, name)
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)
    for cues in [each for each in gc.get_objects() if type(each) is Cues]:
        cues.of("")
    compile_policies({"p.yaml": "{name: p, include: airline}"})
    Judge(compile_policies({})).judge(Run(id="r", events=[Event(kind="user", text="Guten Tag")], final=True))


def _start(caller, *streams):
    """Forks again, since only a process's parent can learn its exit status."""
    with socket.socket(fileno=caller) as connection, connection.makefile() as request:
        args, env, cwd = json.load(request)
        if pid := os.fork():
            with suppress(OSError, KeyboardInterrupt):
                connection.sendall(_NUMBER.pack(pid))
                connection.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            os._exit(0)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    tempfile.tempdir = None  # it may remember the server's TMPDIR
    if args[:1] == ["up"] and not any(arg.startswith("--role") for arg in args) and "DUEPROCESS_ROLE" not in env:
        _fork_the_judge()
    return args


def _fork_the_judge():
    """Fork the service's first judging process now, before there are threads. Any later one starts as usual."""
    from dueprocess_server.workers.judge_process import JudgeProcess, serve

    (ours, theirs), (stdin, kept_open) = Pipe(), os.pipe()
    if not (pid := os.fork()):
        ours.close()
        os.close(kept_open)
        os.dup2(stdin, 0)
        with suppress(EOFError):  # the service did not start
            serve(os.dup(theirs.fileno()))
        os._exit(0)
    theirs.close()
    usual = JudgeProcess._start

    def adopt(self):
        JudgeProcess._start = usual
        self._child, self._pipe = _Child(pid), ours
        ours.send(self._setup)

    JudgeProcess._start = adopt


class _Child(AbstractContextManager):
    """What the service uses of a `subprocess.Popen`."""

    def __init__(self, pid):
        self._pid, self.returncode = pid, None

    def kill(self):
        if self.returncode is None:
            os.kill(self._pid, signal.SIGKILL)

    def __exit__(self, *_):
        if self.returncode is None:
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


if __name__ == "__main__":
    from dueprocess_server.__main__ import main

    sys.argv[1:] = _serve()
    main()
