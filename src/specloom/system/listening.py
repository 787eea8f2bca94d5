"""Where this machine has servers, found without connecting to any. Only Linux says."""

from contextlib import suppress
from pathlib import Path

TABLES = ("/proc/net/tcp", "/proc/net/tcp6")
LISTENING, ACCEPTS_CONNECTIONS = "0A", "00010000"


def listening_ports() -> set[int]:
    ports = set()
    for table in TABLES:
        with suppress(OSError):
            for line in Path(table).read_text().splitlines()[1:]:
                _, address, _, state, *_ = line.split()
                if state == LISTENING:
                    ports.add(int(address.rpartition(":")[2], 16))
    return ports


def listening_sockets() -> list[str]:
    """List the paths of Unix sockets."""
    paths = []
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_text(errors="replace").splitlines()[1:]:
            fields = line.split(maxsplit=7)
            if fields[3:4] == [ACCEPTS_CONNECTIONS] and fields[-1].startswith("/"):
                paths.append(fields[-1])
    return sorted(paths)
