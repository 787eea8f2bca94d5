"""In the user's pytest: which lines of the project a test runs, and where an exception came from."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import traceback
from types import FrameType, TracebackType
from typing import Any, Callable

from .tracer import variables_of, without_addresses

MOST_FRAMES, MOST_VARIABLES, LONGEST_ERROR = 8, 8, 1500
# Python imports this in each process that a test starts. `{folder}` is where the lines are left.
FOR_CHILDREN = """
import atexit, os, sys
sys.path.append({home!r})
from _specloom.line_coverage import LineCoverage, is_within
coverage = LineCoverage(is_within({root!r}), {root!r}, {folder!r})
coverage.start()
atexit.register(coverage.leave)
"""


def is_within(root: str) -> Callable[[str], bool]:
    """An environment may lie inside the project."""
    start = os.path.join(root, "")
    return lambda filename: filename.startswith(start) and "site-packages" not in filename.split(os.sep)


def watch_children(home: str, root: str) -> str:
    folder = os.path.join(home, "children")
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, "sitecustomize.py"), "w", encoding="utf-8") as file:
        file.write(FOR_CHILDREN.format(home=home, root=root, folder=folder))
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, os.environ.get("PYTHONPATH", "")])
    return folder


class LineCoverage:
    def __init__(self, is_own: Callable[[str], bool], root: str, children: str) -> None:
        self._is_own, self._root, self._children = is_own, root, children
        self._lines: dict[str, set[int] | None] = {}
        # The last exception to leave the project's code. A CLI runner or a web client may swallow it.
        self._escaped: BaseException | None = None

    def start(self) -> None:
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *error: object) -> None:
        sys.settrace(None)
        threading.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        filename = frame.f_code.co_filename
        if filename not in self._lines:
            self._lines[filename] = (
                set() if self._is_own(os.path.abspath(filename)) and filename[:1] != "<" else None
            )
        if (lines := self._lines[filename]) is None:
            return None
        raised = None

        def on_step(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal raised
            if event == "line":
                lines.add(frame.f_lineno)
                raised = None
            elif event == "exception":
                raised = argument[1]
            elif isinstance(raised, Exception) and not isinstance(raised, (AssertionError, StopIteration)):
                self._escaped = raised
            return on_step

        return on_step

    def report(self) -> dict[str, Any]:
        lines = {self._file(name): sorted(ran) for name, ran in self._lines.items() if ran}
        escaped = error_report(self._escaped, self._is_own, self._root) if self._escaped else None
        for name in sorted(entry for entry in os.listdir(self._children) if entry.endswith(".json")):
            with contextlib.suppress(OSError, ValueError), open(os.path.join(self._children, name)) as file:
                os.unlink(file.name)
                child = json.load(file)
                escaped = escaped or child["escaped"]
                for path, numbers in child["lines"].items():
                    lines[path] = sorted({*lines.get(path, ()), *numbers})
        return {"lines": lines, "escaped": escaped}

    def leave(self) -> None:
        """As a child process ends."""
        self.__exit__()
        report = self.report()
        with open(os.path.join(self._children, f"{os.getpid()}.json"), "w") as file:
            json.dump(report, file)

    def _file(self, filename: str) -> str:
        return os.path.relpath(filename, self._root)


def error_report(error: BaseException, is_own: Callable[[str], bool], root: str) -> dict[str, Any]:
    """Its text, and its frames in the project with their variables. `core/diagnosis.py` reads this."""
    frames = _frames(error.__traceback__, is_own)
    if cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        frames += _frames(cause.__traceback__, is_own)
    if isinstance(error, SyntaxError) and is_own(error.filename or ""):
        frames.append((error.filename or "", error.lineno or 1, "<module>", None))
    # Of a recursion, the first visit to each line.
    distinct = list({frame[:2]: frame for frame in reversed(frames)}.values())
    distinct.sort(key=frames.index)
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    return {
        "text": without_addresses(text.replace(os.path.join(root, ""), ""))[:LONGEST_ERROR],
        "frames": [
            {"file": os.path.relpath(file, root), "line": line, "function": name, "values": _values(frame)}
            for file, line, name, frame in [*distinct[:1], *distinct[1:][1 - MOST_FRAMES :]]
        ],
    }


def _frames(
    trace: TracebackType | None, is_own: Callable[[str], bool]
) -> list[tuple[str, int, str, FrameType | None]]:
    steps = (
        (os.path.abspath(frame.f_code.co_filename), line, frame) for frame, line in traceback.walk_tb(trace)
    )
    return [
        (file, line or 1, frame.f_code.co_name, frame)
        for file, line, frame in steps
        if is_own(file) and file.endswith(".py")
    ]


def _values(frame: FrameType | None) -> str:
    with contextlib.suppress(Exception):
        if frame and frame.f_code.co_name != "<module>":
            pairs = [f"{name}={value}" for name, value in variables_of(frame).items() if name.isidentifier()]
            return ", ".join(pairs[:MOST_VARIABLES])
    return ""
