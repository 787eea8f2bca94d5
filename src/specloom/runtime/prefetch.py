"""Requests under way on threads of their own, which can be waited for, or called off."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from specloom.core.exchange import Reply, Request
from specloom.core.ports import CachingModel, Streamer, Watch


class CalledOffError(Exception):
    pass


class Flight:
    def __init__(self, model: Streamer, request: Request, watch: Watch | None = None) -> None:
        # Spent waiting for it before it set off.
        self.delay = 0.0
        self.tokens = 0
        self._watch = watch
        self._called_off = False
        self._reply: Future[Reply] = Future()
        self._thread = threading.Thread(target=self._fly, args=(model, request), daemon=True)
        self._thread.start()

    @property
    def is_over(self) -> bool:
        return self._reply.done()

    def when_over(self, then: Callable[[], None]) -> None:
        self._reply.add_done_callback(lambda _: then())

    def land(self, seconds: float) -> Reply | None:
        """None after `seconds`. A reply takes as long as it was waited for, so overlaps count once."""
        started = time.monotonic() - self.delay
        self._thread.join(None if seconds == math.inf else max(0, seconds - self.delay))
        if not self._reply.done():
            self.call_off()
            return None
        reply = self._reply.result()
        return reply if reply.cached else replace(reply, seconds=round(time.monotonic() - started, 3))

    def call_off(self) -> None:
        self._called_off = True

    def _fly(self, model: Streamer, request: Request) -> None:
        try:
            self._reply.set_result(model.stream(request, self._on_piece))
        except BaseException as error:
            self._reply.set_exception(error)

    def _on_piece(self, piece: str) -> None:
        if self._called_off:
            raise CalledOffError
        self.tokens += 1
        if self._watch:
            self._watch(piece)


class Batch:
    """Requests drawn ahead of their turn. As one ends the next sets off, so no long reply runs alone."""

    def __init__(self, model: CachingModel) -> None:
        self._model = model
        self._flights: dict[Request, Flight] = {}
        self._waiting: list[Request] = []
        # The one that is being waited for, which still takes up a place.
        self._due: list[Flight] = []
        self._room = math.inf
        self._lock = threading.RLock()

    @property
    def has_begun(self) -> bool:
        return bool(self._flights)

    def expect(self, requests: Sequence[Request], room: float) -> None:
        """These come next, in order, until `room` tokens are written."""
        started = time.monotonic()
        if len(requests) > 1 and not self._flights:
            self._model.prepare(requests)
        with self._lock:
            self._due = []
            self._waiting, self._room = [each for each in requests if each not in self._flights], room
            self._fill()
            if requests and requests[0] in self._flights:
                self._flights[requests[0]].delay = time.monotonic() - started

    def take(self, request: Request) -> Flight | None:
        with self._lock:
            if request in self._waiting:
                self._waiting.remove(request)
            if flight := self._flights.pop(request, None):
                self._due.append(flight)
            return flight

    def cancel(self) -> list[Flight]:
        with self._lock:
            flights, self._flights, self._waiting = [*self._flights.values()], {}, []
        for flight in flights:
            flight.call_off()
        return flights

    def _fill(self) -> None:
        with self._lock:
            while self._waiting and self._has_space():
                request = self._waiting.pop(0)
                self._flights[request] = Flight(self._model, request)
                self._flights[request].when_over(self._fill)

    def _has_space(self) -> bool:
        flights = [*self._due, *self._flights.values()]
        under_way, written = sum(not each.is_over for each in flights), sum(each.tokens for each in flights)
        return under_way < self._model.info.batch and written < self._room
