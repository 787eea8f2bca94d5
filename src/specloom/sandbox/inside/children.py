"""Stopping a child, for kernels on which a program may signal no process but itself.

`with multiprocessing.Pool()` stops its workers and then waits for them, which would never end. So a
child that was to be stopped counts as stopped. It really ends with the run, as every child does.
"""

from __future__ import annotations

import os
import signal

_kill, _waitpid = os.kill, os.waitpid
_abandoned: dict[int, int] = {}


def install() -> None:
    vars(os).update(kill=kill, waitpid=waitpid)


def kill(pid: int, number: int) -> None:
    try:
        _kill(pid, number)
    except ProcessLookupError:
        if number not in (signal.SIGTERM, signal.SIGKILL) or not _is_child(pid):
            raise
        _abandoned[pid] = number


def waitpid(pid: int, options: int) -> tuple[int, int]:
    return (pid, _abandoned.pop(pid)) if pid in _abandoned else _waitpid(pid, options)


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return False
    return True
