"""The console's routes: one module for each page. They read what the API reads; the pages write through the API."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from dueprocess_dashboards.console.rendering import STATIC


def mount(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=STATIC))
