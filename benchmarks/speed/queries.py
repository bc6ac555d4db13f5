"""How long each list, page and dashboard query takes over millions of runs, while spans keep coming.

`filling` says what is real in the store and what is synthetic. Grafana needs a server, so the engine runs behind the
tests' HTTP front, with the embedded store's settings, and a real service uses it too. That service is sent 1,000 spans
a second throughout. Requests are timed at the client, one at a time.
"""

import itertools
import statistics
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlencode

from benchmarks.speed import filling, ingest, workload
from dueprocess_storage.annotations import read_annotations
from dueprocess_storage.judgements import idle_runs, read_heads
from dueprocess_storage.loading import load_spans
from dueprocess_storage.store import Store
from tests.dashboards.expansion import every_query
from tests.support.clickhouse import ClickHouse

SPANS_A_SECOND = 1000
PROJECT = "default"


def measure(folder, records, runs=10_000_000):
    """Seconds for each query by name: the median of three."""
    with serving(folder) as (service, store):
        ingest.ingest(service, workload.build(records, workload.history_shape, 1))
        filling.fill(store, runs)
        with steady_load(service, records) as behind:
            seconds = {"API: status, the first time": seconds_for(partial(service.get, "/api/v1/status"))}
            seconds |= {name: median_seconds(ask) for name, ask in questions(service, store).items()}
    return seconds | {"How far the load had fallen behind its schedule at the end": max(behind[0], 0)}


@contextmanager
def serving(folder):
    with (
        ClickHouse(folder / "store") as server,
        ingest.quietly(folder, "--clickhouse", server.url) as service,
        closing(Store.remote(server.url)) as store,
    ):
        yield service, store


@contextmanager
def steady_load(service, records):
    """Requests are built as they are needed; that too takes from the two cores."""
    done = threading.Event()

    def send():
        due = time.perf_counter()
        endless = itertools.cycle(records)
        while not done.wait(due - time.perf_counter()):
            batch = workload.build(list(itertools.islice(endless, 10)), workload.history_shape, 1)
            for body in batch.requests:
                service.send(body)
            due += batch.spans / SPANS_A_SECOND
        behind.append(time.perf_counter() - due)

    behind = []
    sender = threading.Thread(target=send)
    sender.start()
    try:
        time.sleep(3)
        yield behind
    finally:
        done.set()
        sender.join()


def seconds_for(ask):
    start = time.perf_counter()
    ask()
    return time.perf_counter() - start


def median_seconds(ask):
    return statistics.median(seconds_for(ask) for _ in range(3))


def questions(service, store):
    """What to time, by name."""
    now = datetime.now(UTC)
    ids = [run["id"] for run in service.get("/api/v1/runs", limit=200)["runs"]]
    hour_ago = (now - timedelta(hours=1)).isoformat()
    run = service.get("/api/v1/runs", verdict="violation", until=hour_ago, limit=1)["runs"][0]["id"]

    numbers = itertools.count(12345)

    def get(path):
        # ClickHouse remembers where a condition matched nothing, so a rare one is never asked twice.
        service.http.get(path.replace("NUMBER", str(next(numbers)))).raise_for_status()

    asked = {name: partial(get, path) for name, path in _paths(service, now, run).items()}
    for name, hours in (("6 hours", 6), ("30 days", 30 * 24)):
        for title, sql in every_query(now - timedelta(hours=hours), now, run=run).items():
            asked[f"Grafana, {name}: {title}"] = partial(store.query, sql)
    return asked | {
        "Judge: spans and bodies of 200 runs": lambda: list(load_spans(store, PROJECT, ids)),
        "Judge: heads of 200 runs": partial(read_heads, store, PROJECT, ids),
        "Judge: annotations of 200 runs": partial(read_annotations, store, PROJECT, ids),
        "Judge: idle sweep": partial(idle_runs, store, store.now() // 1000),
    }


def _paths(service, now, run):
    def cursor(ago):
        return service.get("/api/v1/runs", limit=1, until=(now - ago).isoformat())["next"]

    lists = {
        "first page": {},
        "a page 4 hours back": {"cursor": cursor(timedelta(hours=4))},
        "a page 20 days back": {"cursor": cursor(timedelta(days=20))},
        "violations of one agent": {"agent": "agent-3", "verdict": "violation"},
        "a user with 1 run in 1,000": {"user": filling.RARE_USER},
        "a user with about 10 runs": {"user": "user-NUMBER"},
        "a check that found nothing": {"check": "nothing-NUMBER"},
        "search, common text": {"search": "cancel"},
        "search, text in no run": {"search": "zeppelin NUMBER"},
        "search, a user with about 10 runs": {"search": "user-9NUMBER"},
    }
    counts = {
        "rates by agent": "rates?",
        "rates by agent and hour": "rates?bucket=3600&",
        "rates by tag": "rates?by=tag:region&",
        "rates with checks": "rates?checks=true&",
        **{name: f"{name}?" for name in ("checks", "log-coverage", "review-queue", "validation", "problems")},
    }
    paths = {f"API: runs, {name}": f"/api/v1/runs?{urlencode(query)}" for name, query in lists.items()}
    paths |= {"API: one run": f"/api/v1/runs/{run}", "API: alerts": "/api/v1/alerts", "API: status": "/api/v1/status"}
    paths |= {"Console: runs": "/runs", "Console: one run": f"/runs/{run}", "Console: alerts": "/alerts"}
    paths["Console: what a model would cost"] = "/checks?period=24h&cost=true"
    [problem] = service.get("/api/v1/problems", limit=1)["problems"]
    paths["Console: the largest problem"] = f"/problems/{problem['id']}"
    versions = [group["version"] for group in service.get("/api/v1/rates", by="version", agent="agent-3")["groups"]]
    older, old = ((now - timedelta(days)).isoformat() for days in (2, 1))
    for name, sides in {
        "two days": {"by": "period", "old": f"{older}..{old}", "new": f"{old}.."},
        "two versions of a week each": {"old": versions[1], "new": versions[2]},
    }.items():
        paths[f"API: comparison of one agent's {name}"] = f"/api/v1/compare?agent=agent-3&{urlencode(sides)}"
    for name, period, days in (("1 day", "24h", 1), ("30 days", "30d", 30)):
        since = urlencode({"since": (now - timedelta(days)).isoformat()})
        paths |= {f"API, {name}: {what}": f"/api/v1/{path}{since}" for what, path in counts.items()}
        for page in ("", "agents", "checks", "review", "problems", "compare"):
            paths[f"Console, {name}: {page or 'overview'}"] = f"/{page}?period={period}"
    return paths
