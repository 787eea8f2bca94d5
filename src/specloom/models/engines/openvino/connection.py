"""A command's connection to the process that runs OpenVINO."""

import itertools
import os
import socket
import threading
from collections.abc import Generator
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from queue import SimpleQueue

from specloom.core.errors import ModelError
from specloom.models.engines.child import KILLED, ChildFailedError
from specloom.models.engines.openvino.loaded_model import Address
from specloom.models.engines.openvino.scheduler import Generation


class Connection:
    """Hands each of the process's tokens to the thread that waits for it."""

    def __init__(self, address: Address, keep_seconds: float) -> None:
        """Raises `ChildFailedError` if the process has ended."""
        try:
            self._pipe = Client(address.socket, authkey=address.key.encode())
            self._pipe.send(("join", keep_seconds))
            self._pipe.recv()
        except (AuthenticationError, EOFError, OSError) as error:
            raise ChildFailedError(KILLED) from error
        self.failure = ""
        self._identifiers = itertools.count()
        self._queues: dict[int, SimpleQueue[int | None]] = {}
        self._sending = threading.Lock()
        threading.Thread(target=self._deliver, daemon=True).start()

    def tokens(self, generation: Generation) -> Generator[int, None, None]:
        """Give a reply's tokens as they are written. Closing this cancels the rest."""
        identifier = next(self._identifiers)
        queue = self._queues[identifier] = SimpleQueue[int | None]()
        try:
            self._send("generate", (identifier, generation))
            for _ in range(generation.max_tokens):
                token = None if self.failure else queue.get()
                if token is None:
                    raise ModelError(f"The embedded engine stopped answering: {self.failure}.")
                yield token
                if token in generation.end_ids:
                    return
        finally:
            del self._queues[identifier]
            self._send("cancel", identifier)

    def close(self) -> None:
        """Hang up. Closing alone wouldn't, while a thread waits to read."""
        with suppress(OSError), socket.socket(fileno=os.dup(self._pipe.fileno())) as own_end:
            own_end.shutdown(socket.SHUT_RDWR)

    def _send(self, kind: str, content: object) -> None:
        """A process that has ended shows that to whoever waits for its tokens."""
        with self._sending, suppress(OSError):
            self._pipe.send((kind, content))

    def _deliver(self) -> None:
        failure = KILLED
        with suppress(EOFError, OSError):
            kind, content = self._pipe.recv()
            while kind == "tokens":
                self._hand_over(*content)
                kind, content = self._pipe.recv()
            failure = content
        self.failure = failure
        for queue in list(self._queues.values()):
            queue.put(None)

    def _hand_over(self, identifier: int, tokens: list[int]) -> None:
        queue = self._queues.get(identifier)
        if queue is not None:
            for token in tokens:
                queue.put(token)
