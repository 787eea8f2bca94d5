"""Forks a confined process for each program, keeps its limits from outside, and leaves nothing of it."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
from typing import Any, Callable

from . import control, judge, program, project, refusals, servers, tools, usage
from .confine import Confinement
from .scratch import empty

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
    if settings["core"] is not None:
        os.sched_setaffinity(0, {settings["core"]})
    scratch, group = settings["scratch"], _lasting_group()
    # Namespaces make the folder read-only for good, so a process outside them removes it. That one
    # also relays to the user's servers.
    inside, outside = socket.socketpair()
    worker = os.fork()
    if worker:
        os.close(results)
        outside.close()
        servers.serve(inside, settings["grants"]["sockets"])
        status = os.waitpid(worker, 0)[1]
        _kill_group(group)
        os.waitpid(group, 0)
        with contextlib.suppress(FileNotFoundError):
            empty(scratch)
            os.rmdir(scratch)
        os._exit(1 if status else 0)
    inside.close()
    with outside:
        confinement = Confinement(settings, group, outside)
    Supervisor(settings, confinement, group, requests, results).serve()
    os._exit(0)


def _lasting_group() -> int:
    """A process group that outlives its members, because its founder is reaped only at the end.

    Every program joins it. So one filter, installed once, can forbid moving to any other.
    """
    founder = _fork(lambda: time.sleep(JUDGE_GRACE_SECONDS))
    os.setpgid(founder, founder)
    os.kill(founder, signal.SIGKILL)
    return founder


class Supervisor:
    def __init__(
        self, settings: dict[str, Any], confinement: Confinement, group: int, requests: int, results: int
    ) -> None:
        self._group = group
        self._memory, self._tasks = settings["memory"], settings["tasks"]
        self._environment, self._links = settings["environment"], settings["links"]
        self._confinement = confinement
        if settings["copies"]:
            project.copies, project.is_mounted = settings["copies"], bool(confinement.overlays)
            project.exposed = settings["grants"]["exposed"]
            tools.read_plugin()
        os.chdir(settings["scratch"])
        self._control, judges_end = socket.socketpair()

        def run_judge() -> None:
            self._control.close()
            confinement.apply()
            greeting = {"layers": confinement.layers, "has_own_network": confinement.has_own_network}
            judge.serve(judges_end, requests, results, greeting)

        self._judge = _fork(run_judge)
        judges_end.close()
        os.close(results)
        self._events = select.poll()
        self._events.register(self._control, select.POLLIN)
        # Only a hang-up is reported: the requests are for the judge to read.
        self._events.register(requests, 0)

    def serve(self) -> None:
        # Python ignores this signal, which would let a program catch the error and flood on.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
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
            os.setpgid(0, self._group)
            refusals.stop_watching()
            self._confinement.apply()
            for name, file in self._links:
                os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
                os.symlink(file, name)
            program.serve(stdin, stdout, from_judge, to_judge, self._environment)

        self._confinement.mount_project()
        leader = _fork(run_program)
        try:
            socket.send_fds(self._control, [b"."], [stdin, stdout, from_program, to_program])
            for descriptor in (stdin, stdout, from_judge, to_program, from_program, to_judge):
                os.close(descriptor)
            exceeded = self._watch(leader)
        finally:
            status, seconds = self._end(leader)
        self._confinement.unmount_project()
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
        waited, judge_start = 0.0, 0.0
        while allowance:
            message = self._next_allowance(POLL_SECONDS)
            if message is not None:
                allowance, waited, judge_start = message, 0.0, 0.0
                start = usage.clock(self._group, self._judge) if message else 0.0
                continue
            now = usage.Usage(self._group, self._judge)
            judge_start = judge_start or now.judge_seconds
            # The judge's own timer can't interrupt a loop inside a builtin.
            if now.judge_seconds - judge_start > 2 * control.test_seconds(allowance):
                raise SystemExit("a test never finished with the program's result")
            waited += 0.0 if now.runnable else POLL_SECONDS
            spent = (now.cpu_seconds if usage.HAS_PROC else time.monotonic()) - start
            limits = {
                control.OVER_TASKS: now.tasks > self._tasks,
                control.OVER_MEMORY: now.holds_more_than(self._memory),
                control.OVER_CPU: spent > allowance,
                control.OVER_WAITING: waited > allowance,
            }
            exceeded = next((limit for limit, over in limits.items() if over), control.WITHIN_LIMITS)
            # A child of a dead program would keep its pipe open, and the judge waiting.
            if exceeded or _has_ended(leader):
                self._kill(leader)
                self._await_judge()
                return exceeded
        return control.WITHIN_LIMITS

    def _kill(self, leader: int) -> None:
        # The leader by name: it may not have joined the group yet.
        os.kill(leader, signal.SIGKILL)
        _kill_group(self._group)

    def _end(self, leader: int) -> tuple[int, float]:
        self._kill(leader)
        _, status, used = os.wait4(leader, 0)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-self._group, 0)
        return status, used.ru_utime + used.ru_stime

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
    descriptor = os.open("stream", os.O_RDWR | os.O_CREAT | os.O_EXCL)
    os.unlink("stream")
    return descriptor


def _has_ended(pid: int) -> bool:
    return (
        sys.platform == "linux" and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    )


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
