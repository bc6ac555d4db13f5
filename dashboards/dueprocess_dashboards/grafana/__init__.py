"""Grafana's dashboards and alert rules as code, and the files made from them.

`generate` needs the Foundation SDK and `push` needs grafana-client. This module needs neither.
"""

from pathlib import Path

FILES = Path(__file__).with_name("files")
RULES_FILE = "provisioning/alerting/dueprocess.yaml"
DATA_SOURCE_FILE = "provisioning/datasources/dueprocess.yaml"

PLUGIN = "grafana-clickhouse-datasource"
PLUGIN_VERSION = "4.20.0"
DATA_SOURCE_UID = "dueprocess"
FOLDER = "Dueprocess"
CONSOLE = "http://localhost:4318"
"""Where the files link to. Grafana expands no environment variable in a dashboard, so deployments replace this text."""
