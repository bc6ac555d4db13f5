from contextlib import closing

import pytest

from tests.server.privacy.bench import Bench


@pytest.fixture
def bench(store, tmp_path, refunds_policy):
    bench = Bench(store, tmp_path, policy=[str(refunds_policy)])
    with closing(bench.stream):
        yield bench
