import socket

import pytest

from tests.deploy.containers import CLICKHOUSE_PASSWORD
from tests.support.clickhouse import ClickHouse


@pytest.fixture(scope="package")
def guarded_clickhouse(tmp_path_factory):
    """A server that asks for a password, as those of a deployment do."""
    with ClickHouse(tmp_path_factory.mktemp("guarded-clickhouse"), password=CLICKHOUSE_PASSWORD) as server:
        yield server


@pytest.fixture
def dead_port():
    """A port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
