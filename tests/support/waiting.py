"""Free ports, and waiting for a condition."""

import atexit
import random
import socket
import time
from contextlib import suppress

# Below the ports that the system gives to outgoing connections, which could take one before its server starts.
_PORTS = range(20_000, 32_000)
_MOST_RESERVED = 100
_reserved = []
_random = random.SystemRandom()


def free_port():
    """A TCP port. Holding the UDP port of that number keeps this and other test processes from choosing it again."""
    reservation = socket.socket(type=socket.SOCK_DGRAM)
    atexit.register(reservation.close)
    _reserved.append(reservation)
    if len(_reserved) > _MOST_RESERVED:
        _reserved.pop(0).close()
    for port in _random.sample(_PORTS, 100):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            reservation.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, what="the condition", seconds=120, every=None, first=0.05):
    """The first true value that `condition()` returns.

    Unless `every` is given, it pauses `first` seconds and then ever longer: asking takes time from the awaited work.
    """
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"waited {seconds} s for {what}"
        time.sleep(min(first + waited / 6, 1) if every is None else every)
    return value
