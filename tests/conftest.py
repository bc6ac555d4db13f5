import fcntl
import gc
import os
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import certifi
import pytest

from dueprocess_storage.store import Store
from tests.support import fork_server, needs
from tests.support.clickhouse import ClickHouse
from tests.support.kafka import shared_broker

_TEMPLATE = "migrated_template"

# Long files start first, so that no worker is left with one at the end. Short unit tests fill the last gaps.
_ORDER = [
    "tests/server/test_faults.py",
    "tests/server/test_demo.py",
    "tests/server/test_installed.py",
    "tests/sdk/test_enforced_libraries.py",
    "tests/sdk/test_libraries.py",
    "tests/server/",
    "tests/deploy/",
    "tests/storage/",
    "tests/sdk/",
    "tests/analysis/",
    "tests/dashboards/",
    "",
]


def pytest_configure():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # else NumPy's threads spin at the start of each process


def pytest_xdist_setupnodes():
    """Before the workers start, so that they share it."""
    if sys.platform == "linux":
        fork_server.start()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection makes lives for the whole session, so the garbage collector need never scan it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # as in the service; data sets make many objects and few cycles
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Workers collect the same files at the same time. One compiles a file, and the others wait for its bytecode."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return (yield)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: next(rank for rank, start in enumerate(_ORDER) if item.nodeid.startswith(start)))


@pytest.fixture(scope="session", autouse=True)
def _one_authority(tmp_path_factory):
    """Each new HTTP client loads all the authorities that it trusts, which takes 50 ms. Tests need none of them."""
    path, end = tmp_path_factory.mktemp("trust") / "one.pem", b"-----END CERTIFICATE-----\n"
    path.write_bytes(Path(certifi.where()).read_bytes().partition(end)[0] + end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(path))
        yield


@pytest.fixture(scope="session")
def _engine(tmp_path_factory):
    """A process can host one embedded ClickHouse, so tests share it and each takes a database."""
    path = tmp_path_factory.mktemp("clickhouse")
    with closing(Store.embedded(path, _TEMPLATE)) as template:
        template.migrate()
        yield path


@pytest.fixture(scope="session")
def new_store(_engine):
    """Makes empty, unmigrated stores: on the server at DUEPROCESS_TEST_CLICKHOUSE if that is set."""

    def new_store(database=None):
        database = database or f"test_{uuid.uuid4().hex}"
        if url := os.environ.get("DUEPROCESS_TEST_CLICKHOUSE"):
            return Store.remote(f"{url.rstrip('/')}/{database}")
        return Store.embedded(_engine, database)

    return new_store


@pytest.fixture(scope="session")
def empty_store(new_store):
    """For `with`: a store with the current schema. It is then dropped, since even idle tables take CPU time."""

    @contextmanager
    def empty_store():
        with closing(new_store()) as store:
            if store.local:
                _copy_template(store)
            store.migrate()
            yield store
            store.command(f"DROP DATABASE {store.database} SYNC")

    return empty_store


@pytest.fixture
def store(empty_store):
    with empty_store() as store:
        yield store


def _copy_template(store):
    """This takes a third of the time of migrating."""
    store.create()
    tables = "SELECT create_table_query FROM system.tables WHERE database = {name:String} ORDER BY engine LIKE '%View'"
    for table in store.query(tables, {"name": _TEMPLATE}):
        store.command(table["create_table_query"].replace(_TEMPLATE, store.database))
    store.command(f"INSERT INTO migrations SELECT * FROM {_TEMPLATE}.migrations")


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A key and its self-signed certificate, in one file."""
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    make = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "-", "-days", "2", "-subj", "/CN=test"]
    make += ["-addext", "subjectAltName=IP:127.0.0.1"]
    path.write_bytes(subprocess.run([needs.program("openssl"), *make], check=True, capture_output=True).stdout)
    return path


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A real broker, at `kafka.address`. All workers share it, so each test uses a topic prefix of its own."""
    own = tmp_path_factory.getbasetemp()
    with shared_broker((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "kafka") as broker:
        yield broker


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    """The URL of a ClickHouse that several processes can share. Each test adds a database of its own to it.

    Idle tables cost more in a minute or two than a new server does.
    """
    if url := os.environ.get("DUEPROCESS_TEST_CLICKHOUSE"):
        yield url.rstrip("/")
    else:
        with ClickHouse(tmp_path_factory.mktemp("clickhouse-server")) as server:
            yield server.url
