"""What a program's whole process tree is using, read from /proc."""

from __future__ import annotations

import contextlib
import os
import time

HAS_PROC = os.path.exists("/proc/self/stat")
TICK = 1 / os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
STATE, GROUP, CPU_FIELDS, KERNEL_FIELD, RESIDENT = 0, 2, slice(11, 15), 12, 21
# A virtual machine can take many seconds to hand out a GiB that it has never touched. That is the
# host's slowness, not the program's, and would make a timeout of what is a memory overrun elsewhere.
PAGING_SECONDS_PER_BYTE = 30 / (1 << 30)
ORDINARY_BYTES = 64 << 20


class Usage:
    def __init__(self, group: int, judge: int) -> None:
        self.cpu_seconds = 0.0
        self.judge_seconds = 0.0
        self._resident: dict[int, int] = {}
        self.tasks = 0
        # Running or waiting for a core. Time spent so is never held against a program.
        self.runnable = True
        if not HAS_PROC:
            return
        fields = _stat(f"/proc/{judge}")
        self.runnable, self.judge_seconds = _is_runnable(fields), sum(map(int, fields[CPU_FIELDS])) * TICK
        for pid in _members(group, judge):
            with contextlib.suppress(OSError, IndexError):
                fields = _stat(f"/proc/{pid}")
                self.cpu_seconds += charged_seconds(fields)
                self._resident[pid] = int(fields[RESIDENT]) * PAGE
                for thread in os.listdir(f"/proc/{pid}/task"):
                    self.tasks += 1
                    self.runnable = self.runnable or _is_runnable(_stat(f"/proc/{pid}/task/{thread}"))

    def holds_more_than(self, limit: int) -> bool:
        """Forks share most of their pages. Counting those once is slow, so it is done only in doubt."""
        return sum(self._resident.values()) > limit and sum(map(self._own_share, self._resident)) > limit

    def _own_share(self, pid: int) -> int:
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/smaps_rollup") as file:
            return int(file.read().partition("Pss:")[2].split()[0]) * 1024
        return self._resident[pid]


def charged_seconds(fields: list[bytes]) -> float:
    """A process's CPU time, less what the kernel may have spent on the memory that it holds."""
    paging = max(0, int(fields[RESIDENT]) * PAGE - ORDINARY_BYTES) * PAGING_SECONDS_PER_BYTE
    return sum(map(int, fields[CPU_FIELDS])) * TICK - min(int(fields[KERNEL_FIELD]) * TICK, paging)


def clock(group: int, judge: int) -> float:
    """The program's CPU time, or wall time where there is no /proc."""
    return Usage(group, judge).cpu_seconds if HAS_PROC else time.monotonic()


def _stat(folder: str) -> list[bytes]:
    with open(f"{folder}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def _is_runnable(fields: list[bytes]) -> bool:
    return fields[STATE] in (b"R", b"D")


def _members(group: int, judge: int) -> list[int]:
    own = os.getpid()
    if os.path.exists(f"/proc/{own}/task/{own}/children"):
        # Orphans are handed to this process, so its descendants are the whole tree.
        found = [own]
        for pid in found:
            with contextlib.suppress(OSError):
                for thread in os.listdir(f"/proc/{pid}/task"):
                    with open(f"/proc/{pid}/task/{thread}/children") as file:
                        found += [child for child in map(int, file.read().split()) if child != judge]
        return found[1:]
    members = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            members += [int(name)] if int(_stat(f"/proc/{name}")[GROUP]) == group else []
    return members
