"""How commands reach a running service: an embedded store is open to one process only, so they use its API."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import click
import httpx
import tenacity
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from dueprocess._setup import DEFAULT_ENDPOINT
from dueprocess_schemas.errors import InputError, Unavailable
from dueprocess_schemas.log import Run
from dueprocess_server.commands.output import printable
from dueprocess_server.settings.options import option_group


class _Busy(Unavailable):
    """The service is there, and asks to be called again."""


class Client(httpx.Client):
    """An HTTP client whose failures are messages for the user."""

    def __init__(self, url: str, key: str | None = None) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"--url {url} must start with http:// or https://")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):  # httpx would refuse it too, with the key in its message
            raise InputError("--key holds a character that no key has; copy it again")
        try:
            super().__init__(base_url=url, headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=300)
        except httpx.InvalidURL as error:
            raise InputError(f"--url {url} is not an address: {error}") from None

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(_Busy),
        wait=tenacity.wait_exponential(0.25, max=5),
        stop=tenacity.stop_after_delay(120),
        reraise=True,
    )
    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request, waiting up to two minutes while the service answers 503."""
        try:
            response = self.request(method, path, **options)
        except httpx.TransportError as error:
            raise Unavailable(
                f"no service answers at {self.base_url} ({error}). Start one with `dueprocess up`, or give --url."
            ) from error
        if response.status_code == 503:
            raise _Busy(f"the service at {self.base_url} is not ready: {_reason(response)}")
        if not response.is_success:
            raise InputError(f"{_reason(response)} ({response.status_code} from {self.base_url})")
        if response.headers.get("content-type", "").startswith("text/html") and path != "/api/v1/report":
            raise InputError(f"{self.base_url} answered with a web page, such as a proxy's login. Check --url.")
        return response

    def run(self, run_id: str) -> Run:
        response = self.call("GET", f"/api/v1/runs/{quote(run_id, safe='', errors='replace')}")
        return Run.model_validate_json(response.content)

    def pages(self, path: str, params: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Each page of a route that takes a `cursor`."""
        yield (page := self.call("GET", path, params=params).json())
        while page["next"]:
            yield (page := self.call("GET", path, params=params | {"cursor": page["next"]}).json())


def _reason(response: httpx.Response) -> str:
    """The API gives it in JSON, and the OTLP receiver in protobuf. Any other body is a proxy's or a crash's."""
    with suppress(ValueError, LookupError, TypeError, DecodeError):
        is_otlp = response.headers["content-type"] == "application/x-protobuf"
        return printable(Status.FromString(response.content).message if is_otlp else str(response.json()["detail"]))
    if response.has_redirect_location:
        return printable(f"the request was sent on to {response.headers['location']}; check --url")
    return f"the service, or a proxy before it, answered {httpx.codes.get_reason_phrase(response.status_code)!r}"


def segment(name: str) -> str:
    """An id that the service made, for a path. One that would lead to another route is refused."""
    if not name.strip(". ") or "/" in name:
        raise InputError(f"{name!r} is not an id; the command's `list` shows the ids")
    return quote(name, safe="", errors="replace")


client_options = option_group(
    "client",
    lambda url, key: click.get_current_context().with_resource(Client(url, key)),
    [
        click.option("--url", envvar="DUEPROCESS_URL", default=DEFAULT_ENDPOINT, help="The running service."),
        click.option("--key", envvar="DUEPROCESS_KEY", help="A key, if the service asks for one."),
    ],
)
"""Adds `--url` and `--key` to a command, and passes it a `client`."""
