"""Work side by side, on threads that never hold up Ctrl-C."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from specloom.workers.work_spec import Item, Result


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Nothing waits for it after Ctrl-C. Work in a sandbox ends when that is closed."""
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work)
    thread.shutdown(wait=False)
    return future


def in_parallel(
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
