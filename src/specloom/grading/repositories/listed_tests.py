"""Finding the tests that a task lists in a run of pytest, however the list spells them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from specloom.project.pytest_runner import Case, Report
from specloom.sandbox.inside.node_ids import without_parameters
from specloom.suites.repository_task import RepositoryTask


def choose_tests(names: Iterable[str], test_modules: Collection[str]) -> tuple[set[str], set[str]]:
    """Give the files to run for these names, and the tests to pick from them. With none, all of them run.

    A bare name doesn't say its file, so it is looked for in the `test_modules` that the task changes.
    """
    tests = set(map(without_parameters, names))
    files = {test.partition("::")[0] for test in tests if "::" in test}
    if all("::" in test for test in tests):
        return files, tests
    return {*files, *test_modules}, set()


@dataclass(frozen=True)
class Expectation:
    """How a listed test does with the real patch, and so must do with any other."""

    # How many of its cases pass. Where none does, it is skipped, and asks nothing of a patch.
    passes: int
    # No case has the listed id, as when a parameter is a path or the time. It stands for its whole test.
    is_whole_test: bool


class ListedCases:
    """A run's cases by the names that a task may have for them."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self._by_name: dict[str, list[Case]] = defaultdict(list)
        self._by_test: dict[str, list[Case]] = defaultdict(list)
        for case in report.cases.values():
            self._by_test[case.test].append(case)
            # SWE-bench's ids end at their first space, and SymPy's rows have only the function's name.
            for name in {case.node, case.node.split()[0], case.test.rpartition("::")[2]}:
                self._by_name[name].append(case)

    def named(self, name: str, is_whole_test: bool = False) -> Sequence[Case]:
        return (
            self._by_test.get(without_parameters(name), ()) if is_whole_test else self._by_name.get(name, ())
        )

    def all_pass(self, name: str) -> bool:
        cases = self.named(name)
        return bool(cases) and all(case.outcome == "passed" for case in cases)

    def meets(self, name: str, expectation: Expectation) -> bool:
        cases = self.named(name, expectation.is_whole_test)
        return sum(case.outcome == "passed" for case in cases) >= expectation.passes

    def as_expectations(self, task: RepositoryTask, names: Iterable[str]) -> dict[str, Expectation]:
        """Read a run with the real patch, and leave out a test that fails, or a mended one that skips."""
        expectations, must_pass = {}, set(task.fail_to_pass)
        for name in names:
            is_whole_test = not self.named(name)
            outcomes = [case.outcome for case in self.named(name, is_whole_test)]
            if "passed" in outcomes or (name not in must_pass and set(outcomes) == {"skipped"}):
                expectations[name] = Expectation(outcomes.count("passed"), is_whole_test)
        return expectations

    def failure_of(self, name: str) -> Case:
        """Find why a listed test didn't pass: by itself, with its file, or since the run ended before it."""
        report = self.report
        own = [case for case in self.named(name) or self.named(name, True) if case.outcome != "passed"]
        unloaded = [case for case in report.cases.values() if case.is_file and case.outcome != "passed"]
        around = [case for case in unloaded if Case(name, "failed").is_part_of(case.node) or "::" not in name]
        stoppers = [case for case in report.cases.values() if case.outcome == "unfinished"]
        causes = [*own, *around, *stoppers]
        if causes:
            return causes[0]
        message = report.error.text.strip().rpartition("\n")[2] if report.error else report.fault
        return Case(name, "failed", message or "pytest has no such test", raised=report.raised)
