"""Making calls in a fork that a timer kills, so that a hang or a crash costs one call."""

from __future__ import annotations

import contextlib
import fcntl
import marshal
import os
import signal
import time
from builtins import open  # noqa: UP029  (a test may have patched it)
from collections.abc import Iterator
from os import _exit, close, fork, getpid, pipe, waitpid
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from typing import Any, Callable

from .observing import CallObserver

Data = dict[str, Any]
# The name of one of `CallObserver`'s methods, and its arguments.
Work = list[Any]
# Waiting uses no CPU, so the clock has a limit too, with room for a busy machine.
WAITING_SECONDS = 0.5
LENGTH_BYTES, HIGH_DESCRIPTOR = 4, 173
_clock = time.process_time


def cpu_seconds() -> float:
    """Count this process and its ended children."""
    usages = (getrusage(RUSAGE_SELF), getrusage(RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def start_timer(seconds: float) -> None:
    """Have this process killed after so much CPU time. 0 stops the timer."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds and 3 * seconds + WAITING_SECONDS)


def out_of_the_way(descriptor: int) -> int:
    """Give a file of ours a high number. A varied call may well pass a small one to `open`."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR)
    close(descriptor)
    return moved


def in_a_fork(work: Callable[[], object]) -> None:
    """Do something in a process that `start_timer` can kill, and wait for its end."""
    child = fork()
    if not child:
        try:
            for timer in (signal.SIGPROF, signal.SIGALRM):
                signal.signal(timer, signal.SIG_DFL)
            work()
        finally:
            _exit(0)
    waitpid(child, 0)


class CallMaker:
    """Has a fork do one work after another, and starts a new one when a call has ended or spoilt the last."""

    def __init__(self, make_observer: Callable[[], CallObserver]) -> None:
        self._make_observer = make_observer
        self._positions = _file_positions()
        # The fork's id, and the two pipes to it.
        self._fork: tuple[int, Any, Any] | None = None
        self._seconds_in_fork = self._seconds_waited = 0.0
        self.bytes_received = 0

    @property
    def seconds_used(self) -> float:
        return cpu_seconds() + self._seconds_in_fork + self._seconds_waited

    def run(self, works: list[Work], limit: float, end: float = float("inf")) -> list[Data]:
        """Give a row for each work, or for as many as are begun before `seconds_used` reaches `end`."""
        rows: list[Data] = []
        while len(rows) < len(works) and self.seconds_used <= end:
            _, to_fork, from_fork = self._fork = self._fork or self._start_fork()
            with contextlib.suppress(OSError):
                _send(to_fork, [works[len(rows) :], limit, end - self.seconds_used])
            for row, size in _receive(from_fork):
                self.bytes_received += size
                if "is_spoilt" in row:
                    self._seconds_in_fork = row["seconds"]
                    if row["is_spoilt"]:
                        self.end_fork()
                    break
                rows.append(row)
            else:
                stopped_by = self.end_fork()
                rows.append({"ended": "hung" if stopped_by in (signal.SIGPROF, signal.SIGALRM) else "died"})
                if stopped_by == signal.SIGALRM:
                    self._seconds_waited += 3 * limit + WAITING_SECONDS
        return rows

    def run_alone(self, works: list[Work], limit: float) -> list[Data]:
        """As `run`, in a process that has done nothing else."""
        self.end_fork()
        return self.run(works, limit)

    def end_fork(self) -> int:
        """Give the signal that killed it, if any."""
        if not self._fork:
            return 0
        child, to_fork, from_fork = self._fork
        self._fork, self._seconds_in_fork = None, 0.0
        for stream in (to_fork, from_fork):
            with contextlib.suppress(OSError):
                stream.close()
        status = waitpid(child, 0)[1]
        for descriptor, position in self._positions.items():
            os.lseek(descriptor, position, os.SEEK_SET)
        return os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0

    def _start_fork(self) -> tuple[int, Any, Any]:
        (works_out, works_in), (rows_out, rows_in) = (map(out_of_the_way, pipe()) for _ in range(2))
        child = fork()
        if not child:
            try:
                close(works_in)
                close(rows_out)
                _serve(self._make_observer(), open(works_out, "rb"), open(rows_in, "wb"))  # noqa: SIM115
            finally:
                _exit(0)
        close(works_out)
        close(rows_in)
        return child, open(works_in, "wb"), open(rows_out, "rb")


def _serve(observer: CallObserver, from_parent: Any, to_parent: Any) -> None:
    """Answer each batch of works with their rows, and then with this process's state."""
    process = getpid()
    for (works, limit, seconds), _ in _receive(from_parent):
        end = _clock() + seconds
        for method, *arguments in works:
            start_timer(limit)
            started = _clock()
            try:
                row = getattr(observer, method)(*arguments)
            except BaseException:
                row, observer.is_spoilt = {"ended": "unmade"}, True
            if getpid() != process:
                return
            start_timer(0)
            _send(to_parent, {**row, "spent": _clock() - started})
            if observer.is_spoilt or _clock() > end:
                break
        _send(to_parent, {"is_spoilt": observer.is_spoilt, "seconds": _clock()})


def _send(stream: Any, message: Any) -> None:
    data = marshal.dumps(message)
    stream.write(len(data).to_bytes(LENGTH_BYTES, "big") + data)
    stream.flush()


def _receive(stream: Any) -> Iterator[tuple[Any, int]]:
    """Yield each message with its size."""
    while True:
        data = stream.read(int.from_bytes(stream.read(LENGTH_BYTES), "big"))
        try:
            yield marshal.loads(data), len(data)
        except (EOFError, ValueError, TypeError):
            return


def _file_positions() -> dict[int, int]:
    """Note where each open file stands, since a fork moves it for its parent too."""
    positions = {}
    for descriptor in range(3, 32):
        with contextlib.suppress(OSError):
            if not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
                positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return positions
