"""What any server's API is asked and what it answers, whatever that looks like on the wire."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from specloom.core.exchange import Request
from specloom.core.ports import Watch

# `max_tokens`, and those of `temperature`, `top_p`, `seed`, `stop` and `reasoning_effort` that are wanted.
Parameters = dict[str, Any]
Body = Mapping[str, Any]


@dataclass(frozen=True)
class Answer:
    text: str
    # The body of the request, without the model and the prompt.
    sent: dict[str, Any]
    is_cut: bool = False
    # Why the text is not the model's answer.
    failure: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    # The server's own sum, or 0. It may hold reasoning that the completion tokens leave out.
    total_tokens: int = 0
    # Of the completion tokens, where the server counts them apart. Otherwise its length is a guide.
    reasoning_tokens: int = 0
    reasoning_characters: int = 0
    # Of the prompt tokens. They have prices of their own.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # What the server says of the model, of who ran it for a router, and of the dollars.
    model: str = ""
    host: str = ""
    cost: float | None = None
    # The parameters that were wanted and not sent.
    left_out: frozenset[str] = frozenset()
    warnings: list[str] = field(default_factory=list)


class Api(Protocol):
    def send(self, request: Request, parameters: Parameters, extra_body: Body, watch: Watch) -> Answer:
        """One try, streamed. Raises `ServerFault`."""

    def close(self) -> None: ...


def merged(body: Body, patch: Body) -> dict[str, Any]:
    """As a JSON merge patch: objects are merged, and null takes a member out."""
    result = dict(body)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict) and isinstance(result.get(name), dict):
            result[name] = merged(result[name], value)
        else:
            result[name] = value
    return result
