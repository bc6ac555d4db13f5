name: Compose

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  COMPOSE_FILE: deploy/compose.yaml

jobs:
  stack:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make .venv/dev.stamp

      - name: Make passwords
        run: |
          deploy/make-passwords.sh
          while IFS='=' read -r _ value; do echo "::add-mask::$value"; done < deploy/.env
          cat deploy/.env >> "$GITHUB_ENV"

      - name: Bring the stack up
        run: docker compose up --build --wait --wait-timeout 600

      - name: Pass a run through it, and check the server's settings
        run: .venv/bin/python -m tests.deploy.live_stack

      - name: Run the store's tests on the real server
        run: |
          export DUEPROCESS_TEST_CLICKHOUSE="http://dueprocess:$CLICKHOUSE_PASSWORD@127.0.0.1:8123"
          env -u CI -u DUEPROCESS_ADMIN_KEY .venv/bin/pytest tests/storage tests/analysis

      - name: Query each panel through Grafana
        run: |
          export GRAFANA_URL=http://127.0.0.1:3000 GRAFANA_PASSWORD="$GRAFANA_ADMIN_PASSWORD"
          .venv/bin/python -m tests.dashboards.live_grafana

      - if: failure()
        run: docker compose logs --no-color

      - if: always()
        run: docker compose down --volumes
