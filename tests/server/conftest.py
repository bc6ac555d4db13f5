import uuid

import pytest

from tests.support.browser import chromium, tab
from tests.support.spans import REFUNDS_POLICY


@pytest.fixture(scope="session")
def refunds_policy(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "refunds.yaml"
    path.write_text(REFUNDS_POLICY)
    return path


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def backend(request):
    """The options of the service as it is by default, and as it is deployed: on Kafka and a ClickHouse server."""
    if request.param == "embedded":
        return []
    name = f"test_{uuid.uuid4().hex}"
    stream = ["--kafka", request.getfixturevalue("kafka").address, "--kafka-prefix", name]
    stream += ["--kafka-partitions", 2]  # each one adds to every fetch; other tests keep the default
    return [*stream, "--clickhouse", f"{request.getfixturevalue('clickhouse')}/{name}"]


@pytest.fixture
def run_id():
    return f"run-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, service):
    with tab(browser, service.url) as page:
        yield page
