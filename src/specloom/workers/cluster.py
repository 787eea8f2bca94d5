"""The same work on a Ray cluster. The one file that imports Ray.

Items go out and results come back; a worker reads and writes none of the run's files.
"""

import itertools
import logging
import os
import re
import socket
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic
from unittest.mock import patch

import ray

from specloom.core.advice import advice
from specloom.core.errors import InputError, SpecloomError
from specloom.workers.work_spec import Item, Result, WorkSpec

# One Python process keeps about this many sandbox workers busy.
CORES_AN_ACTOR = 4
PATIENCE_SECONDS = 120


class Actor(Generic[Item, Result]):
    """In an actor: a warm sandbox and model client, shared by its threads."""

    def __init__(self, spec: WorkSpec[Item, Result], cores: int, threads: int) -> None:
        self._stack = ExitStack()
        self._start = partial(spec.start, cores, threads, self._stack)
        self._work: Callable[[Item], Result] | None = None

    def start(self) -> None:
        self._work = self._start()

    def work(self, item: Item) -> Result:
        assert self._work
        return self._work(item)


@dataclass(eq=False)
class ActorHandle:
    handle: Any
    cores: int
    threads: int


@contextmanager
def kept_local() -> Iterator[None]:
    """While a cluster starts that must stay on loopback and tell nobody of itself.

    With both the dashboard and usage reporting off, Ray still starts the dashboard's process, which
    asks the clouds' metadata addresses where it is running. So that process is not started.
    """
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server", lambda *arguments, **keywords: None),
    ):
        yield


def _job_config() -> Any:
    """Ray puts the current folder first on each worker's path, unless the job is a client's.

    The folder may be a cloned repository, so workers get it only if this process has it too.
    """
    is_on_path = os.path.realpath(os.curdir) in map(os.path.realpath, sys.path)
    return None if is_on_path else ray.job_config.JobConfig(_client_job=True)


@contextmanager
def _connected(address: str) -> Iterator[None]:
    if ray.is_initialized():
        yield
        return
    try:
        # Ray itself would go on trying a dead address for many minutes.
        if place := re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d{1,5})", address):
            socket.create_connection((place[1], int(place[2])), timeout=10).close()
        with (
            kept_local() if address == "local" else nullcontext(),
            # Under `uv run`, Ray would upload the current folder, and need uv on every node.
            patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False, create=True),
        ):
            ray.init(
                address,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
                job_config=_job_config(),
            )
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"Can't reach Ray at {address} ({error})." + advice(" Check it, or give {ray} no address.")
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def on_cluster(
    spec: WorkSpec[Item, Result], items: Iterable[Item], workers: int | None, address: str
) -> Generator[Result, None, None]:
    with _connected(address):
        scheduler = Scheduler(spec, iter(items))
        try:
            scheduler.start_actors(workers)
            yield from scheduler.results()
        finally:
            scheduler.stop_actors()


class Scheduler(Generic[Item, Result]):
    def __init__(self, spec: WorkSpec[Item, Result], items: Iterator[Item]) -> None:
        self._spec = spec
        self._items = items
        self._again: deque[Item] = deque()
        # Only actors that have started, each with the number of its items in flight.
        self._load: Counter[ActorHandle] = Counter()
        self._starting: dict[Any, ActorHandle] = {}
        self._running: dict[Any, tuple[ActorHandle, Item, bool]] = {}
        self._replacements = 0

    def start_actors(self, workers: int | None) -> None:
        nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        most = max(nodes) if self._spec.one_a_node else CORES_AN_ACTOR
        sizes = [min(most, cores - start) for cores in nodes for start in range(0, cores, max(1, most))] or [
            1
        ]
        workers = workers or sum(sizes) * self._spec.threads_a_core
        sizes = sizes[:workers]
        for at, cores in enumerate(sizes):
            self._start(cores, workers // len(sizes) + (at < workers % len(sizes)))
        self._replacements = 2 * len(sizes)

    def results(self) -> Iterator[Result]:
        last_sign = time.monotonic()
        while self._dispatch():
            ready, _ = ray.wait([*self._running, *self._starting], timeout=0.5)
            if self._load:
                last_sign = time.monotonic()
            elif not self._starting or time.monotonic() - last_sign > PATIENCE_SECONDS:
                raise SpecloomError(
                    "No Ray worker is left, or none starts. Each node needs a free CPU, and this specloom."
                )
            for reference in ready:
                yield from self._collect(reference)

    def stop_actors(self) -> None:
        for actor in [*self._load, *self._starting.values()]:
            ray.kill(actor.handle)

    def _start(self, cores: int, threads: int) -> None:
        handle = (
            ray.remote(Actor)
            .options(num_cpus=cores, max_concurrency=threads)
            .remote(self._spec, cores, threads)
        )
        self._starting[handle.start.remote()] = ActorHandle(handle, cores, threads)

    def _dispatch(self) -> bool:
        """Whether any work is left."""
        for actor in self._load:
            while self._load[actor] < actor.threads:
                is_repeat = bool(self._again)
                if not (
                    taken := [self._again.popleft()] if is_repeat else [*itertools.islice(self._items, 1)]
                ):
                    return bool(self._running)
                self._running[actor.handle.work.remote(taken[0])] = (actor, taken[0], is_repeat)
                self._load[actor] += 1
        return True

    def _collect(self, reference: Any) -> Iterator[Result]:
        starter = self._starting.pop(reference, None)
        try:
            result = ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, SpecloomError):
                raise error.cause from None
            raise SpecloomError(
                f"A Ray worker failed: {error.cause!r}. Does each node have this specloom?"
            ) from error
        except ray.exceptions.RayError:
            yield from self._lost(reference, starter)
            return
        if starter:
            self._load[starter] = 0
            return
        if (actor := self._running.pop(reference)[0]) in self._load:
            self._load[actor] -= 1
        yield result

    def _lost(self, reference: Any, starter: ActorHandle | None) -> Iterator[Result]:
        actor = starter or self._running[reference][0]
        if (starter or self._load.pop(actor, None) is not None) and self._replacements:
            self._replacements -= 1
            ray.kill(actor.handle)
            self._start(actor.cores, actor.threads)
        if not starter:
            _, item, was_repeat = self._running.pop(reference)
            if was_repeat:
                yield self._spec.lost(item)
            else:
                self._again.append(item)
