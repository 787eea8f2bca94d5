"""Running a project's tests to learn something other than whether they pass."""

import ast
import json
from collections.abc import Sequence

from specloom.core.checks import CallLog, CheckResult, Outcome, Trials
from specloom.core.logged_call import LoggedCall
from specloom.project.dependents import reaching
from specloom.project.patched_project import PatchedProject
from specloom.project.pytest_runner import PytestPlan, files_of_tests
from specloom.project.testing.baseline import SECONDS_TO_HANG
from specloom.python.indents import leading
from specloom.python.members import member_named

DECORATOR = '@__import__("_specloom.recorder", fromlist=["CALL_LOG"]).CALL_LOG.watch({!r})'


def run_trials(trials: Trials, seconds: float, patched: PatchedProject) -> CheckResult:
    """Try many small edits, each on a few tests, in one run of pytest."""
    plan = PytestPlan(
        trials=trials.edits, cases=trials.cases, quick_seconds=seconds, enough_passes=trials.enough_passes
    )
    arguments = files_of_tests(node for node, _ in trials.cases)
    report = patched.project.runner.run(patched.files, plan, arguments)
    return CheckResult(Outcome.PASSED, trial_passes=tuple(report.trial_passes), cpu_seconds=report.seconds)


def run_with_call_log(log: CallLog, patched: PatchedProject, hung: Sequence[str]) -> CheckResult:
    """Run the tests that can reach some functions, and log each call of those.

    Whether the tests pass is left to the final check, which has no decorators.
    """
    project, codebase, snapshot = patched.project, patched.codebase, patched.project.snapshot
    distant = set(snapshot.test_modules)
    for path in {path for path, _ in log.functions}:
        distant -= reaching(snapshot, (project.root / path).relative_to(snapshot.root), False)
    if len(distant) == len(snapshot.test_modules):
        return CheckResult(Outcome.PASSED)

    for path, name in log.functions:
        member = member_named(codebase, path, name)
        # A wrapper would hide that a function is a coroutine.
        if member and isinstance(member.node, ast.FunctionDef):
            lines, index = codebase.text(path).split("\n"), member.node.lineno - 1
            lines.insert(index, leading(lines[index]) + DECORATOR.format(f"{path}::{name}"))
            codebase = codebase.with_text(path, "\n".join(lines))
    left_out = [*hung, *(project.relative(snapshot.root / path) for path in distant)]
    plan = PytestPlan(left_out=left_out, interrupts=True, test_seconds=SECONDS_TO_HANG)
    report = project.runner.run(project.files_of(codebase.patch), plan)
    calls = tuple(LoggedCall(*json.loads(row)) for row in report.recorded)
    return CheckResult(Outcome.PASSED, logged_calls=calls, cpu_seconds=report.seconds)
