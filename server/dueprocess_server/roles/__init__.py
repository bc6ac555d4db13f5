"""The roles that are loops. The other two, `receiver` and `api`, answer requests."""

from collections.abc import Callable

from dueprocess_server.roles.alerter import AlertWorker
from dueprocess_server.roles.judge import JudgeWorker
from dueprocess_server.roles.loop import Worker
from dueprocess_server.roles.rubric import RubricWorker
from dueprocess_server.roles.writer import Writer
from dueprocess_server.service import Service
from dueprocess_server.settings import Role

WORKERS: dict[Role, Callable[[Service], Worker]] = {
    "writer": Writer,
    "judge": JudgeWorker,
    "rubric": RubricWorker,
    "alerter": AlertWorker,
}
