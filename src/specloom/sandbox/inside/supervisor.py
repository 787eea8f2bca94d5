"""Forks a confined process for each program, keeps its limits from outside, and leaves nothing of it."""

from __future__ import annotations

import contextlib
import gc
import importlib
import itertools
import os
import select
import signal
import socket
import sys
import time
from typing import Any, Callable

from . import control, judge, program, usage
from .confine import Confinement

# Most programs import some of these, and a fork inherits them for nothing.
WARM_MODULES = ("bisect", "collections", "functools", "heapq", "itertools", "math", "re", "string", "typing")
POLL_SECONDS = 0.05
# For the judge to notice that its program is gone. Past it, the test itself hangs.
JUDGE_GRACE_SECONDS = 60


class HostGoneError(Exception):
    pass


def main(settings: dict[str, Any]) -> None:
    for name in (*WARM_MODULES, *settings["preload"]):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    requests, results = os.dup(0), os.dup(1)
    program.prepare_interpreter()
    scratch = settings["scratch"]
    # Namespaces make the folder read-only for good, so a process outside them removes it.
    worker = os.fork()
    if worker:
        os.close(results)
        status = os.waitpid(worker, 0)[1]
        empty(scratch)
        os.rmdir(scratch)
        os._exit(1 if status else 0)
    Supervisor(settings, requests, results).serve()
    os._exit(0)


class Supervisor:
    def __init__(self, settings: dict[str, Any], requests: int, results: int) -> None:
        self._memory = settings["memory"]
        self._confinement = confinement = Confinement(settings)
        os.chdir(settings["scratch"])
        self._control, judges_end = socket.socketpair()

        def run_judge() -> None:
            self._control.close()
            confinement.apply()
            judge.serve(judges_end, requests, results, confinement.layers)

        self._judge = _fork(run_judge)
        judges_end.close()
        os.close(results)
        self._events = select.poll()
        self._events.register(self._control, select.POLLIN)
        # Only a hang-up is reported: the requests are for the judge to read.
        self._events.register(requests, 0)

    def serve(self) -> None:
        program.warm_up()
        gc.collect()
        gc.freeze()
        try:
            with contextlib.suppress(HostGoneError, ConnectionError):
                while True:
                    self._run_one()
        finally:
            os.kill(self._judge, signal.SIGKILL)
            os.waitpid(self._judge, 0)

    def _run_one(self) -> None:
        stdin, stdout = _unnamed_file(), _unnamed_file()
        (from_judge, to_program), (from_program, to_judge) = os.pipe(), os.pipe()

        def run_program() -> None:
            os.setpgid(0, 0)
            self._confinement.apply()
            program.serve(stdin, stdout, from_judge, to_judge)

        leader = _fork(run_program)
        try:
            socket.send_fds(self._control, [b"."], [stdin, stdout, from_program, to_program])
            for descriptor in (stdin, stdout, from_judge, to_program, from_program, to_judge):
                os.close(descriptor)
            exceeded = self._watch(leader)
        finally:
            status, seconds = _kill_tree(leader)
        for folder in self._confinement.scratch_folders:
            empty(folder)
        self._control.sendall(control.ENDING.pack(exceeded, status, seconds))

    def _next_allowance(self, timeout: float | None) -> float | None:
        events = self._events.poll(None if timeout is None else timeout * 1000)
        if not events:
            return None
        if events != [(self._control.fileno(), select.POLLIN)]:
            raise HostGoneError
        return float(control.ALLOWANCE.unpack(self._control.recv(control.ALLOWANCE.size))[0])

    def _watch(self, leader: int) -> int:
        """Until the judge is done with this program. A quick one is never even measured."""
        allowance = self._next_allowance(None)
        start = 0.0 if usage.HAS_PROC else time.monotonic()
        waited = 0.0
        while allowance:
            message = self._next_allowance(POLL_SECONDS)
            if message is not None:
                allowance, waited = message, 0.0
                start = usage.clock(leader, self._judge) if message else 0.0
                continue
            now = usage.Usage(leader, self._judge)
            waited += 0.0 if now.runnable else POLL_SECONDS
            spent = (now.cpu_seconds if usage.HAS_PROC else time.monotonic()) - start
            limits = {
                control.OVER_TASKS: now.tasks > control.MAX_TASKS,
                control.OVER_MEMORY: now.memory > self._memory,
                control.OVER_CPU: spent > allowance,
                control.OVER_WAITING: waited > allowance,
            }
            exceeded = next((limit for limit, over in limits.items() if over), control.WITHIN_LIMITS)
            # A child of a dead program would keep its pipe open, and the judge waiting.
            if exceeded or _has_ended(leader):
                _signal_tree(leader)
                self._await_judge()
                return exceeded
        return control.WITHIN_LIMITS

    def _await_judge(self) -> None:
        while allowance := self._next_allowance(JUDGE_GRACE_SECONDS):
            pass
        if allowance is None:
            raise SystemExit("a test ran on long after its program had ended")


def _fork(run: Callable[[], None]) -> int:
    pid = os.fork()
    if not pid:
        try:
            run()
        except BaseException as error:
            os.write(2, f"{type(error).__name__}: {error}\n".encode())
        finally:
            os._exit(1)
    return pid


def _unnamed_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("stream")
    descriptor = os.open("stream", os.O_RDWR | os.O_CREAT | os.O_EXCL)
    os.unlink("stream")
    return descriptor


def _has_ended(pid: int) -> bool:
    return (
        sys.platform == "linux" and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    )


def _signal_tree(leader: int) -> None:
    # The leader first: it may not have made its group yet.
    os.kill(leader, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _kill_tree(leader: int) -> tuple[int, float]:
    _signal_tree(leader)
    _, status, used = os.wait4(leader, 0)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-leader, 0)
    return status, used.ru_utime + used.ru_stime


def empty(folder: str) -> None:
    """Without recursion or long paths: a program can nest folders deeper than either allows."""
    os.chmod(folder, 0o700)
    fresh_names = (f"{folder}/{time.monotonic_ns()}-{number}" for number in itertools.count())
    while names := os.listdir(folder):
        for path in (f"{folder}/{name}" for name in names):
            if not _open_up(path):
                os.unlink(path)
                continue
            for inner in os.listdir(path):
                _open_up(f"{path}/{inner}")
                os.rename(f"{path}/{inner}", next(fresh_names))
            os.rmdir(path)


def _open_up(path: str) -> bool:
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    if is_folder:
        os.chmod(path, 0o700)
    return is_folder
