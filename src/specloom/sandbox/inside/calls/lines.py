"""Tracing the lines that a call runs, and chosen branches inside a line."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

# The line and column where an expression starts, and those where it ends.
Span = tuple[int, int, int, int]
# A longer call runs on untraced.
MOST_EVENTS = MOST_INSTRUCTIONS = 50_000


def as_reported(trace: Any) -> Any:
    """Give a plan's line or span as a tracer reports it. Before Python 3.11, code knows only its lines."""
    if isinstance(trace, int):
        return trace
    return tuple(trace) if hasattr(CodeType, "co_positions") else trace[0]


class TracedFiles:
    """The files to trace. `places` are pairs of a file's number and a line or a span in it."""

    def __init__(self, paths: list[str], places: Iterable[tuple[int, Any]]) -> None:
        self.numbers = {path: number for number, path in enumerate(paths)}
        self._spans = [(number, place) for number, place in places if isinstance(place, tuple)]
        self.has_spans = bool(self._spans)
        self._by_code: dict[tuple[int, int], dict[int, list[Span]]] = {}

    def spans_by_offset(self, code: CodeType, number: int) -> dict[int, list[Span]]:
        """Find the instructions of some code that belong to a span."""
        key = (number, id(code))
        if key not in self._by_code:
            found = self._by_code.setdefault(key, {})
            own = [span for file, span in self._spans if file == number and span[0] >= code.co_firstlineno]
            for index, (line, end_line, column, end_column) in enumerate(code.co_positions() if own else ()):
                for span in own if column is not None else ():
                    if span[:2] <= (line, column) and (end_line, end_column) <= span[2:]:
                        found.setdefault(2 * index, []).append(span)
        return self._by_code[key]


class LineTracer:
    """Notes the lines that run in some files, and each step from one line to the next."""

    def __init__(self, files: TracedFiles) -> None:
        self._files = files
        # A file's number, the line before and the line. In place of that, a branch that is taken has its
        # span, and a lambda that is entered has its line as a negative.
        self.steps: set[tuple[int, int, Any]] = set()
        self._events = self._instructions = 0

    def __enter__(self) -> None:
        self._events = self._instructions = 0
        # Python 3.12 reports instructions only if some frame has asked for them before tracing begins.
        sys._getframe().f_trace_opcodes = self._files.has_spans
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def __exit__(self, *error: object) -> None:
        sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        number = self._files.numbers.get(frame.f_code.co_filename)
        if number is None:
            return None
        previous, spans = 0, self._files.spans_by_offset(frame.f_code, number)
        if frame.f_code.co_name == "<lambda>":
            self.steps.add((number, 0, -frame.f_code.co_firstlineno))

        def on_step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal previous
            if event == "opcode":
                for span in spans.get(frame.f_lasti, ()):
                    self.steps.add((number, 0, span))
                self._instructions += 1
                if self._instructions > MOST_INSTRUCTIONS:
                    frame.f_trace_opcodes = False
                return on_step
            self.steps.add((number, previous, frame.f_lineno or 0))
            previous = frame.f_lineno or 0
            self._events += 1
            if self._events > MOST_EVENTS:
                sys.settrace(None)
            return on_step

        if spans:
            frame.f_trace = on_step
            frame.f_trace_opcodes = True
        return on_step
