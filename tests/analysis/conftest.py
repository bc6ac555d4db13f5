import pytest

from tests.analysis.alert_harness import Harness
from tests.support.listener import Listener


@pytest.fixture(scope="package")
def one_store(empty_store):
    with empty_store() as store:
        yield store


@pytest.fixture
def harness(one_store):
    for table in ("verdict_history", "alerter_state", "alerter_requests", "pipeline_metrics"):
        one_store.command(f"TRUNCATE TABLE {table}")
    with Listener() as listener:
        yield Harness(one_store, listener)
