"""The real writer, judge and keeper on a real store, stepped by hand, so that a test chooses the order and the day."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from dueprocess_judges.policies import WatchedPolicies
from dueprocess_server.erasure.requesting import find, mark_target
from dueprocess_server.meter import Meter
from dueprocess_server.roles.judge import JudgeWorker
from dueprocess_server.roles.keeper import Keeper
from dueprocess_server.roles.writer import Writer
from dueprocess_server.service import Service
from dueprocess_server.settings import Settings
from dueprocess_storage.runs import get_run
from dueprocess_storage.spans import DAY
from dueprocess_storage.sqlite_stream import SqliteStream
from tests.support.spans import request


class Bench:
    def __init__(self, store, folder, **settings):
        self.store, self._path = store, folder / "stream.sqlite"
        self.stream = SqliteStream(self._path)
        self.restart(**settings)

    def restart(self, **options):
        settings = Settings(**{"idle_timeout": 30 * 86400, **options})
        self.service = Service.around(settings, self.store, self.stream, WatchedPolicies(settings.policy), Meter())
        self.writer, self.judge = Writer(self.service), JudgeWorker(self.service)

    def publish(self, *spans, project="default", days_ago=0):
        self.service.publish("traces", project, [request(*spans).SerializeToString()])
        with closing(sqlite3.connect(self._path)) as db, db:
            last = "id = (SELECT max(id) FROM records)"
            db.execute(f"UPDATE records SET received = received - ? WHERE {last}", [days_ago * DAY])

    def send(self, *spans, **options):
        self.publish(*spans, **options)
        self.settle()

    def settle(self):
        for group, worker in (("writer", self.writer), ("judge", self.judge)):
            while self.stream.lag(group):
                worker.step()

    def run(self, run_id, project="default"):
        return get_run(self.store, project, run_id)

    def mark(self, *runs, users=()):
        """What the API does before it answers. Gives the number of runs."""
        target = find(self.service, "default", runs, users)
        mark_target(self.service, "default", target)
        self.service.purge("default")
        return target.stored

    def keep(self):
        """One step of a keeper that has just started, with the workers running beside it."""
        done = threading.Event()

        def work():
            while not done.wait(0.02):
                self.settle()

        with ThreadPoolExecutor() as pool:
            working = pool.submit(work)
            try:
                Keeper(self.service).step()
            finally:
                done.set()
            working.result()

    def erase(self, *runs, users=()):
        count = self.mark(*runs, users=users)
        self.keep()
        return count
