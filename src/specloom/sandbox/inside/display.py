"""Values and messages, short enough for a prompt and the same in every run."""

from __future__ import annotations

import reprlib
from typing import Any

from .peer import Disconnected
from .tracer import without_addresses

MAX_TEXT = 400

_short = reprlib.Repr()
_short.maxlist = _short.maxtuple = _short.maxset = _short.maxdict = _short.maxdeque = 30
_short.maxstring = _short.maxother = _short.maxlong = 200


class Mismatch(AssertionError):
    def __init__(self, expected: str, got: str) -> None:
        self.expected, self.got = expected, got


def clip(text: str) -> str:
    text = text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 80]} ... {text[-75:]}"
    return without_addresses(text).encode(errors="backslashreplace").decode()


def show(value: Any) -> str:
    try:
        return clip(_short.repr(value))
    except (Exception, Disconnected):
        return "<an object>"
