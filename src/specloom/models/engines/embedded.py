"""The embedded engine: a GGUF file behind llama.cpp's server, on loopback, under a random key."""

import hashlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2

from specloom.core.advice import advice
from specloom.core.errors import InputError, ModelError, ModelRefusedError, WindowError
from specloom.core.exchange import ModelInfo, Reply, Request, shared_start
from specloom.core.ports import Watch
from specloom.models.engines.slots import Slots
from specloom.replies.early_stop import useful_part
from specloom.system.files import scratch_folder

DEFAULT_WINDOW = 4096
# One attempt draws this many samples at once. More add little speed, and more to cancel.
BATCH = 4
# llama.cpp's own defaults (top-k 40, min-p 0.05) would change what a temperature means.
NEUTRAL_SAMPLING = {"top_k": 0, "min_p": 0.0, "top_p": 1.0, "samplers": ["temperature", "top_p"]}


class EmbeddedModel:
    """Loads on the first request, or on `load_ahead`, so a replay from the cache never waits for it."""

    def __init__(
        self, path: Path, name: str, window: int | None, attempts: int = 1, reason: str = ""
    ) -> None:
        """Attempts that run side by side fill the batch between them."""
        window, slots = window or DEFAULT_WINDOW, attempts if attempts > 1 else BATCH
        self.info = ModelInfo(
            name,
            server=f"embedded:{_fingerprint(path)}",
            window=window,
            continues_reply=True,
            continues_text=True,
            local=True,
            batch=1 if attempts > 1 else BATCH,
            reason=reason,
        )
        self._settings = {"path": str(path), "window": window, "slots": slots, "threads": _threads()}
        self._slots = Slots(slots)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._client: httpx2.Client | None = None
        self._closed = False
        self._scratch = ExitStack()

    def complete(self, request: Request) -> Reply:
        return self.stream(request, lambda piece: None)

    def stream(self, request: Request, watch: Watch) -> Reply:
        sent: dict[str, Any] = {
            **NEUTRAL_SAMPLING,
            **({} if request.top_p is None else {"top_p": request.top_p}),
            "temperature": request.temperature,
            "n_predict": request.max_tokens,
            "seed": request.seed,
        }
        with self._engine() as client:
            prompt = self._render(client, request)
            with self._slot_for(client, prompt) as slot:
                body = {**sent, "prompt": prompt, "stop": request.stop, "id_slot": slot, "stream": True}
                with client.stream("POST", "/completion", json=body) as response:
                    return self._read(response, request, sent, watch)

    def prepare(self, requests: Sequence[Request]) -> None:
        """Each distinct prompt is read once, and its state saved for whichever slot needs it.

        llama.cpp's own `n` copies it too, but those replies can't be cut short or seeded one by one.
        """
        saved: dict[str, str] = {}
        with self._engine() as client:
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

    def load_ahead(self) -> None:
        """While other set-up runs. A failure will show again at the first request."""

        def load() -> None:
            with suppress(ModelError):
                self._connect()

        threading.Thread(target=load, daemon=True).start()

    def loaded_window(self) -> int:
        return int(self._connect().get("/props").json()["default_generation_settings"]["n_ctx"])

    def close(self) -> None:
        self._closed = True
        if self._process:
            self._process.kill()
            self._process.wait()
        self._scratch.close()

    @contextmanager
    def _engine(self) -> Iterator[httpx2.Client]:
        try:
            yield self._connect()
        except httpx2.HTTPError as error:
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
        self._raise_for(response.json())
        return f"{response.json()['prompt']}{request.prefix}"

    def _read(self, response: httpx2.Response, request: Request, sent: dict[str, Any], watch: Watch) -> Reply:
        text = ""
        for line in _lines(response):
            if not line.startswith(("data:", "{")):
                continue
            chunk = json.loads(line.removeprefix("data:"))
            self._raise_for(chunk)
            text += chunk["content"]
            kept = useful_part(text, request)
            watch(chunk["content"] if kept == text else "")
            if kept != text or chunk["stop"]:
                # Leaving the stream early is what cancels the rest of the generation.
                truncated = kept == text and chunk["stop_type"] == "limit"
                return Reply(kept, chunk["tokens_evaluated"], chunk["tokens_predicted"], truncated, sent=sent)
        raise ModelError("The embedded engine ended its reply early. Is memory short?")

    def _raise_for(self, body: dict[str, Any]) -> None:
        if not (error := body.get("error")):
            return
        if error.get("type") == "exceed_context_size_error":
            # The engine holds the window to the length that the model was trained on.
            remedy = (
                "Choose another model"
                if error["n_ctx"] < (self.info.window or 0)
                else advice("Raise {window}")
            )
            raise WindowError(
                f"The prompt has {error['n_prompt_tokens']:,} tokens"
                f" and the window holds {error['n_ctx']:,}. " + remedy + ", or shorten the requirement."
            )
        raise ModelError(f"The embedded engine failed: {error.get('message')}")

    def _connect(self) -> httpx2.Client:
        with self._lock:
            if self._closed:
                raise ModelError("The embedded engine was shut down.")
            if not (self._client and self._process and self._process.poll() is None):
                self._client = self._start()
            return self._client

    def _start(self) -> httpx2.Client:
        key = secrets.token_urlsafe()
        own = {"key": key, "states": f"{self._scratch.enter_context(scratch_folder())}/"}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "specloom.models.engines.engine_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
            assert process.stdin
            assert process.stdout
            print(json.dumps({**self._settings, **own}), file=process.stdin, flush=True)
            if not (address := process.stdout.readline().strip()):
                log.seek(0)
                cause = " ".join(log.read().splitlines()[:1]) or "it was killed, perhaps for lack of memory"
                raise ModelRefusedError(
                    f"llama.cpp can't load {self._settings['path']}: {cause}."
                    + advice(" Check that the file is whole, or lower {window} or {workers}.")
                )
        headers = {"Authorization": f"Bearer {key}"}
        # trust_env would send loopback requests, and the key, to a configured proxy.
        limits = httpx2.Limits(max_keepalive_connections=0)
        return httpx2.Client(base_url=address, headers=headers, timeout=None, trust_env=False, limits=limits)


def _lines(response: httpx2.Response) -> Iterator[str]:
    """`iter_lines` also splits at characters that JSON leaves unescaped, such as U+2028."""
    rest = ""
    for piece in response.iter_text():
        *lines, rest = (rest + piece).split("\n")
        yield from lines
    yield rest


def _threads() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Generation is bound by memory, and hyperthreads or efficiency cores only slow it down.
    return usable if usable <= 4 else min(16, max(4, usable // 2))


def _fingerprint(path: Path) -> str:
    """Tells files apart without reading gigabytes: the size and sixteen samples of the weights."""
    try:
        size = path.stat().st_size
        fingerprint = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{path} is not a GGUF file. Download it again, or name another model.")
            for part in range(16):
                file.seek(size * part // 16)
                fingerprint.update(file.read(1 << 16))
    except OSError as error:
        raise InputError(f"Can't read the model {path}: {error.strerror}. Check the path.") from error
    return fingerprint.hexdigest()[:16]
