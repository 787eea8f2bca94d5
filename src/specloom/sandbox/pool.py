"""Warm workers, started as they are needed and shared between threads. A fork starts its own."""

import itertools
import os
import threading
from collections import deque
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self
from weakref import WeakSet

from specloom.core.advice import advice
from specloom.core.checks import CheckResult, Job
from specloom.core.errors import SandboxError
from specloom.sandbox import selftest
from specloom.sandbox.grants import Grants
from specloom.sandbox.worker import Setup, Worker

CONFINING = ({"landlock", "seccomp"}, {"seatbelt"})


class SandboxPool:
    def __init__(self, setup: Setup, size: int = 1, unconfined: bool = False) -> None:
        if not hasattr(os, "fork"):
            raise SandboxError("The sandbox needs Linux or macOS. On Windows, run specloom under WSL 2.")
        self._setup, self.grants = setup, setup.grants
        self.interpreter = " ".join(filter(None, [setup.python, setup.environment]))
        self._size, self._closed = size, False
        self.forget_workers()
        _pools.add(self)
        # A worker's processes take turns, and hand over faster on one core. Unless the pool fills
        # the machine, that would only crowd it onto the same cores as any other pool. A project's
        # tests may want every core.
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self._cores = itertools.cycle(cores if len(cores) == size and not setup.copies else [None])
        try:
            self._idle.append(first := self._start())
            self.isolation = self._test_itself(first, unconfined)
        except BaseException:
            self.close()
            raise

    def forget_workers(self) -> None:
        self._lock = threading.Lock()
        self._workers: set[Worker] = set()
        self._places = threading.Semaphore(self._size)
        # The one that has waited longest has had time to fork its next program.
        self._idle: deque[Worker] = deque()

    def installed_packages(self) -> list[str]:
        """The names in the interpreter's folders of packages, which hold their versions. Nothing is run."""
        prefix = Path(self._setup.environment or Path(self._setup.python).parent.parent)
        return sorted(path.name for path in prefix.glob("lib*/*/*-packages/*"))

    def warm_up(self) -> None:
        """Starts every worker now, so that even a single caller has them take turns."""
        self._idle += [self._start() for _ in range(self._size - len(self._workers))]

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        if not job.checks:
            return ()
        with self._places:
            try:
                return self._run_in(self._next_worker(), job)
            except SandboxError:
                # The worker may have died before this job, and so may every other that is idle.
                return self._run_in(self._start(), job)

    def run_afresh(self, job: Job, hash_seed: int, time_zone: str | None) -> tuple[CheckResult, ...]:
        """In a worker of its own, since an interpreter fixes its hash seed as it starts."""
        return self._run_once(job, replace(self._setup, hash_seed=hash_seed, time_zone=time_zone))

    def run_without_grants(self, job: Job) -> tuple[CheckResult, ...]:
        """Run a job with none of the variables, files and servers that the user let the tests have."""
        return self._run_once(job, replace(self._setup, grants=Grants())) if self.grants else self.run(job)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            workers, self._workers = self._workers, set()
        for worker in workers:
            worker.hang_up()
        for worker in workers:
            worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.close()

    def _run_once(self, job: Job, setup: Setup) -> tuple[CheckResult, ...]:
        worker = self._start(setup)
        try:
            return worker.run(job)
        finally:
            worker.close()

    def _next_worker(self) -> Worker:
        try:
            return self._idle.popleft()
        except IndexError:
            return self._start()

    def _run_in(self, worker: Worker, job: Job) -> tuple[CheckResult, ...]:
        try:
            results = worker.run(job)
        except BaseException:
            worker.hang_up()
            raise
        self._idle.append(worker)
        return results

    def _start(self, setup: Setup | None = None) -> Worker:
        with self._lock:
            if self._closed:
                raise SandboxError("The sandbox was shut down.")
            self._workers.add(worker := Worker(setup or self._setup, next(self._cores)))
        return worker

    def _test_itself(self, worker: Worker, unconfined: bool) -> str:
        layers = worker.layers()
        if self.grants.servers and not worker.has_own_network and {"seccomp", "seatbelt"} & set(layers):
            raise SandboxError(
                advice("{connect} needs user namespaces on Linux, and this machine allows none.")
                + " Run specloom outside the container, or in one that allows them."
            )
        leaks = selftest.leaks(worker.run, may_have_loopback=bool(self._setup.copies))
        if not leaks and any(needed <= set(layers) for needed in CONFINING):
            return "+".join(layers)
        if not unconfined:
            risks = ", ".join(leaks) or "leave children behind"
            raise SandboxError(
                f"This machine can't confine a program, which could {risks}."
                " Use Linux 5.13 or later with Landlock and seccomp enabled, on x86-64 or arm64, or"
                " macOS." + advice(" On a machine that you can afford to lose, pass {unconfined}.")
            )
        return "unconfined"


def _after_fork() -> None:
    for pool in _pools:
        pool.forget_workers()


_pools: WeakSet[SandboxPool] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
