"""The record through which a command finds the process that an earlier one left a model loaded in.

There is one record, so at most one model waits in memory. A process that it no longer names ends when idle.
"""

import json
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from specloom.core.digest import digest
from specloom.system.files import write_text
from specloom.workers.threads import usable_cores

RECORD = "loaded.json"


@dataclass(frozen=True)
class Address:
    # What the process runs: see `identity_of`.
    identity: str
    socket: str
    # Each side proves to the other that it knows this.
    key: str


def identity_of(folder: Path, capacity: int) -> str:
    """Digest all in which a process that was started earlier might differ from one started now."""
    files = sorted([*Path(__file__).parent.glob("*.py"), *folder.iterdir()])
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files]
    return digest(stamps, capacity, sys.executable, version("openvino"), usable_cores())


def read_address(record: Path) -> Address | None:
    try:
        return Address(**json.loads(record.read_bytes()))
    except (OSError, TypeError, ValueError):
        return None


def write_address(record: Path, address: Address) -> None:
    write_text(record, json.dumps(vars(address)), is_private=True)
