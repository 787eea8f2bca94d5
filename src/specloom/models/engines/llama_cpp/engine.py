"""A GGUF file behind llama.cpp's server, on loopback, under a random key."""

import json
import secrets
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx2

from specloom.core.advice import advice
from specloom.core.errors import ModelError, ModelRefusedError
from specloom.core.exchange import Request, shared_start
from specloom.models.engines.child import ChildFailedError, Restarting
from specloom.models.engines.engine import Piece, too_long
from specloom.models.engines.llama_cpp.slots import Slots
from specloom.system.files import scratch_folder

# llama.cpp's own defaults (top-k 40, min-p 0.05) would change what a temperature means.
NEUTRAL_SAMPLING = {"top_k": 0, "min_p": 0.0, "samplers": ["temperature", "top_p"]}


class LlamaCppEngine:
    batch = 4
    spare_batch = 0

    def __init__(self, path: Path, window: int, attempts: int) -> None:
        self._path, self._window = path, window
        self._slot_count = attempts if attempts > 1 else self.batch
        self._slots = Slots(self._slot_count)
        self._lock = threading.Lock()
        self._child = Restarting("specloom.models.engines.llama_cpp.process")
        self._client: httpx2.Client | None = None
        self._scratch = ExitStack()

    def load(self) -> int:
        with self._server() as client:
            return int(client.get("/props").json()["default_generation_settings"]["n_ctx"])

    def prepare(self, requests: Sequence[Request]) -> None:
        """Each distinct prompt is read once, and its state saved for whichever slot needs it.

        llama.cpp's own `n` copies it too, but those replies can't be cut short or seeded one by one.
        """
        saved: dict[str, str] = {}
        with self._server() as client:
            for messages in dict.fromkeys(each.messages for each in requests):
                alike = [each for each in requests if each.messages == messages]
                prompt = self._render(client, alike[0]).removesuffix(alike[0].prefix)
                prompt += shared_start(*(each.prefix for each in alike))
                if prompt and len(alike) > 1:
                    saved[prompt] = file = f"prompt{len(saved)}"
                    with self._slot_for(client, prompt) as slot:
                        client.post("/completion", json={"prompt": prompt, "id_slot": slot, "n_predict": 1})
                        client.post(f"/slots/{slot}?action=save", json={"filename": file})
        self._slots.saved = saved

    def generate(self, request: Request) -> Generator[Piece, None, None]:
        body = {
            **NEUTRAL_SAMPLING,
            "top_p": request.top_p or 1.0,
            "temperature": request.temperature,
            "n_predict": request.max_tokens,
            "seed": request.seed,
            "stream": True,
        }
        with self._server() as client:
            prompt = self._render(client, request)
            # Leaving the stream early is what cancels the rest of the generation.
            with (
                self._slot_for(client, prompt) as slot,
                client.stream(
                    "POST", "/completion", json=body | {"prompt": prompt, "id_slot": slot}
                ) as response,
            ):
                for line in _lines(response):
                    if line.startswith(("data:", "{")):
                        yield _piece(self._checked(json.loads(line.removeprefix("data:"))))

    def close(self) -> None:
        self._child.close()
        self._scratch.close()

    @contextmanager
    def _server(self) -> Iterator[httpx2.Client]:
        with self._lock:
            if not (self._client and self._child.is_running):
                self._client = None
                self._client = self._start()
            client = self._client
        try:
            yield client
        except httpx2.HTTPError as error:
            if self._client is client:
                self._client = None
            raise ModelError(f"The embedded engine stopped answering ({error}). Is memory short?") from error

    @contextmanager
    def _slot_for(self, client: httpx2.Client, prompt: str) -> Iterator[int]:
        with self._slots.closest_to(prompt) as (slot, file):
            if file:
                # If this fails, the slot just reads the prompt itself.
                client.post(f"/slots/{slot}?action=restore", json={"filename": file})
            yield slot

    def _render(self, client: httpx2.Client, request: Request) -> str:
        if not request.messages:
            return request.prefix
        response = client.post("/apply-template", json={"messages": list(map(vars, request.messages))})
        return f"{self._checked(response.json())['prompt']}{request.prefix}"

    def _checked(self, body: dict[str, Any]) -> dict[str, Any]:
        if not (error := body.get("error")):
            return body
        if error.get("type") == "exceed_context_size_error":
            raise too_long(error["n_prompt_tokens"], error["n_ctx"], self._window)
        raise ModelError(f"The embedded engine failed: {error.get('message')}")

    def _start(self) -> httpx2.Client:
        key, states = secrets.token_urlsafe(), f"{self._scratch.enter_context(scratch_folder())}/"
        settings = {"path": str(self._path), "window": self._window, "slots": self._slot_count}
        try:
            address = next(self._child.start(settings | {"key": key, "states": states}).messages())["address"]
        except ChildFailedError as error:
            raise ModelRefusedError(
                f"llama.cpp can't load {self._path}: {error}."
                + advice(" Check that the file is whole, or lower {window} or {workers}.")
            ) from error
        headers = {"Authorization": f"Bearer {key}"}
        # trust_env would send loopback requests, and the key, to a configured proxy.
        limits = httpx2.Limits(max_keepalive_connections=0)
        return httpx2.Client(base_url=address, headers=headers, timeout=None, trust_env=False, limits=limits)


def _piece(chunk: dict[str, Any]) -> Piece:
    counts = chunk["tokens_evaluated"], chunk["tokens_predicted"]
    if not chunk["stop"]:
        return Piece(chunk["content"], *counts)
    return Piece(chunk["content"], *counts, end="limit" if chunk["stop_type"] == "limit" else "stop")


def _lines(response: httpx2.Response) -> Iterator[str]:
    """`iter_lines` also splits at characters that JSON leaves unescaped, such as U+2028."""
    rest = ""
    for piece in response.iter_text():
        *lines, rest = (rest + piece).split("\n")
        yield from lines
    yield rest
