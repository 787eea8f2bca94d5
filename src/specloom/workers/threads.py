"""Work side by side on threads that never hold up Ctrl-C, or on Ray."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Generic, TypeVar

from specloom.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


LOST = "Two Ray workers in turn were lost while they held it."


@dataclass(frozen=True)
class Crew(Generic[Item, Result]):
    """Work that threads here, or processes on other machines, can do. All of it can be pickled."""

    # Given the cores and the threads that it may use, sets up and returns the function for one item.
    start: Callable[[int, int, ExitStack], Callable[[Item], Result]]
    lost: Callable[[Item], Result]
    threads_a_core: int = 1
    # A model that runs in the worker takes a whole machine.
    one_a_node: bool = False


def on_ray(
    crew: Crew[Item, Result], items: Iterable[Item], workers: int | None, address: str
) -> Generator[Result, None, None]:
    from specloom.workers.cluster import on_cluster

    return on_cluster(crew, items, workers, address)


def ray_address(ray: str | bool | None) -> str:
    """Empty for threads."""
    if ray and not find_spec("ray"):
        raise InputError("--ray needs Ray. Install it with: pip install 'specloom[ray]'")
    return "local" if ray is True else ray or ""


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Results as they finish. Closing the generator starts nothing more, and abandons what is running.

    The standard pool would queue every item at once, and wait at exit for a request in flight.
    """
    pending = iter(items)
    taking = threading.Lock()
    stopped = threading.Event()
    finished: queue.SimpleQueue[tuple[Result] | BaseException | None] = queue.SimpleQueue()

    def next_item() -> tuple[Item] | None:
        with taking:
            return None if stopped.is_set() else next(((item,) for item in pending), None)

    def loop() -> None:
        try:
            while item := next_item():
                finished.put((work(item[0]),))
            finished.put(None)
        except BaseException as error:
            stopped.set()
            finished.put(error)

    for _ in range(workers):
        threading.Thread(target=loop, daemon=True).start()
    try:
        while workers:
            message = finished.get()
            if isinstance(message, BaseException):
                raise message
            if message is None:
                workers -= 1
            else:
                yield message[0]
    finally:
        stopped.set()
