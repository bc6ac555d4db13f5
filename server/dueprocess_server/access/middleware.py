"""Authentication of HTTP requests. Only the paths named here are served, or have their body read, without it."""

from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dueprocess_collector.receiver import Refusal, Unauthenticated
from dueprocess_collector.receiver_http import OTLP_PATHS
from dueprocess_schemas.errors import Unavailable
from dueprocess_server.access.browsers import COOKIE, Sessions, SignOn, Site, login_id
from dueprocess_server.access.keyring import ANONYMOUS
from dueprocess_server.api.errors import LOGIN, PROBES, error_response, is_page
from dueprocess_server.service import Service
from dueprocess_storage.access_log import Caller

_API_BYTES = 32 << 20  # the most labels that one request may hold
_PUBLIC_BYTES = 16 << 10


class _OtherLogin(Refusal):
    http_status = 412


class Authentication:
    """Puts the caller in `request.state.caller`. Each route then asks for the role that it needs."""

    def __init__(self, app: ASGIApp, service: Service, sessions: Sessions, sign_on: SignOn) -> None:
        self._unlimited = app
        self._authenticated = RequestBodyLimitMiddleware(app, _API_BYTES)
        self._public = RequestBodyLimitMiddleware(app, _PUBLIC_BYTES)
        self._keyring, self._sessions, self._sign_on = service.keyring, sessions, sign_on
        self._site = Site(service.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)

        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Cache-Control"] = "no-store"
                # Chromium keeps even that for its Back button, unless it is sandboxed. Our pages empty themselves.
                headers.setdefault("Content-Security-Policy", "sandbox")
            await send(message)

        try:
            answer = await self._admit(request)
        except (Refusal, Unavailable) as error:
            may_log_in = isinstance(error, Unauthenticated) and is_page(request)
            answer = _to_login(scope) if may_log_in else error_response(request, error)
        await answer(scope, receive, send if scope["path"].startswith("/static/") else send_uncached)

    async def _admit(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        if path in PROBES:
            return self._public
        self._site.require_own_origin(request)
        if path in OTLP_PATHS:
            # An exporter may know us by any name. A browser gives itself away: it posts with an Origin.
            if "origin" in request.headers:
                self._site.require_own_name(request)
            return self._unlimited  # the receiver checks the key and the size, and answers as OTLP asks
        if path in LOGIN or path.startswith("/static/"):
            self._site.require_own_name(request)
            return self._public
        caller = await self._identify(request)
        if (drawn_for := request.headers.get("dueprocess-login")) and drawn_for != login_id(caller):
            raise _OtherLogin("This page was opened under another login than the browser has now. Log in again.")
        request.state.caller = caller
        return self._authenticated

    async def _identify(self, request: Request) -> Caller:
        try:
            caller = self._keyring.authenticate(request.headers.get("authorization"))
        except Unauthenticated:
            if not (visitor := await self._logged_in(request) or self._sign_on.person(request)):
                raise
            self._site.require_own_name(request)
            return visitor
        # No page can make a browser add a key, so whoever sends one may know us by any name.
        if caller is ANONYMOUS:
            self._site.require_own_name(request)
        return caller

    async def _logged_in(self, request: Request) -> Caller | None:
        proof = await run_in_threadpool(self._sessions.proof, request.cookies.get(COOKIE, ""))
        return self._keyring.holder(proof) if proof else None


def _to_login(scope: Scope) -> Response:
    query = scope["query_string"].decode("latin-1")
    return RedirectResponse("/login?" + urlencode({"next": quote(scope["path"]) + (query and f"?{query}")}), 303)
