"""From a request to token ids, and from those back to text."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from specloom.core.errors import ModelError
from specloom.core.exchange import Request


class Prompting:
    def __init__(self, folder: Path) -> None:
        described = json.loads((folder / "prompting.json").read_bytes())
        self.trained_window: int = described["trained_window"]
        self.end_ids = frozenset[int](described["end_ids"])
        self._special_tokens: dict[str, str] = described["special_tokens"]
        self._start = self._special_tokens["bos_token"] if described["adds_bos"] else ""
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # A template comes with a model, so it is not trusted. It was written for these settings.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        helpers = {"raise_exception": _refuse, "strftime_now": time.strftime}
        self._template = environment.from_string(described["chat_template"], helpers)

    def encode(self, request: Request) -> list[int]:
        text = self._start + (self._chat(request) + request.prefix).removeprefix(self._start)
        return self._tokenizer.encode(text).ids or [min(self.end_ids)]

    def decoder(self) -> Callable[[int], str]:
        """Gives nothing for a token that ends in the middle of a character, and the rest with the next."""
        stream = DecodeStream(skip_special_tokens=True)
        return lambda token: stream.step(self._tokenizer, token) or ""

    def _chat(self, request: Request) -> str:
        if not request.messages:
            return ""
        messages = [*map(vars, request.messages)]
        try:
            return self._template.render(self._special_tokens, messages=messages, add_generation_prompt=True)
        except TemplateError as error:
            raise ModelError(f"The model's chat template failed: {error}") from error


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
