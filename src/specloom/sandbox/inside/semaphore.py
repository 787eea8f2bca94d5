"""multiprocessing's locks without `/dev/shm`, for machines where a program can't have one of its own.

A counter in the kernel is shared across a fork just as a named semaphore is.
"""

from __future__ import annotations

import _thread
import importlib
import os
import select
import time

RECURSIVE_MUTEX = 0


def install() -> None:
    if hasattr(os, "eventfd"):
        vars(importlib.import_module("_multiprocessing"))["SemLock"] = SemLock


class SemLock:
    """What `multiprocessing.synchronize` uses of `_multiprocessing.SemLock`."""

    SEM_VALUE_MAX = 2**31 - 1
    name = None

    def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
        self.kind, self.maxvalue = kind, maxvalue
        self.handle = os.eventfd(value, os.EFD_SEMAPHORE | os.EFD_NONBLOCK)
        self._held = 0
        self._holder = 0

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        deadline = None if timeout is None else time.monotonic() + timeout
        while not (self.kind == RECURSIVE_MUTEX and self._is_mine()):
            try:
                os.eventfd_read(self.handle)
                break
            except BlockingIOError:
                left = None if deadline is None else max(0.0, deadline - time.monotonic())
                if not block or not select.select([self.handle], [], [], left)[0]:
                    return False
        self._held += 1
        self._holder = _thread.get_ident()
        return True

    def release(self) -> None:
        self._held -= 1
        if self.kind != RECURSIVE_MUTEX or not self._held:
            os.eventfd_write(self.handle, 1)

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()

    def _count(self) -> int:
        return self._held

    def _is_mine(self) -> bool:
        return self._held > 0 and self._holder == _thread.get_ident()

    def _is_zero(self) -> bool:
        return not select.select([self.handle], [], [], 0)[0]

    def _after_fork(self) -> None:
        self._held = 0
