"""In the user's pytest: noting the calls that tests make of some functions, and exploring from chosen ones.

Each of those functions has a checkpoint at its top that calls `enter`. A call is known by its test, its
function, and how many calls of that function the test has made before.

It has no asserts, and rewriting it would slow every run: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

import pytest

from ..checkpoints import ON_ENTRY
from ..line_coverage import is_within
from ..node_ids import without_parameters
from ..spelling import spell_as_code
from .references import session_for
from .trees import digest_of, is_temporary_path, tree_of

Data = dict[str, Any]
# Of one function. Past these, a call is reported only if it runs lines in a new combination.
CALLS_FOR_A_CASE, CALLS_FOR_A_TEST, CALLS_IN_ALL = 4, 30, 600
# Of one function in one case, so many are looked at.
MOST_LOOKED_AT, MOST_LINE_EVENTS, MOST_CALLERS, LONGEST_TEXT = 60, 500, 5, 120
# Tracing slows the tests, so it may take only this long, and then this share of the run.
TRACING_SECONDS, TRACING_SHARE = 0.4, 0.1


class CallWatcher:
    """Made as the plug-in is imported, since the project may be next. `say` reports one event."""

    def __init__(
        self, plan: Data, root: str, say: Callable[..., None], node_of: Callable[[Any], str]
    ) -> None:
        self._report, self._node_of = say, node_of
        # The plan's first checkpoints stand in these functions.
        self._watched: list[int] = plan["watched"]
        self._test = ""
        self._counts: dict[int, int] = collections.defaultdict(int)
        self._orders: dict[tuple[str, int, int], list[Data]] = {}
        for order in plan["starts"]:
            if order["test"] is not None:
                self._orders.setdefault((order["test"], order["watched"], order["ordinal"]), []).append(order)
        self._session = session_for(plan, root, is_within(root), self._say)
        self._recorder = _Recorder(self._say, root) if plan["records"] else None
        if not self._recorder:
            self._session.remember_constructions()
        setattr(builtins, ON_ENTRY, self.enter)

    def enter(self, checkpoint: int) -> None:
        function = self._watched[checkpoint]
        ordinal = self._counts[function]
        self._counts[function] = ordinal + 1
        if self._recorder and ordinal < MOST_LOOKED_AT:
            # A test that has patched what we use must not fail for it.
            with contextlib.suppress(Exception):
                self._recorder.record(self._test, function, ordinal, sys._getframe(1))
        for order in self._orders.pop((self._test, function, ordinal), ()) if self._orders else ():
            self._session.explore_live_call(order, sys._getframe(1), _stop_watching)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self._test = self._node_of(item)
        self._counts.clear()
        yield

    def pytest_ignore_collect(self) -> bool | None:
        """With written starts alone, pytest is there only to set the project up."""
        return None if self._recorder or self._orders else True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if not self._recorder:
            _stop_watching()
            self._session.explore_written_calls()

    def _say(self, message: Data) -> None:
        self._report("calls", message=message)


def _stop_watching() -> None:
    setattr(builtins, ON_ENTRY, int)


class _Recorder:
    """Reports calls with their plain arguments, the lines that they run and a digest of their results."""

    def __init__(self, say: Callable[[Data], None], root: str) -> None:
        self._say, self._root = say, root
        self._is_own = functools.lru_cache(maxsize=None)(is_within(root))
        self._reported: collections.Counter[Any] = collections.Counter()
        self._lines_seen: set[tuple[int, frozenset[int]]] = set()
        # Tests may freeze the clock.
        self._clock = time.process_time
        self._seconds_traced = 0.0
        self._depth = 0

    def record(self, test: str, function: int, ordinal: int, frame: FrameType) -> None:
        test_key = (function, without_parameters(test))
        is_wanted = ordinal < CALLS_FOR_A_CASE and self._reported[test_key] < CALLS_FOR_A_TEST
        is_wanted = is_wanted and self._reported[function] < CALLS_IN_ALL
        has_time = self._seconds_traced < TRACING_SECONDS + TRACING_SHARE * self._clock()
        # Another tracer is coverage's or a debugger's.
        can_trace = has_time and sys.gettrace() in (None, _ignore_calls)
        if not (is_wanted or can_trace):
            return
        call = {"test": test, "function": function, "ordinal": ordinal}
        if is_wanted:
            self._reported.update([test_key, function])
            call["arguments"] = _arguments_in(frame)
            call["callers"] = [] if ordinal else self._callers_of(frame)
        if can_trace:
            self._trace(call, frame, is_wanted)
        else:
            self._say({"call": call})

    def _callers_of(self, frame: FrameType) -> list[tuple[str, int]]:
        """Give the file and first line of the project's outermost functions on the way to a call."""
        callers, caller = [], frame.f_back
        while caller:
            if self._is_own(caller.f_code.co_filename):
                callers.append(
                    (caller.f_code.co_filename[len(self._root) + 1 :], caller.f_code.co_firstlineno)
                )
            caller = caller.f_back
        return callers[::-1][:MOST_CALLERS]

    def _trace(self, call: Data, frame: FrameType, is_wanted: bool) -> None:
        lines: set[int] = set()
        started, events = self._clock(), 0

        def on_event(frame: FrameType, event: str, value: Any) -> Any:
            nonlocal events
            events += 1
            lines.add(frame.f_lineno)
            if event != "return" and events < MOST_LINE_EVENTS:
                return on_event
            frame.f_trace = None
            self._depth -= 1
            key = (call["function"], frozenset(lines))
            if is_wanted or key not in self._lines_seen:
                self._lines_seen.add(key)
                result = digest_of(tree_of(value, 100, 2)) if event == "return" else ""
                traced = {"lines": sorted(filter(None, lines)), "result": result, "texts": _texts_in(frame)}
                self._say({"call": {**call, **traced}})
            if not self._depth:
                sys.settrace(None)
                self._seconds_traced += self._clock() - started
            return None

        self._depth += 1
        frame.f_trace = on_event
        sys.settrace(_ignore_calls)


def _ignore_calls(frame: FrameType, event: str, value: Any) -> None:
    """Lets the one frame that has its own trace function be traced."""


def _arguments_in(frame: FrameType) -> dict[str, list[str]]:
    """Give each parameter's type, and its value as code where it is plain data."""
    given = inspect.getargvalues(frame)
    arguments = {}
    for name in filter(None, [*given.args, given.varargs, given.keywords]):
        value = given.locals.get(name)
        arguments[name] = [type(value).__name__, _write_if_plain(value)]
    return arguments


def _texts_in(frame: FrameType) -> dict[str, str]:
    """Give the short texts that a function's variables hold, by their names."""
    texts = {}
    for name, value in frame.f_locals.items():
        text = value.decode("latin-1") if type(value) in (bytes, bytearray) else value
        if type(text) is str and 0 < len(text) <= LONGEST_TEXT and not is_temporary_path(text):
            texts[name] = text
    return texts


def _write_if_plain(value: Any) -> str:
    """Other objects aren't touched, since even `isinstance` can wake a lazy one."""
    code = spell_as_code(value) if type(value).__module__ in ("builtins", "datetime") else ""
    return "" if is_temporary_path(code) else code
