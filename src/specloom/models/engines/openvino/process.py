"""The process that runs OpenVINO. Commands connect to it, send and cancel generations, and get each token.

It may outlive the command that started it, so that the next one finds the model loaded.
"""

import os
import queue
import secrets
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any, cast

from specloom.models.engines.child import Parent, cause_of
from specloom.models.engines.openvino.loaded_model import Address, read_address, write_address
from specloom.models.engines.openvino.runner import Runner
from specloom.models.engines.openvino.scheduler import Generation, Scheduler

# Requests that were sent together arrive a moment apart.
GATHERING_SECONDS = 0.01
# How often an idle process asks itself whether it is still wanted.
IDLE_CHECK_SECONDS = 0.2
# How long it waits for the command that started it, which may have been killed.
FIRST_COMMAND_SECONDS = 60

# A command, a kind of message and what goes with it.
Inbox = queue.SimpleQueue[tuple["Command", str, Any]]


class Command:
    """A connected command. Threads do its reading and writing, so one that is paused holds up no other."""

    def __init__(self, connection: Connection, inbox: Inbox) -> None:
        self.generations: set[int] = set()
        self._connection = connection
        self._outbox: queue.SimpleQueue[tuple[str, Any] | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, args=(inbox,), daemon=True).start()

    def send(self, kind: str, content: object = None) -> None:
        self._outbox.put((kind, content))

    def close(self) -> None:
        self._outbox.put(None)
        self._writer.join(timeout=1)

    def _read(self, inbox: Inbox) -> None:
        with suppress(EOFError, OSError):
            while True:
                kind, content = self._connection.recv()
                inbox.put((self, kind, content))
        inbox.put((self, "leave", None))

    def _write(self) -> None:
        with suppress(OSError):
            for message in iter(self._outbox.get, None):
                self._connection.send(message)


class Server:
    """Writes replies until no command is connected, and the last one's time for keeping the model is up."""

    def __init__(
        self,
        scheduler: Scheduler,
        record: Path,
        address: Address,
    ) -> None:
        self.inbox: Inbox = queue.SimpleQueue()
        self.commands: set[Command] = set()
        self._scheduler, self._record, self._address = scheduler, record, address
        # The last command to connect says for how long the model is kept.
        self._keep_seconds: float | None = None
        self._last_left = time.monotonic()

    def serve(self) -> None:
        while self._is_wanted():
            with suppress(queue.Empty):
                self._take_messages()
            if not self._scheduler.is_idle:
                for name, tokens in self._scheduler.step().items():
                    command, identifier = cast(tuple[Command, int], name)
                    command.send("tokens", (identifier, tokens))

    def _is_wanted(self) -> bool:
        if self.commands:
            return True
        if self._keep_seconds is None:
            return time.monotonic() - self._last_left < FIRST_COMMAND_SECONDS
        # The record names another process once another model has been loaded.
        is_recorded = read_address(self._record) == self._address
        return is_recorded and time.monotonic() - self._last_left < self._keep_seconds

    def _take_messages(self) -> None:
        if self._scheduler.is_idle:
            self._handle(*self.inbox.get(timeout=IDLE_CHECK_SECONDS))
            time.sleep(GATHERING_SECONDS)
        while not self.inbox.empty():
            self._handle(*self.inbox.get())

    def _handle(self, command: Command, kind: str, content: Any) -> None:
        if kind == "join":
            self.commands.add(command)
            self._keep_seconds = content
            command.send("welcome")
        elif kind == "generate":
            identifier, generation = cast(tuple[int, Generation], content)
            command.generations.add(identifier)
            self._scheduler.add((command, identifier), generation)
        elif kind == "cancel":
            command.generations.discard(content)
            self._scheduler.cancel((command, content))
        else:
            for identifier in command.generations:
                self._scheduler.cancel((command, identifier))
            command.close()
            self.commands.discard(command)
            self._last_left = time.monotonic()


def main() -> None:
    parent = Parent()
    settings = parent.settings
    # It must not keep the folder of the command that started it in use.
    os.chdir("/")
    scheduler = Scheduler(Runner(Path(settings["folder"]), settings["capacity"]))
    scheduler.warm_up()

    # On Linux a socket needs no file, which would be left behind if the process were killed.
    place = f"\0specloom-{secrets.token_hex(16)}" if sys.platform == "linux" else None
    key = secrets.token_hex(32)
    listener = Listener(place, backlog=16, authkey=key.encode())
    address = Address(settings["identity"], os.fsdecode(listener.address), key)
    server = Server(scheduler, Path(settings["record"]), address)
    threading.Thread(target=_admit, args=(listener, server.inbox), daemon=True).start()
    if settings["keep_seconds"]:
        write_address(Path(settings["record"]), address)
        parent.outlive()
    parent.send(vars(address))
    try:
        server.serve()
    except Exception as error:
        for command in server.commands:
            command.send("failure", cause_of(error))
            command.close()
    os._exit(0)


def _admit(listener: Listener, inbox: Inbox) -> None:
    """Accept each command that knows the key."""
    while True:
        with suppress(AuthenticationError, EOFError, OSError):
            Command(listener.accept(), inbox)


if __name__ == "__main__":
    main()
