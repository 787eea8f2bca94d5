"""A converted GGUF file behind OpenVINO, in a process that this command starts or an earlier one has left."""

import threading
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from specloom.core.advice import advice
from specloom.core.errors import ModelError, ModelRefusedError
from specloom.core.exchange import Request
from specloom.models.engines.child import ChildFailedError, Restarting
from specloom.models.engines.engine import SHUT_DOWN, EngineSettings, Loaded, Piece, too_long
from specloom.models.engines.openvino.connection import Connection
from specloom.models.engines.openvino.conversion import Conversion
from specloom.models.engines.openvino.loaded_model import RECORD, Address, identity_of, read_address
from specloom.models.engines.openvino.scheduler import Generation

if TYPE_CHECKING:
    from specloom.models.engines.openvino.prompting import Prompting

# The attention cache has this part of the window for each reply that is written at once, and at least one
# whole window. Replies share it, and most take less.
WINDOW_SHARE = 1 / 8


class OpenVinoEngine:
    batch = 8
    spare_batch = 3

    def __init__(self, conversion: Conversion, settings: EngineSettings) -> None:
        self._conversion, self._window = conversion, settings.window
        self._keep_seconds = settings.keep_seconds
        tokens_a_reply = int(settings.window * WINDOW_SHARE) + settings.reasoning_room
        self._capacity = max(settings.window, max(settings.attempts, self.batch) * tokens_a_reply)
        self._lock = threading.Lock()
        self._child = Restarting("specloom.models.engines.openvino.process")
        self._loaded: tuple[Prompting, Connection] | None = None
        self._is_closed = False

    def load(self) -> Loaded:
        prompting, _ = self._connect()
        return Loaded(min(self._window, prompting.trained_window), prompting.chat)

    def prepare(self, prompts: Sequence[str]) -> None:
        """Nothing to do: the scheduler finds what requests share as they come."""

    def generate(self, chat: str, request: Request) -> Generator[Piece, None, None]:
        window, (prompting, connection) = self.load().window, self._connect()
        prompt, decode = prompting.encode(chat + request.prefix), prompting.decoder()
        if len(prompt) >= window:
            raise too_long(len(prompt), window, self._window)
        most = min(request.max_tokens, window - len(prompt))
        held_text, choices = prompting.choices_for_last(request.prefix, prompt)
        held = 1 if choices else 0
        generation = Generation(
            prompt[: len(prompt) - held],
            most + held,
            request.temperature,
            request.top_p or 1.0,
            request.seed,
            prompting.end_ids,
            first_choices=choices,
        )
        with closing(connection.tokens(generation)) as tokens:
            for count, token in enumerate(tokens, 1 - held):
                if token in prompting.end_ids:
                    yield Piece("", len(prompt), count, "stop")
                    continue
                text = decode(token)
                if text:
                    text, held_text = text.removeprefix(held_text), ""
                if text or count:
                    yield Piece(text, len(prompt), count, "limit" if count == most else None)

    def close(self) -> None:
        """Hang up. The process is killed unless it is to keep the model, and has finished loading it."""
        self._is_closed = True
        self._child.close()
        if self._loaded:
            self._loaded[1].close()

    def _connect(self) -> tuple["Prompting", Connection]:
        with self._lock:
            if not self._is_closed and (not self._loaded or self._loaded[1].failure):
                self._loaded = self._open()
            if self._is_closed or not self._loaded:
                self.close()
                raise ModelError(SHUT_DOWN)
            return self._loaded

    def _open(self) -> tuple["Prompting", Connection]:
        from specloom.models.engines.openvino.prompting import Prompting

        folder = self._conversion.folder.resolve()
        record = folder.parent / RECORD
        try:
            identity = identity_of(folder, self._capacity)
            address = read_address(record)
            if address and address.identity == identity:
                with suppress(ChildFailedError):
                    return Prompting(folder), Connection(address, self._keep_seconds)

            # Another model that was left loaded now gives up its memory.
            record.unlink(missing_ok=True)
            settings = {"folder": str(folder), "capacity": self._capacity, "keep_seconds": self._keep_seconds}
            child = self._child.start(settings | {"record": str(record), "identity": identity})
            # Meanwhile the process loads the network.
            prompting = Prompting(folder)
            connection = Connection(Address(**next(child.messages())), self._keep_seconds)
        except Exception as error:
            raise ModelRefusedError(
                f"OpenVINO can't load its copy of {self._conversion.source}: {error}. Delete {folder},"
                + advice(" lower {window} or {workers}, or use {engine}.", engine="llama.cpp")
            ) from error
        if self._keep_seconds:
            self._child.release()
        return prompting, connection
