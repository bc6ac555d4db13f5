import uuid

import pytest

from tests.server.access.keyed import PROXY, Keyed, all_routes
from tests.support.spans import REFUNDS_POLICY

GRANTS = ["ana@example.com=people:admin", "*@example.com=people:read"]


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """Tests share it, and each takes projects of its own."""
    folder = tmp_path_factory.mktemp("access")
    (folder / "policy.yaml").write_text(REFUNDS_POLICY + "    severity: critical\n")  # so that one run makes an alert
    args = ["--policy", folder / "policy.yaml", "--review-share", 1, "--allowed-host", "*.corp.test"]
    args += ["--public-url", "http://console.test", "--sso-proxy", PROXY]
    with Keyed(folder, *args, *(f"--sso-grant={grant}" for grant in GRANTS)) as running:
        yield running


@pytest.fixture(scope="package")
def routes(empty_store):
    with empty_store() as store:
        return all_routes(store)


@pytest.fixture
def project():
    return f"project-{uuid.uuid4().hex[:8]}"
