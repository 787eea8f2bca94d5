"""Tracing the lines that a call runs."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

# A longer call runs on untraced.
MOST_EVENTS = 50_000


class LineTracer:
    """Notes the lines that run in some files, and each step from one line to the next."""

    def __init__(self, files: list[str]) -> None:
        self._numbers = {file: number for number, file in enumerate(files)}
        # A file's number, the line before and the line. A lambda that is entered has its line as a negative.
        self.steps: set[tuple[int, int, int]] = set()
        self._events = 0

    def __enter__(self) -> None:
        self._events = 0
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def __exit__(self, *error: object) -> None:
        sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        number = self._numbers.get(frame.f_code.co_filename)
        if number is None:
            return None
        previous = 0
        if frame.f_code.co_name == "<lambda>":
            self.steps.add((number, 0, -frame.f_code.co_firstlineno))

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal previous
            self.steps.add((number, previous, frame.f_lineno or 0))
            previous = frame.f_lineno or 0
            self._events += 1
            if self._events > MOST_EVENTS:
                sys.settrace(None)
            return on_line

        return on_line
