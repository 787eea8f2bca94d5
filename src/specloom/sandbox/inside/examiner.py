"""In the user's pytest: looking into the tests that failed, without starting pytest again.

Before the first test runs, the process forks. That fork waits, with the tests collected and none of them run.
Once the run is over it runs the failing tests again, each time in a new fork: traced, to find the lines
at fault, and then alone, to tell a steady failure from a flaky one or from one that needs the other tests.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import time
from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from .node_ids import without_parameters

MOST_TESTS, MOST_FURTHER_CASES = 12, 30
# A test that fails one time in two is missed once in 4,000 times, if there is time for all of these.
FEWEST_REPEATS, MOST_REPEATS = 2, 12
# Tracing the passing neighbours, and the repeats, each get this share of the run's time, within these bounds.
SHARE_OF_THE_RUN, FEWEST_SECONDS, MOST_SECONDS = 0.05, 0.3, 5.0
# For a fork whose test can't be interrupted, beyond the plan's limit for a test.
GRACE_SECONDS = 10
POLL_SECONDS = 0.002
# Tests may freeze or patch the clock.
_clock, _sleep = time.monotonic, time.sleep


class Examiner:
    def __init__(self, plan: dict[str, Any], reporter: Any) -> None:
        self._plan, self._reporter = plan, reporter

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: Any) -> Iterator[None]:
        reading, writing = os.pipe()
        waiting = os.fork()
        if not waiting:
            try:
                os.close(writing)
                with open(reading) as pipe:
                    self._examine(session.items, **json.loads(pipe.readline()))
            finally:
                os._exit(0)
        os.close(reading)
        start = _clock()
        yield
        reporter = self._reporter
        failed = [node for node, outcome in reporter.outcomes.items() if outcome == "failed"]
        failed = [node for node in failed if reporter.is_in("examined", node)]
        findings = {"failed": failed, "hung": sorted(reporter.interrupter.hung), "seconds": _clock() - start}
        # A test may have closed the pipe, or waited for every child.
        with contextlib.suppress(OSError):
            with open(writing, "w") as pipe:
                pipe.write(json.dumps(findings) + "\n")
            os.waitpid(waiting, 0)

    def _examine(self, run: Sequence[Any], failed: list[str], hung: list[str], seconds: float) -> None:
        """`run` holds the tests that ran, in their order."""
        reporter = self._reporter
        items = {reporter.node_of(item): item for item in reporter.collected}
        suspects = [
            node for node in dict.fromkeys([*failed, *self._plan["failed_elsewhere"]]) if node in items
        ]
        if not suspects:
            return
        # A fork would copy each page that a collection touches.
        gc.freeze()
        reporter.interrupter.hung.update(hung)
        spare = min(MOST_SECONDS, max(FEWEST_SECONDS, SHARE_OF_THE_RUN * seconds))
        first_cases: dict[str, str] = {}
        for node in suspects:
            first_cases.setdefault(without_parameters(node), node)
        firsts = list(first_cases.values())[:MOST_TESTS]
        further = [node for node in suspects if node not in firsts][:MOST_FURTHER_CASES]
        neighbours = _neighbours_of(firsts, list(items), set(suspects))
        self._run_in_fork("traced", firsts, items, [*further, *neighbours], spare)

        repeated = [node for node in firsts if without_parameters(node) not in hung]
        if not (self._plan["repeats"] and repeated):
            return
        end, passes = _clock() + spare, []
        for count in range(1, MOST_REPEATS + 1):
            passes.append(self._run_in_fork("repeated", repeated, items))
            if count >= FEWEST_REPEATS and _clock() > end:
                break
        # Only a second run in the same order can tell whether these failed by chance.
        passing_alone = set.intersection(*passes).intersection(failed)
        if passing_alone:
            order = [reporter.node_of(item) for item in run if reporter.node_of(item) in items]
            order = [node for node in order if without_parameters(node) not in hung]
            self._run_in_fork("replayed", order[: max(map(order.index, passing_alone)) + 1], items)

    def _run_in_fork(
        self,
        event: str,
        nodes: list[str],
        items: dict[str, Any],
        further: Sequence[str] = (),
        spare: float = 0,
    ) -> set[str]:
        """Run the tests, and then `further` ones for `spare` seconds. Gives those of `nodes` that passed."""
        reading, writing = os.pipe()
        child = os.fork()
        if not child:
            try:
                self._reporter.begin_extra_run(event)
                self._run(nodes, items, further, spare, writing)
            finally:
                os._exit(0)
        os.close(writing)
        os.set_blocking(reading, False)
        # The fork writes one mark as each test ends, so a long silence means that it is stuck.
        marks, heard = b"", _clock()
        while not os.waitpid(child, os.WNOHANG)[0]:
            new_marks = _read_waiting(reading)
            if new_marks:
                marks, heard = marks + new_marks, _clock()
            elif _clock() - heard > self._plan["test_seconds"] + GRACE_SECONDS:
                with contextlib.suppress(OSError):
                    os.kill(child, signal.SIGKILL)
                break
            _sleep(POLL_SECONDS)
        marks += _read_waiting(reading)
        os.close(reading)
        self._reporter.say("alive")
        return {node for node, mark in zip(nodes, marks) if mark}

    def _run(
        self, nodes: list[str], items: dict[str, Any], further: Sequence[str], spare: float, marks: int
    ) -> None:
        queue, end = [*nodes, *further], float("inf")
        for number, node in enumerate(queue):
            if number == len(nodes):
                end = _clock() + spare
            # With no test after it, the last one ends the shared fixtures.
            is_last = number + 1 == len(queue) or _clock() > end
            item, following = items[node], None if is_last else items[queue[number + 1]]
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            os.write(marks, bytes([self._reporter.outcomes.get(node) == "passed"]))
            if is_last:
                return


def _neighbours_of(nodes: list[str], collected: list[str], left_out: set[str]) -> list[str]:
    """The other tests of the same files, the nearest first, since those most likely run the same code."""
    files = {node.partition("::")[0] for node in nodes}
    in_files = [node for node in collected if node.partition("::")[0] in files]
    places = [in_files.index(node) for node in nodes]
    distances = {node: min(abs(index - place) for place in places) for index, node in enumerate(in_files)}
    return sorted((node for node in in_files if node not in left_out), key=distances.__getitem__)


def _read_waiting(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except BlockingIOError:
        return b""
