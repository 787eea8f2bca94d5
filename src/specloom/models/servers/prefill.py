"""A reply that is begun for a server's model, as a last assistant message that it continues."""

import re
from dataclasses import replace

from specloom.core.errors import ModelRefusedError
from specloom.core.exchange import Message, Request

CODE_START = "```python"


def messages_of(request: Request) -> list[dict[str, str]]:
    # Templates trim a message, and Anthropic refuses one that ends in white space.
    begun = [Message("assistant", request.prefix.rstrip())] if request.prefix else []
    return [vars(message) for message in (*request.messages, *begun)]


def ending_with_code(request: Request) -> Request:
    """A server can't tell where a function ends, but it can stop where the block does."""
    return replace(request, stop=(*request.stop, "\n```")) if request.until_defined else request


def server_stops(request: Request) -> list[str]:
    """In a reply that the model begins itself, a stop string could fire inside the reasoning."""
    return list(request.stop) if request.prefix else []


def continuation(text: str, request: Request) -> str:
    if not (request.messages and request.prefix):
        return text
    begun = request.prefix.rstrip()
    # llama-server sends the beginning back.
    text = text.removeprefix(begun)
    if _starts_afresh(text, begun):
        raise ModelRefusedError(
            "The model began a new reply, so its server or chat template can't continue one."
            " Leave out --prefill."
        )
    return text.removeprefix(request.prefix.removeprefix(begun))


def _starts_afresh(text: str, begun: str) -> bool:
    """No block opens inside a block, and no word follows a docstring on its line."""
    return begun.startswith(CODE_START) and bool(
        text.lstrip().startswith((CODE_START, "<think>")) or (begun.endswith('"""') and re.match(r"\w", text))
    )
