"""SQL in a ClickHouse that has a configuration of its own, and so needs a process of its own."""

import json
import os
import subprocess
import sys

from tests.support import needs


def last_result(folder, config, statements):
    """Run the statements, and give the rows of the last."""
    command = [sys.executable, "-m", __name__, folder, config]
    options = {"cwd": needs.ROOT, "capture_output": True, "text": True, "timeout": 200}
    done = subprocess.run(command, input=json.dumps(statements), check=False, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def _run(folder, config):
    import chdb

    connection = chdb.connect(f"{folder}?config-file={config}")
    try:
        for statement in json.load(sys.stdin):
            result = connection.query(statement, "JSONEachRow")
    except RuntimeError as error:
        print(statement, error, file=sys.stderr, flush=True)
        os._exit(1)
    print(result.bytes().decode(), end="", flush=True)
    os._exit(0)  # a replicated table with no server around it keeps the engine from closing


if __name__ == "__main__":
    _run(*sys.argv[1:])
