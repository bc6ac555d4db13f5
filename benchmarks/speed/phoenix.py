"""Arize Phoenix on SQLite, in an environment of its own, given the same requests."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import httpx

from benchmarks.speed.ingest import folder_bytes, send_all
from tests.support import needs
from tests.support.service import environment
from tests.support.waiting import free_port, until

VERSION = "20.26.1"
# This release starts only with these.
_REQUIREMENTS = [f"arize-phoenix=={VERSION}", "opentelemetry-sdk==1.45.2", "opentelemetry-instrumentation>=0.60b0"]


def install():
    folder = needs.CACHE / f"phoenix-{VERSION}"
    if not (folder / "bin" / "phoenix").exists():
        uv = [sys.executable, "-m", "uv", "--quiet", "--native-tls"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, *_REQUIREMENTS], check=True, cwd=folder)
    return folder / "bin" / "phoenix"


def ingest(folder, workload):
    """Spans a second, from the first request until the last span is in its database; and the bytes on disk."""
    data, port = folder / "phoenix", free_port()
    data.mkdir(parents=True)
    variables = environment(
        PHOENIX_HOST="127.0.0.1",
        PHOENIX_PORT=str(port),
        PHOENIX_GRPC_PORT=str(free_port()),
        PHOENIX_WORKING_DIR=str(data),
        PHOENIX_TELEMETRY_ENABLED="false",
        PHOENIX_ALLOW_EXTERNAL_RESOURCES="false",
    )

    def ready():
        assert process.poll() is None, (folder / "phoenix.log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/healthz").is_success

    def stored():
        with closing(sqlite3.connect(data / "phoenix.db", timeout=60)) as db:
            return db.execute("SELECT coalesce(max(id), 0) FROM spans").fetchone()[0]

    with (folder / "phoenix.log").open("wb") as log:
        process = subprocess.Popen([install(), "serve"], env=variables, stdout=log, stderr=log)
    try:
        until(ready, "Phoenix to be ready", 300, every=0.5)
        start = time.perf_counter()
        send_all(f"http://127.0.0.1:{port}/v1/traces", workload.requests)
        until(lambda: stored() >= workload.spans, "Phoenix to store the spans", 1800, every=0.5)
        seconds = time.perf_counter() - start
    finally:
        process.terminate()
        process.wait(120)
    return workload.spans / seconds, folder_bytes(data)
