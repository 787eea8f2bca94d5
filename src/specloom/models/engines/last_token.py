"""Lets a model choose the last token of a prefill again, among those that begin with the same text.

A prefill may end inside what the model knows as one token. For many, a docstring's closing quotes and the
line break after them are one. Given the quotes alone, such a model has never seen a line break come next,
and writes stray spaces or nothing at all. The remedy is known as token healing.
"""

from bisect import bisect_left
from collections.abc import Mapping


class TokenIndex:
    """A vocabulary, in the order in which tokens that begin alike stand together."""

    def __init__(self, vocabulary: Mapping[str, int]) -> None:
        self._ids = vocabulary
        self._tokens = sorted(vocabulary)

    def starting_with(self, token: str) -> list[int]:
        """Give the ids of this token and of all that are longer forms of it."""
        first, after = bisect_left(self._tokens, token), bisect_left(self._tokens, token + chr(0x10FFFF))
        return [self._ids[longer] for longer in self._tokens[first:after]]
