"""Plain runs of a few of the project's tests, on any mixture of the old and the new files."""

from collections.abc import Collection
from dataclasses import dataclass

from specloom.project.project_copy import ProjectCopy
from specloom.project.pytest_runner import Case, Files, PytestPlan, Report, files_of_tests
from specloom.project.testing.baseline import limit_after
from specloom.workers.threads import in_background


@dataclass(frozen=True)
class Rerunner:
    project: ProjectCopy
    # The run of the whole suite on the old code, which says how long a test may take.
    before: Report

    def run(self, files: Files, tests: Collection[str] = ()) -> Report:
        """Run these cases or files, or with none the whole suite."""
        plan = PytestPlan(
            only=sorted(tests),
            package=self.project.package,
            test_seconds=limit_after(self.before),
            interrupts=True,
        )
        report = self.project.runner.run_past_crashes(files, plan, files_of_tests(tests))
        if self.project.is_missed_by(report):
            runner = self.project.with_package_on_path().runner
            report = runner.run_past_crashes(files, plan, files_of_tests(tests))
        return report

    def run_both(self, first: Files, second: Files, tests: Collection[str]) -> tuple[Report, Report]:
        """Run the same tests on two trees, side by side."""
        pending = in_background(lambda: self.run(second, tests))
        return self.run(first, tests), pending.result()


def failure_in(report: Report, node: str) -> Case | None:
    """Find how a test fails in a run: by itself, with a file that can't be loaded, or with pytest itself."""
    case = report.cases.get(node) or report.cases.get(node.partition("::")[0])
    if case:
        return case if case.is_bad else None
    # pytest 8 reports a `conftest.py` that it can't load as a failure of its folder.
    for folder in report.failing:
        if folder.is_file and Case(node, "failed").is_part_of(folder.node):
            return folder
    if report.raised:
        message = report.error.text.strip().rpartition("\n")[2] if report.error else report.last_words
        return Case(".", "failed", message, raised=report.raised)
    return None


def passes_in(report: Report, node: str) -> bool:
    return node in report.cases and report.cases[node].outcome == "passed"
