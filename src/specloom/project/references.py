"""Running the comparison of a function with its reference, and noting the calls that its tests make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from specloom.behaviour.observations import read_report
from specloom.behaviour.plans import Plan
from specloom.behaviour.references import ReferenceComparison
from specloom.behaviour.starts import SuiteRun
from specloom.behaviour.subjects import NEW, Side
from specloom.core.checks import CheckResult, CompareWithReference, Job, MakeCalls, Outcome
from specloom.project.check_runner import CheckRunner
from specloom.project.patched_project import PatchedProject
from specloom.project.pytest_runner import PytestPlan, files_of_tests
from specloom.project.versions import SAME_HASHES, TwoVersions, Version


@dataclass(frozen=True)
class FunctionAndReference(TwoVersions):
    """Two sides in one version of a project. Written calls are made without pytest where they can be."""

    check: CompareWithReference = field(kw_only=True)
    imports: str = field(kw_only=True)
    patched: PatchedProject = field(kw_only=True)
    checks: CheckRunner = field(kw_only=True)

    def _start_comparison(self) -> ReferenceComparison:
        return ReferenceComparison(self.new.codebase, self.check, self.imports, self)

    def run_side(self, side: Side, plan: Plan, seconds: float) -> Sequence[object]:
        if not self.checks.uses_forks or any(order["test"] is not None for order in plan["starts"]):
            return super().run_side(side, plan, seconds)
        place = self.checks.place_for(self.patched, self.check.file)
        job = Job("", (MakeCalls(json.dumps(plan)),), seconds=seconds, place=replace(place, module=""))
        (result,) = self.runner.sandbox.run(job)
        try:
            return [json.loads(line) for line in result.output.splitlines()]
        except ValueError:
            return []

    def record_tests(self) -> SuiteRun:
        """Run the tests that call the function, and note those calls."""
        tests = self.checks.deciding.nodes
        if not tests:
            return SuiteRun()
        plan = self.comparison.planner.plan_to_record(NEW)
        own = PytestPlan(only=tests, left_out=self.checks.deciding.hung, interrupts=True, comparison=plan)
        own = replace(own, checkpoints=self._watching(NEW, plan))
        report = self.runner.run(self.new.files, own, files_of_tests(tests), SAME_HASHES)
        seconds = {node: case.seconds for node, case in report.cases.items()}
        return SuiteRun(read_report(report.messages).seen, seconds)


def compare_with_reference(
    job: Job, check: CompareWithReference, patched: PatchedProject, checks: CheckRunner
) -> CheckResult:
    """Make the check's calls on both sides, and search further if it asks for that and they all agree."""
    version = Version(patched.codebase, patched.files)
    sides = FunctionAndReference(
        patched.project,
        version,
        version,
        (),
        check=check,
        imports=job.helpers,
        patched=patched,
        checks=checks,
    )
    comparison = sides.comparison
    assert isinstance(comparison, ReferenceComparison)
    comparison.compare_listed()
    if check.searches and not comparison.differs:
        comparison.search(sides.record_tests())
    return CheckResult(Outcome.PASSED, agreement=comparison.sum_up())
