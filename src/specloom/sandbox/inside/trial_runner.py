"""In the user's pytest: trying many small edits, each in a fork that has the tests collected already.

An edited function gets its new code in place, so nothing is imported again. That differs from a real run,
so a trial only says which edits are worth one.
"""

from __future__ import annotations

import collections
import contextlib
import gc
import os
import select
import signal
import time
import tokenize
from collections.abc import Iterator
from typing import Any, Callable

import pytest

from .live_code import codes_within, functions_of
from .node_ids import names_of
from .project import write_file

# For a test that takes no time. Once it has passed one, an edit has earned more patience.
FIRST_SECONDS, LATER_SECONDS, SLOWDOWN_ALLOWED = 0.25, 4.0, 5
PASS = b"."


class TrialRunner:
    """`plan["trials"]` has each edit's `file`, the `line` that it starts on, its `count` and its new `lines`.

    Each runs the plan's `cases` until one fails. The report says how many passed. With `trials_by_test`, it
    says instead for each of the `cases` whether it caught a trial, or -1 if it fails with no edit at all.
    """

    def __init__(self, plan: dict[str, Any], root: str, node_of: Callable[[Any], str], say: Any) -> None:
        self._plan, self._root, self._node_of, self._say = plan, root, node_of, say
        self._is_trial = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        plan, items = self._plan, {self._node_of(item): item for item in session.items}
        named = collections.defaultdict(list)
        for node in items:
            for name in set(names_of(node)):
                named[name].append(node)
        files = {os.path.join(self._root, trial["file"]) for trial in plan["trials"] if trial["file"]}
        self._functions = functions_of(files)
        # A fork would copy each page that a collection touches.
        gc.freeze()
        cases = [(items[node], seconds) for name, seconds in plan["cases"] for node in named[name]]
        limit = LATER_SECONDS * 15 + SLOWDOWN_ALLOWED * sum(seconds for _, seconds in cases)
        end, passes = time.monotonic() + plan["quick_seconds"], 0
        if plan["trials_by_test"]:
            for name, seconds in plan["cases"]:
                caught = self._hunt(name, [(items[node], seconds) for node in named[name]], limit, end)
                self._say("tried", node="", passed=caught)
            return True
        for number, trial in enumerate(plan["trials"]):
            if time.monotonic() > end or passes >= plan["enough_passes"] > 0:
                break
            self._say("started", node="", limit=limit)
            with self._edited(trial, number) as code:
                passed = self._in_a_fork(code, cases)
            self._say("tried", node="", passed=passed)
            passes += passed == len(cases)
        return True

    def _hunt(self, name: str, cases: list[tuple[Any, float]], limit: float, end: float) -> int:
        """Try a test's own trials until one makes it fail."""
        self._say("started", node="", limit=limit)
        if time.monotonic() > end or not cases or self._in_a_fork(None, cases) < len(cases):
            return -1
        for number in self._plan["trials_by_test"][name]:
            if time.monotonic() > end:
                return -1
            self._say("started", node="", limit=limit)
            with self._edited(self._plan["trials"][number], number) as code:
                if self._in_a_fork(code, cases) < len(cases):
                    return 1
        return 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        if self._is_trial and call.excinfo:
            # What the fixtures made, as in a database, would otherwise fail the next trial.
            with contextlib.suppress(BaseException):
                item.session._setupstate.teardown_exact(None)
            os._exit(1)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._is_trial and report.failed:
            os._exit(1)

    @contextlib.contextmanager
    def _edited(self, trial: dict[str, Any], number: int) -> Iterator[tuple[str, str, int] | None]:
        """On the disk too, for a child process or an import that is still to come."""
        if not trial["file"]:
            yield None
            return
        path = os.path.join(self._root, trial["file"])
        with open(path, "rb") as file:
            original, stamp = file.read(), os.stat(path).st_mtime
        with tokenize.open(path) as source:
            lines, encoding = source.read().split("\n"), source.encoding
        lines[trial["line"] - 1 : trial["line"] - 1 + trial["count"]] = trial["lines"]
        try:
            _write(path, "\n".join(lines).encode(encoding), stamp + number + 2)
            yield path, "\n".join(lines), trial["line"]
        finally:
            _write(path, original, stamp)

    def _in_a_fork(self, edit: tuple[str, str, int] | None, cases: list[tuple[Any, float]]) -> int:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                self._run(edit, [item for item, _ in cases], writing)
            finally:
                os._exit(0)
        os.close(writing)
        passed = -1
        # The first mark says that the edit is compiled.
        for patience in (LATER_SECONDS, *(_patience(at, seconds) for at, (_, seconds) in enumerate(cases))):
            if not (select.select([reading], [], [], patience)[0] and os.read(reading, 1)):
                break
            passed += 1
        os.close(reading)
        with contextlib.suppress(OSError):
            os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        return max(0, passed)

    def _run(self, edit: tuple[str, str, int] | None, items: list[Any], marks: int) -> None:
        self._is_trial = True
        if edit:
            path, text, line = edit
            new = {
                (code.co_name, code.co_firstlineno): code
                for code in codes_within(compile(text, path, "exec", dont_inherit=True))
            }
            for function in self._functions:
                old = function.__code__
                if old.co_filename == path and old.co_firstlineno <= line:
                    with contextlib.suppress(ValueError):
                        function.__code__ = new.get((old.co_name, old.co_firstlineno), old)
        os.write(marks, PASS)
        for item, following in zip(items, [*items[1:], None]):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            os.write(marks, PASS)


def _patience(number: int, seconds: float) -> float:
    return (LATER_SECONDS if number else FIRST_SECONDS) + SLOWDOWN_ALLOWED * seconds


def _write(path: str, data: bytes, stamp: float) -> None:
    """Each version gets a time of its own, since a cache may go by the second and the size alone."""
    write_file(path, data)
    with contextlib.suppress(OSError):
        os.utime(path, (stamp, stamp))
