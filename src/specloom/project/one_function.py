"""Making the calls of one function: to compare it with a reference, or to write its tests' calls as code."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from specloom.behaviour.comparison import VersionComparison
from specloom.behaviour.observations import read_report
from specloom.behaviour.plans import Plan, Sides
from specloom.behaviour.references import ReferenceComparison
from specloom.behaviour.starts import SuiteRun
from specloom.behaviour.statements import NEW, Side
from specloom.behaviour.tested_calls import OneFunction
from specloom.core.checks import CheckResult, CompareWithReference, Job, MakeCalls, Outcome, Place
from specloom.core.patch import Patch
from specloom.core.task import Task
from specloom.project.check_runner import CheckRunner
from specloom.project.patched_project import PatchedProject
from specloom.project.pytest_runner import PytestPlan, files_of_tests
from specloom.project.testing.deciding import DecidingTests
from specloom.project.versions import SAME_HASHES, TwoVersions, Version


@dataclass(frozen=True)
class OneVersion(TwoVersions):
    """Both sides in the same version of a project, for a comparison that is about one function."""

    make_comparison: Callable[[Sides], VersionComparison] = field(kw_only=True)
    # Where to make written calls without pytest. None for a file that imports only under pytest.
    place: Place | None = field(kw_only=True)

    def _start_comparison(self) -> VersionComparison:
        return self.make_comparison(self)

    def run_side(self, side: Side, plan: Plan, seconds: float) -> Sequence[object]:
        if not self.place or any(order["test"] is not None for order in plan["starts"]):
            return super().run_side(side, plan, seconds)
        job = Job("", (MakeCalls(json.dumps(plan)),), seconds=seconds, place=self.place)
        (result,) = self.runner.sandbox.run(job)
        try:
            return [json.loads(line) for line in result.output.splitlines()]
        except ValueError:
            return []

    def record_tests(self, tests: DecidingTests) -> SuiteRun:
        """Run the tests that call the function, and note those calls."""
        plan = self.comparison.planner.plan_to_record(NEW)
        own = PytestPlan(only=tests.nodes, left_out=tests.hung, interrupts=True, comparison=plan)
        own = replace(own, checkpoints=self._watching(NEW, plan))
        report = self.runner.run(self.new.files, own, files_of_tests(tests.nodes), SAME_HASHES)
        seconds = {node: case.seconds for node, case in report.cases.items()}
        return SuiteRun(read_report(report.messages).seen, seconds)


@dataclass(frozen=True)
class CallRunner:
    """Runs what needs the calls that the tests make of the subject. They are noted once for each patch."""

    checks: CheckRunner
    _recorded: dict[Patch, SuiteRun] = field(default_factory=dict)

    def compare_with_reference(
        self, check: CompareWithReference, imports: str, patched: PatchedProject
    ) -> CheckResult:
        """Make the check's calls on both sides, and search further if it asks for that and they all agree."""
        sides = self._sides_for(patched, partial(ReferenceComparison, patched.codebase, check, imports))
        comparison = sides.comparison
        assert isinstance(comparison, ReferenceComparison)
        comparison.compare_listed()
        if check.searches and not comparison.differs:
            comparison.search(self._run_tests(sides, patched))
        return CheckResult(Outcome.PASSED, agreement=comparison.sum_up())

    def write_tested_calls(self, task: Task, patched: PatchedProject) -> tuple[str, ...]:
        """Write some of the tests' calls of the task's function as code."""
        if not self.checks.deciding.nodes:
            return ()
        sides = self._sides_for(
            patched, partial(OneFunction, patched.codebase, task.path, task.qualified_name)
        )
        function = sides.comparison
        assert isinstance(function, OneFunction)
        return tuple(function.write_tested_calls(self._run_tests(sides, patched)))

    def _sides_for(self, patched: PatchedProject, make: Callable[[Sides], VersionComparison]) -> OneVersion:
        version = Version(patched.codebase, patched.files)
        place = self.checks.place_for(patched, patched.paths[0]) if self.checks.uses_forks else None
        return OneVersion(patched.project, version, version, (), make_comparison=make, place=place)

    def _run_tests(self, sides: OneVersion, patched: PatchedProject) -> SuiteRun:
        tests = self.checks.deciding
        if patched.patch not in self._recorded:
            self._recorded[patched.patch] = sides.record_tests(tests) if tests.nodes else SuiteRun()
        return self._recorded[patched.patch]
