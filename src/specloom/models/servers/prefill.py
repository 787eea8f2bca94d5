"""Prefill on a server: the start of the reply goes as a last assistant message, which the model continues."""

import re
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.errors import ModelRefusedError
from specloom.core.exchange import Message, Request

CODE_START = "```python"


def messages_of(request: Request) -> list[dict[str, str]]:
    # Templates trim a message, and Anthropic refuses one that ends in white space.
    prefill = [Message("assistant", request.prefix.rstrip())] if request.prefix else []
    return [vars(message) for message in (*request.messages, *prefill)]


def ending_with_code(request: Request) -> Request:
    """A server can't tell where a function ends, but it can stop where the block does."""
    return replace(request, stop=(*request.stop, "\n```")) if request.until_defined else request


def server_stops(request: Request) -> list[str]:
    """In a reply that the model begins itself, a stop string could fire inside the reasoning."""
    return list(request.stop) if request.prefix else []


def continuation(text: str, request: Request) -> str:
    if not (request.messages and request.prefix):
        return text
    prefill = request.prefix.rstrip()
    # llama-server sends the beginning back.
    text = text.removeprefix(prefill)
    if _starts_afresh(text, prefill):
        raise ModelRefusedError(
            advice(
                "The model began a new reply, so its server or chat template can't continue one."
                " Leave out {prefill}."
            )
        )
    return text.removeprefix(request.prefix.removeprefix(prefill))


def _starts_afresh(text: str, prefill: str) -> bool:
    """No block opens inside a block, and no word follows a docstring on its line."""
    return prefill.startswith(CODE_START) and bool(
        text.lstrip().startswith((CODE_START, "<think>"))
        or (prefill.endswith('"""') and re.match(r"\w", text))
    )
