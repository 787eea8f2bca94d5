"""A converted GGUF file behind OpenVINO GenAI, in a child that is reached through its pipes alone."""

import itertools
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from queue import SimpleQueue
from typing import TYPE_CHECKING

from specloom.core.advice import advice
from specloom.core.errors import ModelError, ModelRefusedError
from specloom.core.exchange import Request
from specloom.models.engines.child import Child, ChildFailedError, Json, Restarting
from specloom.models.engines.engine import Piece, too_long
from specloom.models.engines.openvino.conversion import Conversion

if TYPE_CHECKING:
    from specloom.models.engines.openvino.prompting import Prompting


class OpenVinoEngine:
    batch = 8
    spare_batch = 3

    def __init__(self, conversion: Conversion, window: int, attempts: int) -> None:
        self._conversion, self._window = conversion, window
        self._sequences = max(attempts, self.batch)
        self._lock = threading.Lock()
        self._child = Restarting("specloom.models.engines.openvino.process")
        self._loaded: tuple[Prompting, Connection] | None = None

    def load(self) -> int:
        return min(self._window, self._connect()[0].trained_window)

    def prepare(self, requests: Sequence[Request]) -> None:
        """Nothing to do: the scheduler finds what requests share as they come."""

    def generate(self, request: Request) -> Generator[Piece, None, None]:
        window, (prompting, connection) = self.load(), self._connect()
        prompt, decode = prompting.encode(request), prompting.decoder()
        if len(prompt) >= window:
            raise too_long(len(prompt), window, self._window)
        most = min(request.max_tokens, window - len(prompt))
        sampling = {"temperature": request.temperature, "top_p": request.top_p or 1.0, "seed": request.seed}
        with closing(connection.tokens({"prompt": prompt, "max_tokens": most, **sampling})) as tokens:
            for count, token in enumerate(tokens, 1):
                if token in prompting.end_ids:
                    yield Piece("", len(prompt), count, "stop")
                else:
                    yield Piece(decode(token), len(prompt), count, "limit" if count == most else None)

    def close(self) -> None:
        self._child.close()

    def _connect(self) -> tuple["Prompting", "Connection"]:
        with self._lock:
            if not (self._loaded and self._child.is_running):
                self._loaded = None
                self._loaded = self._start()
            return self._loaded

    def _start(self) -> tuple["Prompting", "Connection"]:
        folder = self._conversion.folder
        child = self._child.start(
            {"folder": str(folder), "window": self._window, "sequences": self._sequences}
        )
        messages = child.messages()
        # Meanwhile the child loads the network.
        from specloom.models.engines.openvino.prompting import Prompting

        try:
            prompting = Prompting(folder)
            next(messages)
        except Exception as error:
            raise ModelRefusedError(
                f"OpenVINO can't load its copy of {self._conversion.source}: {error}. Delete {folder},"
                + advice(" lower {window} or {workers}, or use {engine}.", engine="llama.cpp")
            ) from error
        return prompting, Connection(child, messages)


class Connection:
    """Hands each of the child's tokens to the thread that waits for it."""

    def __init__(self, child: Child, messages: Iterator[Json]) -> None:
        self._child = child
        self._identifiers = itertools.count()
        self._queues: dict[int, SimpleQueue[int | None]] = {}
        self._failure = ""
        threading.Thread(target=self._deliver, args=(messages,), daemon=True).start()

    def tokens(self, generation: Json) -> Generator[int, None, None]:
        queue = self._queues[identifier := next(self._identifiers)] = SimpleQueue[int | None]()
        try:
            self._child.send({"id": identifier, **generation})
            while not self._failure and (token := queue.get()) is not None:
                yield token
        finally:
            del self._queues[identifier]
            self._child.send({"cancel": identifier})
        if self._failure:
            raise ModelError(f"The embedded engine stopped answering: {self._failure}.")

    def _deliver(self, messages: Iterator[Json]) -> None:
        try:
            for message in messages:
                for identifier, token in message["tokens"]:
                    if queue := self._queues.get(identifier):
                        queue.put(token)
        except ChildFailedError as error:
            self._failure = str(error)
            for queue in [*self._queues.values()]:
                queue.put(None)
