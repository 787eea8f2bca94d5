"""Loaded into the user's own pytest. It reports on each test as it ends, and changes only which tests run.

`project/pytest_runner.py` writes its plan and reads its report. Under xdist, each worker reports for itself.

It has no asserts, and rewriting it would slow every run: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import json
import os
import re
import resource
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import pytest

from . import cheats, checkpoints
from .exceptions import described
from .hangs import Interrupter
from .line_coverage import Coverage, error_report, is_within, watch_children
from .recorder import CALL_LOG, Recorder
from .tracer import LineWatcher, Tracer, without_addresses
from .trials import Trials

HOME = os.path.dirname(os.path.dirname(__file__))
LONGEST_MESSAGE = 400
MOST_RESULTS_CHECKED = 50
# After an interrupt, for the test to end before the whole run is stopped.
GRACE_SECONDS = 5
# For each file, the name and the first and last line of each definition that is watched.
Spans = dict[str, list[tuple[str, int, int]]]


with open(os.path.join(HOME, "plan.json"), encoding="utf-8") as plan_file:
    PLAN = json.load(plan_file)
ROOT = os.path.normpath(os.path.join(os.getcwd(), PLAN["root"]))


def _install_checkpoints() -> None:
    places = [
        (os.path.normpath(os.path.join(ROOT, place["file"])), place["line"], place["column"])
        for place in PLAN["checkpoints"]
    ]
    installed = checkpoints.install(places, os.path.join(HOME, "reached"))
    installed.hook_into("_pytest.assertion.rewrite")
    installed.extend_to_children(HOME)


def _take_checkpoints() -> list[int]:
    return checkpoints.installed.take() if checkpoints.installed else []


# As this module is imported, since the next plug-in to load may be the project itself.
if PLAN["checkpoints"]:
    _install_checkpoints()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests() -> Iterator[None]:
    outcome: Any = yield
    if outcome.excinfo:
        Reporter().stopped_by(outcome.excinfo[1])


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(reporter := Reporter(), "specloom-reporter")
    reporter.add_helpers(config)


class CallWatcher:
    """Which of the plan's definitions a test calls, and whether the target gives it a wildcard."""

    def __init__(self, spans: Spans, target: str) -> None:
        self._spans, self._target = spans, target
        self.called: set[str] = set()
        self.cheated = False
        self._checked = 0

    def __enter__(self) -> None:
        # Not a trace function, which would displace coverage's.
        threading.setprofile(self._on_event)
        sys.setprofile(self._on_event)

    def __exit__(self, *error: object) -> None:
        sys.setprofile(None)
        threading.setprofile(None)

    def _on_event(self, frame: FrameType, event: str, value: Any) -> None:
        code = frame.f_code
        # A class's body runs on import, which is no use of it.
        if code.co_filename not in self._spans or not code.co_flags & inspect.CO_OPTIMIZED:
            return
        for name in _holding(code, self._spans):
            self.called.add(name)
            if name == self._target and event == "return" and self._checked < MOST_RESULTS_CHECKED:
                self._checked += 1
                given = [value, *frame.f_locals.values()] if code.co_name == "__eq__" else value
                self.cheated = self.cheated or cheats.agrees_with_anything(given, code.co_filename)


class Reporter:
    def __init__(self) -> None:
        self._plan = plan = PLAN
        self._lists = {key: set(plan[key]) for key in ("only", "left_out", "distant", "watched", "required")}
        self._report = os.open(os.path.join(HOME, "report"), os.O_WRONLY | os.O_APPEND)
        self._folder = os.getcwd()
        self._root = ROOT
        self._filename = os.path.normpath(os.path.join(self._root, plan["file"]))
        self._is_own = is_within(self._root)
        self._spans: Spans = {
            os.path.normpath(os.path.join(self._root, file)): [(plan["target"], *span) for span in spans]
            for file, spans in plan["changed"].items()
        } or {self._filename: [(name, *span) for name, span in plan["definitions"].items()]}
        self._children = watch_children(HOME, self._root) if plan["observe"] == "coverage" else ""
        self._failed: set[str] = set()
        self._recorder = Recorder("", "") if plan["observe"] == "record" else None
        self._reports: list[Any] | None = None
        # Of the running test's first failure.
        self._exception: dict[str, Any] = {}
        self._watcher: CallWatcher | None = None
        self._called_by_fixture: dict[str, set[str]] = {}
        # Tests may freeze or patch the clock, and the encoder.
        self._clock, self._dumps, self._write = time.monotonic, json.dumps, os.write
        self._distant_seconds = 0.0
        self._is_omitted = False
        # The checkpoints that were passed on import, in the running test, and in each shared fixture.
        self._reached_on_import: set[int] = set()
        self._reached: set[int] = set()
        self._reached_by_fixture: dict[str, list[int]] = {}

    def add_helpers(self, config: Any) -> None:
        plan = self._plan
        if plan["interrupts"]:
            config.pluginmanager.register(Interrupter(plan["test_seconds"]), "specloom-interrupter")
        if plan["trials"]:
            config.pluginmanager.register(Trials(plan, self._root, self._node, self._say), "specloom-trials")
        if (plan["trials"] or self._children) and hasattr(config.option, "dist"):
            # These need the tests in one process, and not in xdist's workers.
            config.option.dist, config.option.tx = "no", []

    if hasattr(pytest, "version_tuple"):
        # Before pytest 7, the argument has another name. Collecting those files only costs time.
        def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
            return self._file(collection_path) in self._lists["left_out"] or None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        file = self._file(_path_of(collector))
        watcher = self._new_watcher(file) if isinstance(collector, pytest.File) else None
        self._reached_on_import.update(_take_checkpoints())
        with watcher or contextlib.nullcontext():
            outcome: Any = yield
        report, reached = outcome.get_result(), _take_checkpoints()
        if report.passed:
            self._reached_on_import.update(reached)
        if not report.passed:
            message, called = self._message(report), sorted(watcher.called) if watcher else []
            exception = self._exception_of(getattr(report, "call", None)) if report.failed else {}
            self._say(
                "ended",
                node=file,
                outcome=report.outcome,
                message=message,
                called=called,
                reached=reached,
                **exception,
            )
        elif isinstance(collector, pytest.File):
            self._say("read")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Iterator[None]:
        collected = list(items)
        yield
        kept = set(map(id, items))
        for item in (each for each in collected if id(each) not in kept):
            if self._is_in("required", self._node(item)):
                items.append(item)
            elif self._is_in("watched", self._node(item)):
                self._say("ended", node=self._node(item), outcome="skipped", message="deselected")
        items[:] = [each for each in items if self._is_wanted(self._node(each))]

    def pytest_collection_finish(self, session: Any) -> None:
        nodes = [] if self._plan["trials"] else list(map(self._node, session.items))
        reached = sorted(self._reached_on_import.union(_take_checkpoints()))
        self._say("collected", nodes=nodes, origins=self._origins(), reached=reached)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        node, plan, start = self._node(item), self._plan, self._clock()
        if plan["trials"]:
            yield
            return
        is_distant = self._is_in("distant", node) and not (self._is_in("required", node) or _serves_django())
        has_failed = plan["gives_up"] and node.partition("[")[0] in self._failed
        self._is_omitted = has_failed or (is_distant and self._distant_seconds > plan["quick_seconds"])
        limit = plan["quick_seconds" if is_distant and not plan["interrupts"] else "test_seconds"]
        self._say("started", node=node, limit=limit + GRACE_SECONDS * plan["interrupts"])
        self._reports, self._watcher, observer = [], self._new_watcher(node), self._new_observer()
        self._exception, self._reached, children = {}, set(), _usage_of_children()
        with self._watcher or contextlib.nullcontext(), observer or contextlib.nullcontext():
            yield
        reports, self._reports, seconds = self._reports, None, self._clock() - start
        self._distant_seconds += seconds if is_distant else 0.0
        found: dict[str, Any] = {"seconds": seconds, "observed": observer.report() if observer else ""}
        found["ran_process"] = _usage_of_children() != children
        for name in getattr(item, "fixturenames", ()):
            self._reached.update(self._reached_by_fixture.get(name, ()))
        found["reached"] = sorted(self._reached.union(_take_checkpoints()))
        if self._watcher:
            # A shared fixture runs once, for every test that uses it.
            shared = (self._called_by_fixture.get(name, ()) for name in getattr(item, "fixturenames", ()))
            found.update(called=sorted(self._watcher.called.union(*shared)), cheated=self._watcher.cheated)
        if self._is_omitted:
            self._say("ended", node=node, outcome="omitted")
        elif failure := next((each for each in reports if each.failed), None):
            found.update(self._exception)
            self._failed.add(node.partition("[")[0])
            self._say("ended", node=node, outcome="failed", message=self._message(failure), **found)
        elif skip := next((each for each in reports if each.skipped or hasattr(each, "wasxfail")), None):
            reason = str(skip.longrepr[-1])[:LONGEST_MESSAGE] if isinstance(skip.longrepr, tuple) else ""
            self._say("ended", node=node, outcome="skipped", message=reason, **found)
        # KeyboardInterrupt and `pytest.exit` end a test with no report of a failure.
        elif {"call", "teardown"} <= {each.when for each in reports}:
            self._say("ended", node=node, outcome="passed", **found)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._is_omitted:
            pytest.skip("far from the change")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        before = set(self._watcher.called) if self._watcher else set()
        self._reached.update(_take_checkpoints())
        yield
        if fixturedef.scope != "function":
            self._reached_by_fixture[fixturedef.argname] = _take_checkpoints()
            self._reached.update(self._reached_by_fixture[fixturedef.argname])
        if self._watcher and fixturedef.scope != "function":
            self._called_by_fixture[fixturedef.argname] = self._watcher.called - before

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
        outcome: Any = yield
        if not (outcome.excinfo or self._exception) and outcome.get_result().failed:
            self._exception = self._exception_of(call)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._reports is not None:
            self._reports.append(report)

    def pytest_sessionfinish(self) -> None:
        # The call log is loaded by the code that it watches.
        source = self._recorder or CALL_LOG
        self._say("finished", recorded=source.report())

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.stopped_by(excinfo.value)

    def stopped_by(self, error: BaseException) -> None:
        cause = _unwrapped(error.__cause__ or error)
        self._say("stopped", raised=described(error, self._is_own), error=self._error_report(cause))

    def _exception_of(self, call: Any) -> dict[str, Any]:
        if not (call and call.excinfo):
            return {}
        error = _unwrapped(call.excinfo.value)
        codes = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
        stack = {name for code in codes for name in _holding(code, self._spans)}
        return {
            "raised": described(error, self._is_own),
            "stack": sorted(stack),
            "raised_in_file": any(code.co_filename in self._spans for code in codes),
            "error": self._error_report(error),
        }

    def _error_report(self, error: BaseException) -> dict[str, Any] | None:
        return error_report(error, self._is_own, self._root) if self._children else None

    def _say(self, event: str, **fields: Any) -> None:
        self._write(self._report, self._dumps({"event": event, **fields}).encode() + b"\n")

    def _file(self, path: Any) -> str:
        return os.path.relpath(path, self._root)

    def _node(self, item: Any) -> str:
        return f"{self._file(_path_of(item))}::{item.nodeid.partition('::')[2]}"

    def _is_in(self, key: str, node: str) -> bool:
        """A list may hold files, tests, and single cases of a test. An empty name stands for all."""
        return not self._lists[key].isdisjoint(("", node, node.partition("[")[0], node.partition("::")[0]))

    def _is_wanted(self, node: str) -> bool:
        return (not self._lists["only"] or self._is_in("only", node)) and not self._is_in("left_out", node)

    def _new_watcher(self, node: str) -> CallWatcher | None:
        if self._is_in("watched", node):
            return CallWatcher(self._spans, self._plan["target"])
        return None

    def _new_observer(self) -> Any:
        if self._children:
            return Coverage(self._is_own, self._root, self._children)
        kind = {"trace": Tracer, "lines": LineWatcher}.get(self._plan["observe"])
        if not kind:
            return None
        with open(self._filename, encoding="utf-8", errors="replace") as file:
            return kind(file.read(), self._filename)

    def _origins(self) -> list[str]:
        """Where this pytest finds the target's top-level package."""
        with contextlib.suppress(ImportError, ValueError):
            if self._plan["package"] and (spec := importlib.util.find_spec(self._plan["package"])):
                return [self._file(each) for each in spec.submodule_search_locations or [str(spec.origin)]]
        return []

    def _message(self, report: Any) -> str:
        crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
        text = report.longreprtext
        marked = re.findall(r"(?m)^(?:E|UNEXPECTED EXCEPTION:)\s+(.*)", text)
        lines = crash.splitlines()[:3] or marked[-3:] or text.splitlines()[-6:]
        joined = "; ".join(" ".join(line.split()) for line in lines if line.strip(" ^~"))
        # The same failure must read the same in every run.
        joined = joined.replace(self._folder + "/", "").replace(os.path.dirname(HOME), "~")
        return without_addresses(joined)[:LONGEST_MESSAGE]


def _holding(code: CodeType, spans: Spans) -> list[str]:
    own = spans.get(code.co_filename, ())
    return [name for name, first, last in own if first <= code.co_firstlineno <= last]


def _unwrapped(error: BaseException) -> BaseException:
    """What the test met, out of the exception that pytest or doctest carries it in."""
    if isinstance(error, pytest.Collector.CollectError):
        return error.__cause__ or error.__context__ or error
    # Only a run with doctests has imported these.
    if isinstance(error, getattr(sys.modules.get("_pytest.doctest"), "MultipleDoctestFailures", ())):
        error = vars(error)["failures"][0]
    if isinstance(error, getattr(sys.modules.get("doctest"), "UnexpectedException", ())):
        error = vars(error)["exc_info"][1]
    return error


def _usage_of_children() -> object:
    """It grows whenever a child process ends."""
    return resource.getrusage(resource.RUSAGE_CHILDREN)


def _path_of(node: Any) -> Any:
    return getattr(node, "path", None) or node.fspath


def _serves_django() -> bool:
    """Its settings load code that no test imports, so no test is known to be far from a change."""
    return "DJANGO_SETTINGS_MODULE" in os.environ
