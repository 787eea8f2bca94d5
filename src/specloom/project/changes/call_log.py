"""Running the tests that can reach some functions, with each call of those logged."""

import ast
from dataclasses import replace

from specloom.core.checks import CallLog, CheckResult, Outcome
from specloom.project.changes.change import SECONDS_TO_HANG, Change
from specloom.project.dependents import reaching
from specloom.project.pytest_runner import Runner
from specloom.python.indents import leading
from specloom.python.members import member_named

DECORATOR = '@__import__("_specloom.recorder", fromlist=["CALL_LOG"]).CALL_LOG.watch({!r})'


def logged_calls(check: CallLog, change: Change, runner: Runner) -> CheckResult:
    """Whether the tests pass is left to the final run, which has no decorators."""
    codebase, snapshot = change.codebase, change.snapshot
    near = {
        each
        for path in {path for path, _ in check.functions}
        for each in reaching(snapshot, (change.root / path).relative_to(snapshot.root), False)
    }
    tests = {path for path in snapshot.sources if snapshot.is_test(path) and path.name != "conftest.py"}
    if tests.isdisjoint(near):
        return CheckResult(Outcome.PASSED, output="[]")
    for path, name in check.functions:
        member = member_named(codebase, path, name)
        # A wrapper would hide that a function is a coroutine.
        if member and isinstance(member.node, ast.FunctionDef):
            lines, at = codebase.text(path).split("\n"), member.node.lineno - 1
            lines.insert(at, leading(lines[at]) + DECORATOR.format(f"{path}::{name}"))
            codebase = codebase.with_text(path, "\n".join(lines))
    distant = [change.relative(snapshot.root / each) for each in tests - near]
    plan = replace(change.plan_for({}), left_out=[*change.hung, *distant], test_seconds=SECONDS_TO_HANG)
    report = runner.run(change.files_of(codebase.patch), plan)
    return CheckResult(Outcome.PASSED, output=f"[{', '.join(report.recorded)}]", cpu_seconds=report.seconds)
