"""Checks a real, provisioned Grafana: it has our dashboards and rules, and answers every query in them.

GRAFANA_URL=http://localhost:3000 GRAFANA_PASSWORD=... python -m tests.dashboards.live_grafana
"""

import os
import sys

import httpx

from dueprocess_dashboards.grafana import DATA_SOURCE_UID
from tests.dashboards.expansion import alert_rules, choices, dashboards, in_browser, queries


def faults(grafana):
    paths = [f"/api/dashboards/uid/{board['uid']}" for board in dashboards().values()]
    paths += [f"/api/v1/provisioning/alert-rules/{rule['uid']}" for rule in alert_rules()]
    for path in [f"/api/datasources/uid/{DATA_SOURCE_UID}/health", *paths]:
        if (response := grafana.get(path)).status_code != 200:
            yield f"{path}: {response.status_code} {response.text}"

    all_queries = queries()
    runs = _first_column(_ask(grafana, all_queries["findings/$run"], choices()))
    values = choices() | {"run": runs[0] if runs else ""}
    for name, query in all_queries.items():
        result = _ask(grafana, query, values)
        if "error" in result:
            yield f"{name}: {result['error']}"
        else:
            print(f"{name}: {len(_first_column(result))} rows")


def _ask(grafana, query, values):
    sql = query.model["rawSql"] if query.kind == "alert" else in_browser(query.model["rawSql"], values)
    model = query.model | {"refId": "A", "datasource": {"uid": DATA_SOURCE_UID}, "rawSql": sql, "intervalMs": 60_000}
    response = grafana.post("/api/ds/query", json={"from": "now-6h", "to": "now", "queries": [model]})
    return response.json().get("results", {}).get("A", {"error": response.text})


def _first_column(result):
    return next((column for frame in result.get("frames", []) for column in frame["data"]["values"]), [])


if __name__ == "__main__":
    login = ("admin", os.environ["GRAFANA_PASSWORD"])
    with httpx.Client(base_url=os.environ["GRAFANA_URL"], auth=login, timeout=90) as client:
        sys.exit("\n".join(faults(client)) or 0)
