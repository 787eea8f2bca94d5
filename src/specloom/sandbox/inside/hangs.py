"""In the user's pytest: failing a test that hangs where it stands, so that its place shows."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Callable

import pytest

from .node_ids import without_parameters

# For further cases of a test that has hung.
SECONDS_ONCE_HUNG = 1.0


class Hung(BaseException):
    """Not an `Exception`, which the code might catch."""


class Interrupter:
    """`limit_for` gives a test's seconds. If it `gives_up`, no test gets long once any has hung."""

    def __init__(self, limit_for: Callable[[Any], float], gives_up: bool) -> None:
        self._limit_for, self._gives_up = limit_for, gives_up
        self.hung: set[str] = set()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: Any) -> Iterator[None]:
        with self._timer(item):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Iterator[None]:
        with self._timer(item):
            yield

    @contextlib.contextmanager
    def _timer(self, item: Any) -> Iterator[None]:
        test = without_parameters(getattr(item, "specloom_node", item.nodeid))

        def interrupt(*_: object) -> None:
            self.hung.add(test)
            raise Hung("it didn't finish in time")

        # Another timer is pytest-timeout's.
        if (
            threading.current_thread() is not threading.main_thread()
            or signal.getitimer(signal.ITIMER_REAL)[0]
        ):
            yield
            return
        handler = signal.signal(signal.SIGALRM, interrupt)
        is_suspect = test in self.hung or (self._gives_up and self.hung)
        signal.setitimer(signal.ITIMER_REAL, SECONDS_ONCE_HUNG if is_suspect else self._limit_for(item))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
