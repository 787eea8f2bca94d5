"""Ollama through its native API, since its /v1 can't set the window and cuts a long prompt silently."""

from typing import Any

from specloom.core.advice import advice
from specloom.core.errors import ModelError, ModelRefusedError, WindowError
from specloom.core.exchange import ModelInfo, Reply, Request, cut_at_stop
from specloom.core.ports import Watch
from specloom.models.servers.chat_completions import fewest_tokens
from specloom.models.servers.prefill import continuation, ending_with_code, messages_of, server_stops
from specloom.models.servers.transport import OVERFLOW, OnChunk, RejectedError, Transport

DEFAULT_WINDOW = 8192
# Ollama's defaults would change what a temperature means, and punish the repetition that code needs.
NEUTRAL_SAMPLING = {"top_k": 0, "top_p": 1.0, "repeat_penalty": 1.0}


class OllamaModel:
    def __init__(self, name: str, transport: Transport, window: int | None, prefill: bool = False) -> None:
        self._window = window or DEFAULT_WINDOW
        self.info = ModelInfo(
            f"ollama/{name}",
            server=transport.address,
            window=self._window,
            continues_reply=prefill,
            continues_text=True,
        )
        self._name = name
        self._transport = transport

    def complete(self, request: Request) -> Reply:
        return self.stream(request, lambda piece: None)

    def stream(self, request: Request, watch: Watch) -> Reply:
        # An older Ollama ignores `truncate`, and cuts the prompt to the window.
        if fewest_tokens(request.text) > self._window:
            raise self._overflow()
        request = ending_with_code(request)
        options: dict[str, Any] = {
            **NEUTRAL_SAMPLING,
            **({} if request.top_p is None else {"top_p": request.top_p}),
            **({"stop": stops} if (stops := server_stops(request)) else {}),
            "num_ctx": self._window,
            "num_predict": min(request.max_tokens, self._window // 2),
            "temperature": request.temperature,
            "seed": request.seed,
        }
        chunks = self._post(request, options, lambda chunk: watch(_piece(chunk)))
        last = chunks[-1]
        if not last.get("done"):
            raise ModelError(f"Ollama at {self.info.server} ended its reply early. Look at its log.")
        if last.get("prompt_eval_count", 0) >= self._window:
            raise self._overflow()
        text = continuation("".join(map(_piece, chunks)), request)
        kept = cut_at_stop(text, request.stop)
        truncated = kept == text and last.get("done_reason") == "length"
        return Reply(
            kept, last.get("prompt_eval_count", 0), last.get("eval_count", 0), truncated, sent=options
        )

    def close(self) -> None:
        self._transport.close()

    def _post(self, request: Request, options: dict[str, Any], on_chunk: OnChunk) -> list[dict[str, Any]]:
        body = {"model": self._name, "options": options, "truncate": False, "shift": False}
        try:
            if request.messages:
                return self._transport.post("/api/chat", {**body, "messages": messages_of(request)}, on_chunk)
            return self._transport.post(
                "/api/generate", {**body, "prompt": request.prefix, "raw": True}, on_chunk
            )
        except RejectedError as rejected:
            if OVERFLOW.search(rejected.complaint):
                raise self._overflow() from rejected
            raise
        except ModelRefusedError as refused:
            if "not found" in str(refused):
                raise ModelRefusedError(
                    f"Ollama has no model {self._name}. Run: ollama pull {self._name}"
                ) from refused
            raise

    def _overflow(self) -> WindowError:
        return WindowError(
            f"The prompt doesn't fit {self.info.name}'s window of {self._window:,} tokens."
            + advice(" Raise {window}, or shorten the requirement.")
        )


def _piece(chunk: dict[str, Any]) -> str:
    return str(chunk.get("message", {}).get("content") or chunk.get("response") or "")
