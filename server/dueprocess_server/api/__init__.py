"""The HTTP API: one module for each noun."""

from dueprocess_server.api import dead_letters, reviews, runs

ROUTERS = [
    runs.router,
    reviews.router,
    dead_letters.router,
]
