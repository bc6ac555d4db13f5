"""The door of the HTTP application. Only the paths named here are served to a stranger, or have its body read."""

from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from dueprocess_collector.receiver import Refusal, Unauthenticated
from dueprocess_schemas.errors import Unavailable
from dueprocess_server.access.browsers import Site
from dueprocess_server.access.keyring import ANONYMOUS
from dueprocess_server.access.sessions import COOKIE, Sessions
from dueprocess_server.access.sign_on import SignOn
from dueprocess_server.console.page import page
from dueprocess_server.service import Service
from dueprocess_storage.access_log import Caller

_PROBES = ("/healthz", "/readyz", "/metrics")
_OTLP = ("/v1/traces", "/v1/logs")
_LOGIN = ("/login", "/logout")
_API_BYTES = 32 << 20  # the most labels that one request may hold
_STRANGER_BYTES = 16 << 10


class Guard:
    """Puts the caller in `request.state.caller`. Each route then asks for the role that it needs."""

    def __init__(self, app: ASGIApp, service: Service, sessions: Sessions, sign_on: SignOn) -> None:
        self._unlimited = app
        self._for_callers = RequestBodyLimitMiddleware(app, _API_BYTES)
        self._for_strangers = RequestBodyLimitMiddleware(app, _STRANGER_BYTES)
        self._keyring, self._sessions, self._sign_on = service.keyring, sessions, sign_on
        self._site = Site(service.settings)
        self._has_console = "api" in service.settings.role

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            answer = self._admit(request)
        except Refusal as refusal:
            answer = self._refuse(request, refusal)
        except Unavailable as error:
            answer = JSONResponse({"detail": str(error)}, 503, {"Retry-After": "2"})
        await answer(scope, receive, send)

    def _admit(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        if path in _PROBES:
            return self._for_strangers
        self._site.require_own_origin(request)
        if path in _OTLP:
            # An exporter may know us by any name. A browser gives itself away: it posts with an Origin.
            if "origin" in request.headers:
                self._site.require_own_name(request)
            return self._unlimited  # the receiver checks the key and the size, and answers as OTLP asks
        if path in _LOGIN or path.startswith("/static/"):
            self._site.require_own_name(request)
            return self._for_strangers
        request.state.caller = self._identify(request)
        return self._for_callers

    def _identify(self, request: Request) -> Caller:
        try:
            caller = self._keyring.authenticate(request.headers.get("authorization"))
        except Unauthenticated:
            if not (visitor := self._logged_in(request) or self._sign_on.person(request)):
                raise
            self._site.require_own_name(request)
            return visitor
        # No page can make a browser add a key, so whoever sends one may know us by any name.
        if caller is ANONYMOUS:
            self._site.require_own_name(request)
        return caller

    def _logged_in(self, request: Request) -> Caller | None:
        proof = self._sessions.proof(request.cookies.get(COOKIE, ""))
        return self._keyring.holder(proof) if proof else None

    def _refuse(self, request: Request, refusal: Refusal) -> Response:
        path, is_unknown = request.scope["path"], isinstance(refusal, Unauthenticated)
        is_page = request.method == "GET" and not path.startswith(("/api/", "/v1/", "/openapi.json"))
        if not (is_page and self._has_console):
            headers = {"WWW-Authenticate": "Bearer"} if is_unknown else None
            return JSONResponse({"detail": str(refusal)}, refusal.http_status, headers)
        if is_unknown:
            query = request.scope["query_string"].decode("latin-1")
            return RedirectResponse("/login?" + urlencode({"next": quote(path) + (query and f"?{query}")}), 303)
        return page(request, "error.html", 403, heading="Not allowed", message=str(refusal), passing=False)
