"""From a prompt to token ids, and from those back to text."""

import json
from collections.abc import Callable
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from specloom.models.engines.chat_format import ChatFormat
from specloom.models.engines.last_token import TokenIndex


class Prompting:
    def __init__(self, folder: Path) -> None:
        described = json.loads((folder / "prompting.json").read_bytes())
        self.trained_window: int = described["trained_window"]
        self.end_ids = frozenset[int](described["end_ids"])
        self.chat = ChatFormat(described["chat_template"], described["special_tokens"])
        self._start = described["special_tokens"]["bos_token"] if described["adds_bos"] else ""
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._index = TokenIndex(self._tokenizer.get_vocab())

    def encode(self, prompt: str) -> list[int]:
        text = self._start + prompt.removeprefix(self._start)
        return self._tokenizer.encode(text).ids or [min(self.end_ids)]

    def choices_for_last(self, prefix: str, tokens: list[int]) -> tuple[str, list[int]]:
        """Give the text of the last token, if it is of the prefix, and the tokens that may replace it."""
        # This is empty for a special token, and no end of the prefix for one that is part of a character.
        text = self._tokenizer.decode(tokens[-1:])
        choices = self._index.starting_with(str(self._tokenizer.id_to_token(tokens[-1])))
        if text and prefix.endswith(text) and len(tokens) > 1 and len(choices) > 1:
            return text, choices
        return "", []

    def decoder(self) -> Callable[[int], str]:
        """Gives nothing for a token that ends in the middle of a character, and the rest with the next."""
        stream = DecodeStream(skip_special_tokens=True)
        return lambda token: stream.step(self._tokenizer, token) or ""
