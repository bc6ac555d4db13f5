"""The HTTP application of one process: the routes of its roles."""

from importlib.metadata import version

from fastapi import FastAPI

from dueprocess_server import console
from dueprocess_server.access.browsers import Sessions, SignOn
from dueprocess_server.access.middleware import Authentication
from dueprocess_server.api import (
    access,
    alerts,
    ask,
    compare,
    dead_letters,
    decisions,
    erasures,
    health,
    policy,
    problems,
    reports,
    reviews,
    runs,
)
from dueprocess_server.api.errors import ANSWERED, error_response
from dueprocess_server.service import Service


def create_app(service: Service) -> FastAPI:
    # FastAPI's documentation pages load their scripts from a CDN.
    app = FastAPI(title="Dueprocess", version=version("dueprocess"), docs_url=None, redoc_url=None)
    app.state.service = service
    app.state.sessions = sessions = Sessions(service.store)
    app.add_middleware(Authentication, service, sessions, SignOn(service.settings))
    app.include_router(health.router)
    if "api" in service.settings.role:
        on_runs = (runs, reviews, problems, reports, compare, ask)
        # Routes are tried in order, and an agent waits for each decision.
        for routes in (decisions, *on_runs, dead_letters, alerts, policy, erasures, access):
            app.include_router(routes.router)
        console.mount(app)
    for kind in ANSWERED:
        app.add_exception_handler(kind, error_response)
    return app
