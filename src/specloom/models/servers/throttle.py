"""How many requests a server is sent at once: halved when it says too many, and slowly raised again."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Throttle:
    def __init__(self) -> None:
        self._limit = math.inf
        self._flying = 0
        self._cuts = 0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[Callable[[bool], None]]:
        """Gives a function to call with whether the server throttled this request."""
        with self._changed:
            self._changed.wait_for(lambda: self._flying + 1 <= self._limit)
            self._flying += 1
            cuts_before = self._cuts

        def report(throttled: bool) -> None:
            with self._changed:
                if not throttled:
                    self._limit += 1 / self._limit
                # Requests that were sent together are refused together, and count as one refusal.
                elif cuts_before == self._cuts:
                    self._limit, self._cuts = max(1, min(self._limit, self._flying) / 2), self._cuts + 1

        try:
            yield report
        finally:
            with self._changed:
                self._flying -= 1
                self._changed.notify(2)
