"""Checks that other packages add through the `dueprocess.checks` entry point."""

import threading
from concurrent.futures import Future
from dataclasses import replace
from importlib.metadata import entry_points

from dueprocess_judges import builtin
from dueprocess_judges.case import Case
from dueprocess_judges.check import TIME_LIMIT, Check, Result
from dueprocess_schemas.errors import InputError

_MOST_ABANDONED = 4


def load_plugins() -> list[Check]:
    """Every installed one. One that cannot be loaded raises `InputError`, since going on would pass runs unchecked."""
    taken, checks = {check.id for check in builtin.CHECKS}, []
    for point in sorted(entry_points(group="dueprocess.checks"), key=lambda point: point.name):
        name = f"the plug-in check `{point.name}` ({point.value})"
        try:
            check = point.load()
        except Exception as error:
            raise InputError(f"{name} cannot be loaded: {error!r}; mend or uninstall its package") from error
        if not isinstance(check, Check):
            raise InputError(f"{name} must be a dueprocess_judges.Check, and is a {type(check).__name__}")
        if check.id in taken:
            raise InputError(f"{name} has the id `{check.id}`, which is taken; give it another")
        taken.add(check.id)
        checks.append(replace(check, run=_Supervised(check)))
    return checks


class _Supervised:
    """Runs foreign code on a thread of its own, which the judge can walk away from: Python cannot stop one."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._abandoned: list[Future[Result]] = []

    def __call__(self, case: Case) -> Result:
        self._abandoned = [future for future in self._abandoned if not future.done()]
        if len(self._abandoned) >= _MOST_ABANDONED:
            raise RuntimeError(f"it is still stuck on {len(self._abandoned)} earlier runs")
        future: Future[Result] = Future()
        threading.Thread(target=self._run, args=(case, future), name=self._check.id, daemon=True).start()
        try:
            return future.result(TIME_LIMIT)
        finally:
            if not future.done():
                self._abandoned.append(future)

    def _run(self, case: Case, future: Future[Result]) -> None:
        try:
            future.set_result(self._check.run(case))
        except Exception as error:
            future.set_exception(error)
