"""The real `dueprocess` command: in this process, or in a process of its own."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from urllib.parse import quote

import httpx
from click.testing import CliRunner

from dueprocess_server.cli import cli
from tests.support.fork_server import Forked
from tests.support.waiting import free_port, until

COMMAND = [sys.executable, "-m", "dueprocess_server"]
# On a busy machine, a broker or a decision can take longer than the defaults allow.
_PATIENT = {"DUEPROCESS_CONNECT_TIMEOUT": "120", "DUEPROCESS_DECISION_TIMEOUT": "60"}


def environment(**extra):
    """Ours without any settings, and with bytecode cached, since tests start the command many times."""
    unwanted = ("DUEPROCESS_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)} | extra


def dueprocess(*args, status=0, command=None, env=None, cwd=None, input=""):
    """Run a command to its end, and require its exit status. It runs in this process unless it needs its own."""
    args, env = list(map(str, args)), environment() if env is None else env
    # A service takes over its process's signals and logging, and a process can open one embedded store.
    if command or _start_up_variables(env) or {"up", "demo", "--data"} & set(args):
        done = _run_in_a_process(args, command, env, cwd, input)
    else:
        with chdir(cwd or "."):
            variables = dict.fromkeys(os.environ) | env
            result = CliRunner().invoke(cli, args, input, variables, catch_exceptions=False, prog_name="dueprocess")
        done = subprocess.CompletedProcess(args, result.exit_code, result.stdout, result.stderr)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def start_process(args, *, env, stdout, stderr, stdin=None, cwd=None, command=None):
    """Start `dueprocess`. It is forked from the fork server, unless a `command` such as COMMAND is given."""
    with Path(os.devnull).open() as nothing:
        options = {"env": env, "cwd": cwd, "stdin": stdin or nothing, "stdout": stdout, "stderr": stderr}
        # On macOS, system libraries are not safe in a forked process.
        if command or _start_up_variables(env) - {"PYTHONPATH"} or sys.platform != "linux":
            return subprocess.Popen([*(command or COMMAND), *map(str, args)], **options)
        return Forked(list(map(str, args)), **options)


def _start_up_variables(env):
    """Those that it changes and that Python reads only when it starts."""
    return {name for name in env if name.startswith(("PYTHON", "TZ")) and env[name] != os.environ.get(name)}


def _run_in_a_process(args, command, env, cwd, input):
    with TemporaryFile("w+") as stdin, TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        stdin.write(input)
        stdin.seek(0)
        process = start_process(args, command=command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            process.wait()
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(args, process.returncode, stdout.read(), stderr.read())


@functools.cache
def _migrated_store():
    """Copying it takes a quarter of the time of migrating."""
    folder = Path(mkdtemp())
    atexit.register(shutil.rmtree, folder)
    dueprocess("migrate", "--data", folder)
    return folder / "store"


class Running:
    """`dueprocess up` with its data in `folder`. It can be stopped or killed, and started again."""

    def __init__(self, folder, *args, env=None, command=None, verb="up"):
        self.port, self.grpc_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data = Path(folder) / "data"
        self.log = Path(folder) / f"service-{self.port}.log"
        self.args = ["--data", self.data, "--port", self.port, "--grpc-port", self.grpc_port, *args]
        self.http = httpx.Client(base_url=self.url, timeout=120, verify=False)  # no TLS, so no certificates to load
        self._command, self._verb, self._env = command, verb, environment(**_PATIENT | (env or {}))

    def start(self, wait=True):
        self.log.parent.mkdir(parents=True, exist_ok=True)
        if self._needs_a_store():
            shutil.copytree(_migrated_store(), self.data / "store", symlinks=True)
        with self.log.open("ab") as log:
            options = {"command": self._command, "env": self._env, "cwd": self.log.parent}
            self.process = start_process([self._verb, *self.args], stdout=log, stderr=log, **options)
        return self.wait_until_ready() if wait else self

    def _needs_a_store(self):
        """Whether it would make an embedded store. The demo, and a command that was given, make their own."""
        remote = "--clickhouse" in self.args or "DUEPROCESS_CLICKHOUSE" in self._env
        return self._verb == "up" and not (self._command or remote or (self.data / "store").exists())

    def wait_until_ready(self):
        until(self.ready, "the service to be ready", 240)
        return self

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def stop(self):
        """SIGTERM; gives the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.http.close()
        self.kill()
        print(self.log.read_text()[-5000:])  # pytest shows it if the test failed

    def get(self, path, **params):
        response = self.http.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def send(self, request, path="/v1/traces"):
        """Send an OTLP request, as a message or as its bytes, and require that it is acknowledged."""
        body = request if isinstance(request, bytes) else request.SerializeToString()
        response = self.http.post(path, content=body, headers={"content-type": "application/x-protobuf"})
        assert response.status_code == 200, response.content
        return response

    def settle(self, seconds=120):
        """Wait until all that was acknowledged is stored and judged, and give the status."""

        def idle(route):
            response = self.http.get(route)
            return response.status_code == 200 and response.json()["backlog"] == 0 and response.json()

        # The status counts runs and spans, which takes as long as judging a small batch.
        def settled():
            return idle("/api/v1/backlog") and idle("/api/v1/status")

        pause = 0.3 if "--kafka" in self.args else 0.05  # there, each look is a dozen requests to the broker
        return until(settled, "the backlog to be 0", seconds, first=pause)

    def run(self, run_id):
        return self.get(f"/api/v1/runs/{quote(run_id, safe='')}")

    def runs(self, **filters):
        """Every run, without events."""
        page = self.get("/api/v1/runs", limit=1000, **filters)
        runs = page["runs"]
        while page["next"]:
            page = self.get("/api/v1/runs", limit=1000, cursor=page["next"], **filters)
            runs += page["runs"]
        return runs
