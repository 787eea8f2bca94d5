"""The TCP ports on which this machine has a server, found without connecting to any."""

from contextlib import suppress
from pathlib import Path

TABLES = ("/proc/net/tcp", "/proc/net/tcp6")
LISTENING = "0A"


def listening_ports() -> set[int]:
    """Empty anywhere but on Linux."""
    ports = set()
    for table in TABLES:
        with suppress(OSError):
            for line in Path(table).read_text().splitlines()[1:]:
                _, address, _, state, *_ = line.split()
                if state == LISTENING:
                    ports.add(int(address.rpartition(":")[2], 16))
    return ports
