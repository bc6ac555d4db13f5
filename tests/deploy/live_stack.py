"""`python -m tests.deploy.live_stack` checks a Compose stack on this machine, given the variables of deploy/.env."""

import os
import uuid
from contextlib import closing

from dueprocess_storage.store import Store
from tests.deploy.containers import pass_a_run

_SERVICE = "http://127.0.0.1:4318"

FAULTS = """
SELECT name FROM system.merge_tree_settings
WHERE name IN ('fsync_after_insert', 'fsync_part_directory', 'min_rows_to_fsync_after_merge') AND value = '0'
UNION ALL
SELECT name FROM system.tables WHERE database = 'system' AND engine LIKE '%MergeTree' AND engine_full NOT LIKE '% TTL %'
"""
"""Settings that let a power cut take back an insert, and ClickHouse's own tables that grow for ever."""


def main():
    pass_a_run(f"check-{uuid.uuid4().hex[:8]}", _SERVICE, _SERVICE, os.environ["DUEPROCESS_ADMIN_KEY"])
    with closing(Store.remote("http://dueprocess@127.0.0.1:8123", password=os.environ["CLICKHOUSE_PASSWORD"])) as store:
        store.command("SYSTEM FLUSH LOGS")  # a log's table is made when it is first flushed
        faults = store.query(FAULTS)
    assert not faults, f"deploy/clickhouse.xml should cover {faults}"


if __name__ == "__main__":
    main()
