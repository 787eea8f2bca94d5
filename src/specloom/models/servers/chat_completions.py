"""Chat Completions, as any self-hosted server speaks it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from specloom.core.advice import advice
from specloom.core.errors import ModelError
from specloom.core.exchange import Request
from specloom.core.ports import Watch
from specloom.models.servers.api import Answer, Body, Parameters, merged
from specloom.models.servers.caps import finds_cap_too_large
from specloom.models.servers.endpoint import Endpoint
from specloom.models.servers.faults import Cause, ServerFault
from specloom.models.servers.prefill import messages_of
from specloom.models.servers.transport import Chunk, Transport

CAP_NAMES = ("max_tokens", "max_completion_tokens")
STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
# vLLM continues a last assistant message only when told to.
CONTINUING = {"continue_final_message": True, "add_generation_prompt": False}
# llama-server's defaults would change what a temperature means.
NEUTRAL_SAMPLING = {"top_k": 0, "min_p": 0.0, "top_p": 1.0}
OPTIONAL = ("top_k", "min_p", "stream_options", "stream")
MOST_STOPS = 4
FAILURES = ("content_filter", "insufficient_system_resource", "error", "abort")


class ChatCompletions:
    def __init__(self, name: str, endpoint: Endpoint, tells_to_continue: bool) -> None:
        self._name, self._address = name, endpoint.address
        self._transport = Transport(endpoint)
        self._continuing = CONTINUING if tells_to_continue else {}
        self._refused: frozenset[str] = frozenset()
        self._cap_name = CAP_NAMES[0]
        self._defaults: Body = {}

    def send(self, request: Request, parameters: Parameters, extra_body: Body, watch: Watch) -> Answer:
        content = {"messages": messages_of(request)} if request.messages else {"prompt": request.prefix}
        path = "/chat/completions" if request.messages else "/completions"
        while True:
            own = self._on_the_wire(request, parameters)
            stream, sent = _Stream(watch), merged(own, extra_body)
            try:
                self._transport.post(path, {"model": self._name, **content, **sent}, stream.add)
                answer = stream.answer(sent)
            except ServerFault as fault:
                if fault.cause is not Cause.REJECTED or not self._adapt(fault, own):
                    raise
                continue
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                raise ModelError(
                    f"{self._address} didn't answer as Chat Completions." + advice(" Check {base_url}.")
                ) from error
            # Only llama-server reports timings.
            if "timings" in stream.fields and "top_k" not in {*sent, *self._refused, *extra_body}:
                self._defaults = NEUTRAL_SAMPLING
                if sent.get("temperature"):
                    continue
            return self._with_cap_checked(answer, _cap_name_in(own))

    def close(self) -> None:
        self._transport.close()

    def _on_the_wire(self, request: Request, parameters: Parameters) -> dict[str, Any]:
        wanted = {
            **self._defaults,
            **STREAMING,
            **(self._continuing if request.messages and request.prefix else {}),
            **{self._cap_name if name == "max_tokens" else name: value for name, value in parameters.items()},
        }
        if "stop" in wanted:
            wanted["stop"] = wanted["stop"][:MOST_STOPS]
        if "stream" in self._refused:
            del wanted["stream_options"]
        return {name: value for name, value in wanted.items() if name not in self._refused}

    def _adapt(self, fault: ServerFault, own: Body) -> bool:
        """Each change is made once, so this can't go on for ever."""
        cap_name = _cap_name_in(own)
        is_unknown = fault.words & {cap_name} and not finds_cap_too_large(fault)
        if is_unknown and _other(cap_name) not in self._refused:
            self._cap_name, refused = _other(cap_name), cap_name
        elif not (refused := next((name for name in OPTIONAL if name in fault.words & {*own}), "")):
            return False
        self._refused |= {refused}
        return True

    def _with_cap_checked(self, answer: Answer, cap_name: str) -> Answer:
        if answer.completion_tokens <= answer.sent.get(cap_name, math.inf):
            return answer
        if _other(cap_name) not in self._refused:
            self._cap_name = _other(cap_name)
        return replace(answer, warnings=[f"The server ignored the output cap sent as {cap_name}."])


@dataclass
class _Stream:
    """A server that doesn't stream sends one chunk, with a message where the others have a delta."""

    watch: Watch
    # The latest value of each, beside the choices.
    fields: Chunk = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)
    refusal: str = ""
    reasoning_characters: int = 0
    finish_reason: str = ""
    is_streamed: bool = False

    def add(self, chunk: Chunk) -> None:
        self.fields |= {name: value for name, value in chunk.items() if value is not None}
        for choice in (chunk.get("choices") or ())[:1]:
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            self.is_streamed |= "delta" in choice
            message = choice.get("delta") or choice.get("message")
            if message is None and "text" in choice:
                message = {"content": choice["text"]}
            if message is not None:
                self.refusal += message.get("refusal") or ""
                self.reasoning_characters += len(
                    message.get("reasoning") or message.get("reasoning_content") or ""
                )
                self.pieces.append(_text_of(message.get("content")))
                self.watch(self.pieces[-1])

    def answer(self, sent: dict[str, Any]) -> Answer:
        """Join the chunks into an answer, once the stream has ended."""
        if not self.finish_reason and (self.is_streamed or len(self.pieces) > 1):
            raise ModelError("The server ended its reply early. Try again.")
        if "choices" not in self.fields:
            raise LookupError("choices")
        # Groq's place for it in a stream.
        usage = self.fields.get("usage") or self.fields.get("x_groq", {}).get("usage") or {}
        prompt_details = usage.get("prompt_tokens_details") or {}
        completion_details = usage.get("completion_tokens_details") or {}
        cost = usage.get("cost")
        return Answer(
            "".join(self.pieces),
            sent,
            is_cut=self.finish_reason == "length",
            failure=self._failure(),
            prompt_tokens=int(usage.get("prompt_tokens") or 0),
            completion_tokens=int(usage.get("completion_tokens") or 0),
            total_tokens=int(usage.get("total_tokens") or 0),
            reasoning_tokens=int(completion_details.get("reasoning_tokens") or 0),
            reasoning_characters=self.reasoning_characters,
            cache_read_tokens=int(prompt_details.get("cached_tokens") or 0),
            model=str(self.fields.get("model", "")),
            host=str(self.fields.get("provider", "")),
            cost=float(cost) if isinstance(cost, int | float) and 0 <= cost < math.inf else None,
        )

    def _failure(self) -> str:
        if self.refusal:
            return f"the model refused: {self.refusal}"
        if self.finish_reason in FAILURES:
            return f"it ended with {self.finish_reason}"
        return "" if self.pieces or self.is_streamed else "it held no message"


def _cap_name_in(body: Body) -> str:
    return next(name for name in CAP_NAMES if name in body)


def _other(cap_name: str) -> str:
    return CAP_NAMES[1 - CAP_NAMES.index(cap_name)]


def _text_of(content: object) -> str:
    """Null, text, or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return str(content or "")
