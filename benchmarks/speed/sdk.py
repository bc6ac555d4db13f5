"""What the SDK costs an agent. Run as a program, it prints microseconds an event."""

import subprocess
import sys
import time

from tests.support import needs
from tests.support.service import environment


def _python(*args):
    done = subprocess.run([sys.executable, *args], check=True, capture_output=True, cwd=needs.ROOT, env=environment())
    return float(done.stdout)


def import_seconds():
    script = "import time; start = time.perf_counter(); import dueprocess; print(time.perf_counter() - start)"
    return sorted(_python("-c", script) for _ in range(5))[2]


def microseconds_an_event(url, records_path):
    return _python("-m", __name__, url, records_path)


def _replay(url, records_path):
    """Wall time on the agent's thread, so it includes what the exporter's thread takes from it."""
    import dueprocess
    from benchmarks.speed.workload import read

    @dueprocess.tool
    def look_up(reservation_id):
        return result

    dueprocess.instrument(agent="airline", endpoint=url)
    records, events = read(records_path), 0
    start = time.perf_counter()
    for n, record in enumerate(records):
        with dueprocess.run(f"sdk-{n}") as run:
            for message in filter(lambda each: each["content"], record["traj"]):
                if message["role"] == "tool":
                    result = message["content"]
                    look_up("PROBE1")
                else:
                    run.message(message["role"], message["content"])
                events += 1
            run.finish(success=True)
    seconds = time.perf_counter() - start
    assert dueprocess.flush()
    print(seconds / events * 1e6)


if __name__ == "__main__":
    _replay(*sys.argv[1:])
