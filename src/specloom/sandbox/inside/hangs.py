"""In the user's pytest: failing a test that hangs where it stands, so that its place shows."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import pytest

# For further cases of a test that has hung.
SECONDS_ONCE_HUNG = 1.0


class Hung(BaseException):
    """Not an `Exception`, which the code might catch."""


class Interrupter:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._hung: set[str] = set()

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
        test = item.nodeid.partition("[")[0]

        def interrupt(*_: object) -> None:
            self._hung.add(test)
            raise Hung("it didn't finish in time")

        # Another timer is pytest-timeout's.
        if (
            threading.current_thread() is not threading.main_thread()
            or signal.getitimer(signal.ITIMER_REAL)[0]
        ):
            yield
            return
        handler = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, SECONDS_ONCE_HUNG if test in self._hung else self._seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
