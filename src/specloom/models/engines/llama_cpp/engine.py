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
from specloom.core.exchange import Request
from specloom.models.engines.chat_format import ChatFormat
from specloom.models.engines.child import ChildFailedError, Restarting
from specloom.models.engines.engine import EngineSettings, Loaded, Piece, too_long
from specloom.models.engines.llama_cpp.slots import Slots
from specloom.system.files import scratch_folder

# llama.cpp's own defaults (top-k 40, min-p 0.05) would change what a temperature means.
NEUTRAL_SAMPLING = {"top_k": 0, "min_p": 0.0, "samplers": ["temperature", "top_p"]}
SLOTS_OF_A_LONE_ATTEMPT = 4


class LlamaCppEngine:
    spare_batch = 0
    # Known once the server has started: the model, and the token that it puts before every prompt, if any.
    _loaded: Loaded
    _added_start: str

    def __init__(self, path: Path, settings: EngineSettings) -> None:
        self._path, self._window = path, settings.window
        # Attempts that run side by side have one slot each.
        self.batch = SLOTS_OF_A_LONE_ATTEMPT if settings.attempts == 1 else 1
        self._slot_count = settings.attempts * self.batch
        self._slots = Slots(self._slot_count)
        self._lock = threading.Lock()
        self._child = Restarting("specloom.models.engines.llama_cpp.process")
        self._client: httpx2.Client | None = None
        self._scratch = ExitStack()

    def load(self) -> Loaded:
        with self._server():
            return self._loaded

    def prepare(self, prompts: Sequence[str]) -> None:
        """Read each prompt once, and save its state for whichever slot needs it.

        llama.cpp's own `n` copies it too, but those replies can't be cut short or seeded one by one.
        """
        saved: dict[str, str] = {}
        with self._server() as client:
            for text in prompts:
                prompt = text.removeprefix(self._added_start)
                saved[prompt] = file = f"prompt{len(saved)}"
                with self._slot_for(client, prompt) as slot:
                    client.post("/completion", json={"prompt": prompt, "id_slot": slot, "n_predict": 1})
                    client.post(f"/slots/{slot}?action=save", json={"filename": file})
        self._slots.saved = saved

    def generate(self, chat: str, request: Request) -> Generator[Piece, None, None]:
        with self._server() as client:
            prompt = (chat + request.prefix).removeprefix(self._added_start)
            held_text = _last_token_of(prompt, client) if request.prefix else ""
            prompt = prompt.removesuffix(held_text)
            body = {
                **NEUTRAL_SAMPLING,
                "prompt": prompt,
                "top_p": request.top_p or 1.0,
                "temperature": request.temperature,
                "n_predict": request.max_tokens + bool(held_text),
                "seed": request.seed,
                "stream": True,
            }
            if held_text:
                body["grammar"] = _grammar_starting_with(held_text)
            # Leaving the stream early is what cancels the rest of the generation.
            with (
                self._slot_for(client, prompt) as slot,
                client.stream("POST", "/completion", json=body | {"id_slot": slot}) as response,
            ):
                yield from _after(held_text, self._pieces(response, held_text))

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

    def _describe_model(self, client: httpx2.Client) -> None:
        """Take the template from the server, which would put today's date in if it filled that in itself."""
        properties = client.get("/props").json()
        special_tokens = {name: properties[name] for name in ("bos_token", "eos_token")}
        chat = ChatFormat(properties["chat_template"], special_tokens)
        self._loaded = Loaded(properties["default_generation_settings"]["n_ctx"], chat)
        added = client.post("/tokenize", json={"content": "", "add_special": True}).json()["tokens"]
        self._added_start = properties["bos_token"] if added else ""

    def _pieces(self, response: httpx2.Response, held_text: str) -> Iterator[Piece]:
        for line in _lines(response):
            if not line.startswith(("data:", "{")):
                continue
            chunk = json.loads(line.removeprefix("data:"))
            error = chunk.get("error")
            if not error:
                yield _piece(chunk)
            elif error.get("type") == "exceed_context_size_error":
                raise too_long(error["n_prompt_tokens"] + bool(held_text), error["n_ctx"], self._window)
            else:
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
        client = httpx2.Client(
            base_url=address, headers=headers, timeout=None, trust_env=False, limits=limits
        )
        self._describe_model(client)
        return client


def _last_token_of(prompt: str, client: httpx2.Client) -> str:
    """Give the text of a prompt's last token, unless that is alone, special, or part of a character."""
    tokens = client.post("/tokenize", json={"content": prompt, "with_pieces": True}).json()["tokens"]
    if len(tokens) < 2 or not isinstance(tokens[-1]["piece"], str):
        return ""
    text: str = tokens[-1]["piece"]
    as_text = client.post("/tokenize", json={"content": text, "parse_special": False}).json()["tokens"]
    return text if as_text == [tokens[-1]["id"]] and prompt.endswith(text) else ""


def _grammar_starting_with(text: str) -> str:
    escaped = "".join(f"\\U{ord(character):08x}" for character in text)
    return f'root ::= "{escaped}" .*'


def _after(held_text: str, pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Leave out the prompt's last token, which the model has written again."""
    held, unwritten = bool(held_text), len(held_text)
    for piece in pieces:
        text, unwritten = piece.text[unwritten:], max(0, unwritten - len(piece.text))
        if text or piece.end or piece.completion_tokens > held:
            yield Piece(text, piece.prompt_tokens + held, piece.completion_tokens - held, piece.end)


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
