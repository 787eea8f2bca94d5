"""Telling a test that fails by chance from one that the change broke."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from specloom.project.pytest_runner import PASSED, Case, Report

TRIES_ALONE, TRIES_IN_FULL = 3, 2


def past_flakiness(
    run: Callable[..., Report], first: Report, failed: Sequence[Case], watched: Sequence[str], target: str
) -> Report:
    """A failure is cleared only if the test never calls the target, and passes in a run of the whole suite.

    Passing alone proves nothing, since the change may have broken it through an earlier test.
    """
    tests, waiting = sorted({case.test for case in failed}), [case.node for case in failed]
    for _ in range(TRIES_ALONE):
        alone = run(watched=tests, only=waiting).cases
        if any(node not in alone or target in alone[node].called for node in waiting):
            return first
        if not (waiting := [node for node in waiting if alone[node].outcome != "passed"]):
            break
    else:
        return first
    passed = {
        node: case for node, case in first.cases.items() if case.test in tests and case.outcome == "passed"
    }
    for _ in range(TRIES_IN_FULL):
        again = run(watched=[*watched, *tests])
        own = {node: case for node, case in again.cases.items() if case.test in tests}
        if any(case.is_bad and target in case.called for case in own.values()):
            return first
        passed |= {node: case for node, case in own.items() if case.outcome == "passed"}
        if all(case.node in passed for case in failed):
            status = PASSED if any(case.is_bad for case in own.values()) else again.status
            return replace(again, cases={**again.cases, **passed}, status=status, flaky=tests)
    return first
