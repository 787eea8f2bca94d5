"""Finding the lines that may be at fault: which failing and passing tests run them, and the traceback."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from specloom.core.diagnosis import Diagnosis, Error, Frame, Suspect
from specloom.project.changes.change import SECONDS_TO_HANG, Change
from specloom.project.pytest_runner import ALL_TESTS, Case, Runner

# For the passing tests beside the failing ones, and for a test that is known to hang.
SECONDS_FOR_NEIGHBOURS, SECONDS_IF_HUNG = 5.0, 1.5
MOST_TESTS, MOST_SUSPECTS, MOST_CASES, SECONDS_OF_CASES = 4, 600, 200, 2.0
Line = tuple[str, int]


def diagnosed(
    change: Change, runner: Runner, nodes: Sequence[str], arguments: Sequence[str]
) -> list[Diagnosis]:
    """Of the first few of `nodes`, which are among the tests that pytest's `arguments` lead to."""
    plan = replace(
        change.plan_for(change.files),
        observe="coverage",
        left_out=[],
        required=["" if each == ALL_TESTS else each for each in nodes],
        distant=[""],
        quick_seconds=SECONDS_FOR_NEIGHBOURS,
        interrupts=True,
        test_seconds=SECONDS_IF_HUNG if nodes[0].partition("[")[0] in change.hung else SECONDS_TO_HANG,
    )
    report = runner.run_past_crashes(change.files, plan, arguments)
    cases = list(report.cases.values())
    failing = [case for node in nodes for case in cases if case.is_bad and case.is_part_of(node)]
    if not failing:
        return [Diagnosis(nodes[0], _error(report.error) or Error(report.fault))]
    passing = [case for case in cases if case.outcome == "passed"]
    lines = {case.node: _lines_of(case, change) for case in (*failing, *passing)}
    firsts = {case.test: case for case in reversed(failing)}
    tests = list(dict.fromkeys(case.test for case in failing))[:MOST_TESTS]
    return [_diagnosis(firsts[test], failing, passing, lines) for test in tests]


def _diagnosis(
    focus: Case, failing: Sequence[Case], passing: Sequence[Case], lines: Mapping[str, set[Line]]
) -> Diagnosis:
    ran = lines[focus.node]
    fails, passes = (
        Counter(line for case in each for line in lines[case.node] & ran) for each in (failing, passing)
    )
    suspects = [
        Suspect(*line, round(fails[line] / math.sqrt(len(failing) * (fails[line] + passes[line])), 4))
        for line in sorted(ran)
    ]
    own = [case for case in failing if case.test == focus.test and "::" in case.node]
    error = _error(focus.error) or Error(focus.message)
    swallowed = _error((focus.observed or {}).get("escaped"))
    return Diagnosis(
        focus.node,
        error,
        swallowed if swallowed and swallowed.text != error.text else None,
        tuple(sorted(suspects, key=lambda each: -each.score)[:MOST_SUSPECTS]),
        (*map(_timed, own), *_quickest([case for case in passing if lines[case.node] & ran])) if own else (),
        _quickest([case for case in failing if case.test != focus.test and "::" in case.node]),
    )


def _lines_of(case: Case, change: Change) -> set[Line]:
    codebase = change.codebase
    files = (case.observed or {}).get("lines", {})
    return {
        (file, line)
        for file in files
        if file in codebase.paths and not codebase.is_test(file)
        for line in files[file]
    }


def _error(report: Mapping[str, Any] | None) -> Error | None:
    return Error(report["text"], tuple(Frame(**each) for each in report["frames"])) if report else None


def _timed(case: Case) -> tuple[str, float]:
    return case.node, 0.0 if case.has_hung else round(case.seconds, 3)


def _quickest(cases: Sequence[Case]) -> tuple[tuple[str, float], ...]:
    """In their own order, as many as a trial can afford."""
    kept, seconds = set(), 0.0
    for node, took in sorted(map(_timed, cases), key=lambda each: each[1])[:MOST_CASES]:
        kept |= {node} if (seconds := seconds + took) <= SECONDS_OF_CASES else set()
    return tuple(_timed(case) for case in cases if case.node in kept)
