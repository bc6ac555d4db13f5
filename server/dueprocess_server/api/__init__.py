"""The HTTP API: one module for each noun."""

from dueprocess_server.api import (
    access_log,
    alerts,
    dead_letters,
    erasures,
    export,
    keys,
    labels,
    policy,
    rates,
    reports,
    reviews,
    runs,
)

ROUTERS = [
    runs.router,
    reviews.router,
    dead_letters.router,
    rates.router,
    alerts.router,
    policy.router,
    reports.router,
    labels.router,
    export.router,
    erasures.router,
    keys.router,
    access_log.router,
]
