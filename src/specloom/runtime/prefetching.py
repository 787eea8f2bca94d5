"""Requests under way on threads of their own, which can be waited for, or cancelled."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from specloom.core.exchange import Reply, Request
from specloom.core.ports import CachingModel, Streamer, Watch


class CancelledError(Exception):
    pass


class PendingReply:
    def __init__(self, model: Streamer, request: Request, watch: Watch | None = None) -> None:
        # Spent waiting for it before it started.
        self.delay = 0.0
        self.tokens = 0
        self._watch = watch
        self._is_cancelled = False
        self._reply: Future[Reply] = Future()
        self._thread = threading.Thread(target=self._stream, args=(model, request), daemon=True)
        self._thread.start()

    @property
    def is_done(self) -> bool:
        return self._reply.done()

    def when_done(self, then: Callable[[], None]) -> None:
        self._reply.add_done_callback(lambda _: then())

    def wait(self, seconds: float) -> Reply | None:
        """None after `seconds`. A reply takes as long as it was waited for, so overlaps count once."""
        started = time.monotonic() - self.delay
        self._thread.join(None if seconds == math.inf else max(0, seconds - self.delay))
        if not self._reply.done():
            self.cancel()
            return None
        reply = self._reply.result()
        return reply if reply.cached else replace(reply, seconds=round(time.monotonic() - started, 3))

    def cancel(self) -> None:
        self._is_cancelled = True

    def _stream(self, model: Streamer, request: Request) -> None:
        try:
            self._reply.set_result(model.stream(request, self._on_piece))
        except BaseException as error:
            self._reply.set_exception(error)

    def _on_piece(self, piece: str) -> None:
        if self._is_cancelled:
            raise CancelledError
        self.tokens += 1
        if self._watch:
            self._watch(piece)


class Prefetcher:
    """Requests sent before their turn. As one ends the next starts, so no long reply runs alone."""

    def __init__(self, model: CachingModel) -> None:
        self._model = model
        self._pending: dict[Request, PendingReply] = {}
        self._waiting: list[Request] = []
        # The one that is being waited for, which still takes up a place.
        self._due: list[PendingReply] = []
        self._room = math.inf
        self._lock = threading.RLock()

    @property
    def has_started(self) -> bool:
        return bool(self._pending)

    def expect(self, requests: Sequence[Request], room: float) -> None:
        """These come next, in order, until `room` tokens are written."""
        started = time.monotonic()
        if len(requests) > 1 and not self._pending:
            self._model.prepare(requests)
        with self._lock:
            self._due = []
            self._waiting, self._room = (
                [request for request in requests if request not in self._pending],
                room,
            )
            self._fill()
            if requests and requests[0] in self._pending:
                self._pending[requests[0]].delay = time.monotonic() - started

    def take(self, request: Request) -> PendingReply | None:
        with self._lock:
            if request in self._waiting:
                self._waiting.remove(request)
            if pending := self._pending.pop(request, None):
                self._due.append(pending)
            return pending

    def cancel(self) -> list[PendingReply]:
        with self._lock:
            prefetched, self._pending, self._waiting = [*self._pending.values()], {}, []
        for pending in prefetched:
            pending.cancel()
        return prefetched

    def _fill(self) -> None:
        with self._lock:
            while self._waiting and self._has_space():
                request = self._waiting.pop(0)
                self._pending[request] = PendingReply(self._model, request)
                self._pending[request].when_done(self._fill)

    def _has_space(self) -> bool:
        """Whether to start another. Attempts side by side share the batch, so they use only what is free."""
        prefetched = [*self._due, *self._pending.values()]
        own = sum(not pending.is_done for pending in prefetched)
        written = sum(pending.tokens for pending in prefetched)
        return max(own, self._model.requests_under_way) < self._model.info.batch and written < self._room
