"""What a long-running command does to its process: logging, and stopping on a signal."""

import gc
import logging
import signal
import sys
import threading

signalled = threading.Event()


def start_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for package in ("dueprocess_server", "dueprocess_judges", "dueprocess_analysis"):
        logging.getLogger(package).setLevel(logging.INFO)
    # These log every retry, and our own warning names the cause once.
    for library in ("kafka", "clickhouse_connect", "urllib3.connectionpool"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def tune_interpreter() -> None:
    """For after the start-up, whose objects live for ever. A batch makes many short-lived ones, and few cycles."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    # A request or a query gives up the interpreter many times, and a busy worker keeps it this long each time.
    sys.setswitchinterval(0.001)


def stop_on_signal() -> threading.Event:
    """An event that SIGTERM or Ctrl-C sets."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: signalled.set())
    return signalled
