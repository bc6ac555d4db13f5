"""The HTTP API: one module for each noun."""

from dueprocess_server.api import checks, dead_letters, export, labels, rates, reports, reviews, runs

ROUTERS = [
    runs.router,
    reviews.router,
    dead_letters.router,
    rates.router,
    checks.router,
    reports.router,
    labels.router,
    export.router,
]
