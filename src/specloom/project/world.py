"""A sandbox in which each program stands in its file, in its project. Stages can't tell the difference."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from specloom.core.checks import Check, CheckResult, Job, Outcome, Place, Pytest
from specloom.core.ports import Sandbox
from specloom.core.task import Task
from specloom.project.target import Target
from specloom.source.syntax import names_defined, unix_newlines

Report = dict[str, Any]
LONGEST_TEST_RUN = 300.0


@dataclass(frozen=True)
class World:
    sandbox: Sandbox
    target: Target
    place: Place
    task: Task
    # The import for each of the project's functions that the model was offered.
    importable: Mapping[str, str]
    test_seconds: float = LONGEST_TEST_RUN

    def file_with(self, code: str) -> bytes:
        return self.target.holding(code, self.task, self.importable)

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        try:
            placed = self.placed(job)
        except UnicodeEncodeError as error:
            cause = (
                f"{error.object[error.start]!r} can't be written in {self.target.path}, which is"
                f" {self.target.encoding}"
            )
            return (CheckResult(Outcome.SYNTAX, got=cause),) * len(job.checks)
        if self.task.name not in names_defined(job.program):
            return (
                CheckResult(Outcome.RAISED, got=f"NameError: the program doesn't define {self.task.name}"),
            ) * len(job.checks)
        others: tuple[Check, ...] = tuple(check for check in job.checks if not isinstance(check, Pytest))
        results = dict(zip(others, self.sandbox.run(replace(placed, checks=others)), strict=False))
        tests = [check for check in job.checks if isinstance(check, Pytest)]
        if tests and not (job.stop_at_failure and any(not each.passed for each in results.values())):
            whole, reports = self.run_tests(placed, [node for check in tests for node in check.nodes])
            share = whole.cpu_seconds / len(tests)
            results.update(
                {check: replace(_judged(check, whole, reports), cpu_seconds=share) for check in tests}.items()
            )
        found = [results[check] for check in job.checks if check in results]
        # Whoever stops at a failure looks for it at the end.
        return tuple(sorted(found, key=lambda each: not each.passed) if job.stop_at_failure else found)

    def placed(self, job: Job) -> Job:
        text = unix_newlines(self.file_with(job.program).decode(self.target.encoding))
        return replace(job, program=text, place=self.place)

    def run_tests(self, placed: Job, nodes: Sequence[str]) -> tuple[CheckResult, list[Report]]:
        (whole,) = self.sandbox.run(
            replace(placed, checks=(Pytest(tuple(nodes)),), seconds=self.test_seconds)
        )
        return whole, json.loads(whole.output or "[]")


def name_of(report: Report) -> str:
    """Without the parameters of the one case."""
    return str(report["case"]).partition("[")[0]


def _judged(check: Pytest, whole: CheckResult, reports: list[Report]) -> CheckResult:
    if not whole.passed:
        return replace(whole, test=check.nodes[0])
    by_name: dict[str, list[Report]] = {}
    for report in reports:
        by_name.setdefault(name_of(report), []).append(report)
    for node in check.nodes:
        own = (
            by_name.get(node)
            or by_name.get(node.partition("::")[0])
            or [{"case": node, "outcome": "missing"}]
        )
        failed = [each for each in own if each["outcome"] not in ("passed", "skipped")]
        # Code that makes a test skip has not passed it.
        for report in failed or (own if all(each["outcome"] == "skipped" for each in own) else []):
            seen, message = report.get("seen") or "", report.get("message") or "it didn't run"
            outcome = (
                Outcome.WRONG
                if message.startswith(("assert", "AssertionError", "Failed"))
                else Outcome.RAISED
            )
            observed: dict[str, Any] = {"trace": seen} if isinstance(seen, str) else {"called": tuple(seen)}
            return CheckResult(outcome, str(report["case"]), got=message, **observed)
    return CheckResult(Outcome.PASSED)
