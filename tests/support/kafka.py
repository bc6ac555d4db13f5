"""A real Apache Kafka broker on loopback, from the jars that Maven fetches."""

import hashlib
import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

import psutil
from filelock import FileLock

from tests.support import needs
from tests.support.waiting import free_port, listening, until

_POM = Path(__file__).with_name("kafka-pom.xml")


def jars():
    def fetch(folder):
        options = ["-q", "-B", "-f", _POM, "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run([needs.program("mvn"), *options], env=needs.ONLINE, check=True)

    return _cached("kafka", fetch)


def _cached(name, make):
    """A folder that `make(folder)` fills once for each version of Kafka."""
    folder = needs.CACHE / f"{name}-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}"
    needs.CACHE.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            make(partial)
            partial.rename(folder)
    return folder


class Broker:
    """`settings` are added to the broker's properties. It can be killed and started again on the same data."""

    def __init__(self, folder, settings=None, port=None):
        self._java = [needs.program("java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-cp", f"{jars()}/*"]
        self._folder, self.data = Path(folder), Path(folder) / "data"
        self.port, controller = port or free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "CLIENTS",
            "listeners": f"CLIENTS://{self.address},CONTROLLER://127.0.0.1:{controller}",
            "listener.security.protocol.map": "CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "log.dirs": self.data,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "metadata.max.idle.interval.ms": 0,  # else an idle broker writes a record twice a second
            "group.initial.rebalance.delay.ms": 0,
            **(settings or {}),
        }
        self._properties = self._folder / "server.properties"
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        shutil.copytree(_cached("kafka-formatted", self._format), self.data, dirs_exist_ok=True)

    def _format(self, folder):
        """The result names only the cluster and the node, which are the same for every broker."""
        format_ = ["kafka.tools.StorageTool", "format", "-t", "dueprocess0test0broker", "-c", self._properties]
        subprocess.run([*self._java, *format_], check=True, capture_output=True)
        shutil.copytree(self.data, folder, dirs_exist_ok=True)

    def start(self):
        log = self._folder / "broker.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._properties], stdout=output, stderr=output
            )
        until(lambda: listening(self.port) or self.process.poll() is not None, "Kafka to listen")
        assert self.process.poll() is None, log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def shared_broker(folder):
    """One broker for all the processes that give this folder. The first to come starts it, the last to go kills it."""
    folder.mkdir(exist_ok=True)
    lock, record, user = FileLock(folder / "lock"), folder / "broker.json", folder / f"{os.getpid()}.user"
    with lock:
        if not any(folder.glob("*.user")):
            broker = Broker(mkdtemp(dir=folder))
            broker.start()
            threading.Thread(target=broker.process.wait, daemon=True).start()  # it may outlive this process
            record.write_text(json.dumps([broker.address, str(broker.data), broker.process.pid]))
        user.touch()
        address, data, pid = json.loads(record.read_text())
        process = psutil.Process(pid)
    try:
        yield SimpleNamespace(address=address, data=Path(data))
    finally:
        with lock:
            user.unlink()
            if not any(folder.glob("*.user")):
                process.kill()
