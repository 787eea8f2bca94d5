"""Any Chat Completions server. What it accepts is learnt from its 400s, never from a model's name."""

import re
import threading
from dataclasses import replace
from typing import Any

from specloom.core.advice import advice
from specloom.core.errors import ModelError, WindowError
from specloom.core.exchange import ModelInfo, Reply, Request, cut_at_stop
from specloom.core.ports import Watch
from specloom.models.servers.prefill import continuation, ending_with_code, messages_of, server_stops
from specloom.models.servers.transport import OVERFLOW, RejectedError, Transport

CAP_NAMES = ("max_tokens", "max_completion_tokens")
# top_p first: a server that refuses it together with the temperature names both.
OPTIONAL = ("top_p", "temperature", "stop", "seed", "top_k", "min_p", "stream_options", "stream")
STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
# vLLM continues a last assistant message only when told to.
CONTINUING = {"continue_final_message": True, "add_generation_prompt": False}
SMALLEST_CAP = 512
TOO_MANY_REQUESTED = re.compile(
    r"too large|at most|less than|valid range|<=|maximum|in the completion|output tokens|>"
)
WINDOW_REMEDY = "Give the server a larger window, or shorten the requirement."
CHARACTERS_PER_TOKEN = 4


def fewest_tokens(text: str) -> int:
    """Well below what any tokenizer makes of `text`."""
    return len(re.findall(r"\w+|[^\w\s]+", text)) * 6 // 10


class RemoteModel:
    def __init__(self, provider: str, name: str, transport: Transport, prefill: bool = False) -> None:
        self.info = ModelInfo(
            f"{provider}/{name}",
            server=transport.address,
            continues_reply=prefill,
            continues_text=provider == "openai",
        )
        self._continuing = CONTINUING if provider == "openai" else {}
        self._name = name
        self._transport = transport
        self._lock = threading.Lock()
        self._refused: set[str] = set()
        self._cap_name = CAP_NAMES[0]
        self._largest_cap: int | None = None
        self._extra: dict[str, Any] = {}
        if provider == "openrouter":
            # It would otherwise cut the middle out of a long prompt.
            self._extra = {"transforms": [], "plugins": [{"id": "context-compression", "enabled": False}]}

    def complete(self, request: Request) -> Reply:
        return self.stream(request, None)

    def stream(self, request: Request, watch: Watch | None) -> Reply:
        on_chunk = (lambda chunk: watch(_piece(chunk))) if watch else None
        request = ending_with_code(request)
        while True:
            sent = self._parameters(request, STREAMING if watch and "stream" not in self._refused else {})
            content = {"messages": messages_of(request)} if request.messages else {"prompt": request.prefix}
            try:
                path = "/chat/completions" if request.messages else "/completions"
                answer = _joined(
                    self._transport.post(path, {"model": self._name, **content, **sent}, on_chunk)
                )
            except RejectedError as rejected:
                overflows = OVERFLOW.search(rejected.complaint)
                if cap := _lower_cap(rejected.complaint, sent):
                    request = replace(request, max_tokens=cap)
                    # How much room one prompt leaves says nothing about the next.
                    self._largest_cap = self._largest_cap if overflows else cap
                elif overflows:
                    raise WindowError(f"{rejected} {WINDOW_REMEDY}") from rejected
                elif not self._adapt(rejected.complaint, sent):
                    raise
                continue
            if not self._learn(answer, sent):
                return self._reply(answer, request, sent)

    def close(self) -> None:
        self._transport.close()

    def _parameters(self, request: Request, streaming: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            wanted = {
                **self._extra,
                **streaming,
                **(self._continuing if request.messages and request.prefix else {}),
                self._cap_name: min(request.max_tokens, self._largest_cap or request.max_tokens),
                "temperature": request.temperature,
                "top_p": self._extra.get("top_p") if request.top_p is None else request.top_p,
                "seed": request.seed,
                "stop": server_stops(request)[:4] or None,
            }
            return {
                name: value
                for name, value in wanted.items()
                if value is not None and name not in self._refused
            }

    def _adapt(self, complaint: str, sent: dict[str, Any]) -> bool:
        """Each change is made once, so this can't go on for ever."""
        named = set(re.findall(r"\w+", complaint))
        cap_name = _cap_name_in(sent)
        with self._lock:
            if cap_name in named and {*CAP_NAMES} - {cap_name} - self._refused:
                self._refused.add(cap_name)
                self._cap_name = _other_cap_name(cap_name)
            elif parameter := next((name for name in OPTIONAL if name in named and name in sent), None):
                self._refused.add(parameter)
            else:
                return False
        return True

    def _learn(self, answer: dict[str, Any], sent: dict[str, Any]) -> bool:
        """From the first good answer. Says whether that answer must be drawn again."""
        with self._lock:
            if "transforms" in self._extra and isinstance(answer.get("provider"), str):
                self._extra.setdefault("provider", {"order": [answer["provider"]], "allow_fallbacks": False})
            # Only llama-server reports timings, and its default sampling isn't neutral.
            if "timings" in answer and "top_k" not in sent and "top_k" not in self._refused:
                self._extra |= {"top_k": 0, "min_p": 0.0, "top_p": 1.0}
                return bool(sent.get("temperature"))
        return False

    def _reply(self, answer: dict[str, Any], request: Request, sent: dict[str, Any]) -> Reply:
        try:
            choice, usage = answer["choices"][0], answer.get("usage") or {}
            text = (
                _content(choice["message"].get("content")) if request.messages else str(choice["text"] or "")
            )
            counts = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ModelError(
                f"{self.info.server} didn't answer as Chat Completions." + advice(" Check {base_url}.")
            ) from error
        prompt, warnings = request.text, []
        if counts[0] and 500 < (expected := fewest_tokens(prompt)) > counts[0]:
            raise WindowError(
                f"The prompt has over {expected:,} tokens, but {self.info.server} read only"
                f" {counts[0]:,}. {WINDOW_REMEDY}" + advice(" For Ollama, use {model}.", model="ollama/NAME")
            )
        if not any(counts):
            counts = len(prompt) // CHARACTERS_PER_TOKEN, len(text) // CHARACTERS_PER_TOKEN
            warnings.append("The server reports no usage, so token counts are estimates.")
        elif counts[1] > sent[cap_name := _cap_name_in(sent)]:
            warnings.append(f"The server ignored the output cap sent as {cap_name}.")
            with self._lock:
                if _other_cap_name(cap_name) not in self._refused:
                    self._cap_name = _other_cap_name(cap_name)
        text = continuation(text, request)
        kept = cut_at_stop(text, request.stop)
        truncated = kept == text and choice.get("finish_reason") == "length"
        return Reply(kept, *counts, truncated, sent=sent, warnings=tuple(warnings))


def _piece(chunk: dict[str, Any]) -> str:
    match chunk:
        case {"choices": [{"delta": {"content": content}}, *_] | [{"text": content}, *_]}:
            return _content(content)
    return ""


def _joined(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    """A stream as the one answer that it would have been."""
    if len(chunks) == 1 and not any("delta" in choice for choice in chunks[0].get("choices") or ()):
        return chunks[0]
    text = "".join(map(_piece, chunks))
    reasons = [
        reason
        for chunk in chunks
        for choice in chunk.get("choices") or ()
        if (reason := choice.get("finish_reason"))
    ]
    if not reasons:
        raise ModelError("The server ended its reply early. Try again.")
    fields = {name: value for chunk in chunks for name, value in chunk.items() if value}
    return {**fields, "choices": [{"message": {"content": text}, "text": text, "finish_reason": reasons[-1]}]}


def _lower_cap(complaint: str, sent: dict[str, Any]) -> int | None:
    """Half of the cap that was sent, where the server found that too large."""
    cap = sent[_cap_name_in(sent)]
    about_cap = {*re.findall(r"\w+", complaint)} & {*CAP_NAMES, "max_new_tokens", "completion", "output"}
    too_large = about_cap and TOO_MANY_REQUESTED.search(complaint) and cap > SMALLEST_CAP
    return max(SMALLEST_CAP, cap // 2) if too_large else None


def _cap_name_in(sent: dict[str, Any]) -> str:
    return next(name for name in CAP_NAMES if name in sent)


def _other_cap_name(name: str) -> str:
    return CAP_NAMES[1 - CAP_NAMES.index(name)]


def _content(content: object) -> str:
    """Null, text, or a list of parts. Reasoning comes in other fields, and is never read."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return str(content or "")
