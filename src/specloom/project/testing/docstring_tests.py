"""The doctests of the changed files, which count even if the project's pytest runs none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from specloom.core.checks import CheckResult
from specloom.project.layout import importable_name, top_of
from specloom.project.metadata import runs_doctests
from specloom.project.patched_project import PatchedProject
from specloom.project.pytest_runner import THE_CHANGE, Case, PytestPlan, Report, as_argument
from specloom.project.testing.baseline import ProjectSuite
from specloom.project.testing.comparison import RunComparison, gravest, unconfirmed


def own_doctest(patched: PatchedProject) -> str:
    """pytest's id for the docstring of the one definition that is written or checked, if there is one."""
    subject = patched.subject
    if not (subject and subject.module):
        return ""
    return f"{patched.paths[0]}::{subject.module}.{subject.task.qualified_name}"


def files_with_doctests(patched: PatchedProject, suites: Sequence[ProjectSuite]) -> list[str]:
    """The changed files whose doctests need a run of their own, since the suites hold none of them."""
    project = patched.project
    tested = {case.file for suite in suites for case in suite.before.cases.values() if not case.is_file}
    # With no suite, nothing else would run a doctest that came with the new code.
    counts_new_ones = not suites and runs_doctests(top_of(project.root))
    paths = []
    for path in patched.paths:
        data = patched.codebase.data(path) if counts_new_ones else patched.old_bytes(path)
        if b">>>" in data and path not in tested and importable_name(project.root / path):
            paths.append(path)
    return paths


def run_doctests(
    comparison: RunComparison,
    paths: Sequence[str],
    plan: PytestPlan,
    required: Sequence[str],
    environment: Mapping[str, str] | None = None,
) -> tuple[Report, CheckResult | None]:
    """Run the doctests of these files, and give the report and the gravest objection.

    The `required` ones must pass. The others must do no worse than before.
    """
    patched, runner = comparison.patched, comparison.project.runner
    arguments = ["--doctest-modules", *map(as_argument, paths)]
    after = runner.run(patched.files, replace(plan, required=paths, watched=required), arguments, environment)
    before, old = Report(), patched.before_change()
    if any(case.node not in required for case in after.failing):
        before = runner.run(old.files, replace(old.plan(), required=paths), arguments)

    # A doctest that the model made up counts only where the project would run it, or in place of an old one.
    has_lost_one = any(case.node not in after.cases for case in before.passing)
    is_run_by_project = runs_doctests(top_of(patched.project.root))
    counts_new_ones = has_lost_one or is_run_by_project
    # One that nobody runs, and that failed on written code, is an illustration. It may show today's date.
    illustrations = set()
    if not (is_run_by_project or (patched.subject and patched.subject.is_unwritten)):
        illustrations = {case.node for case in before.failing if not case.stopped_at_stub}
    own = own_doctest(patched) if patched.subject and patched.subject.is_stub_with_doctest else ""
    counted = []
    for case in after.cases.values():
        is_excused = case.node in illustrations or (case.node == own and _only_illustrates(case))
        if case.node in required or ((counts_new_ones or case.node in before.cases) and not is_excused):
            counted.append(case)
    before = before.with_only(case for case in before.cases.values() if case.node in after.cases)
    objections = comparison.objections(before, after.with_only(counted), required)
    passed = {case.node for case in after.passing}
    objection = gravest(
        objections or [unconfirmed(f"pytest didn't run {node}") for node in {*required} - passed]
    )
    # The sandbox forgives a spelling or a rounding that doctest doesn't.
    return after, objection and replace(objection, conclusive=False)


def run_own_doctest(patched: PatchedProject, plan: PytestPlan) -> tuple[Report, CheckResult | None]:
    """For a function that is checked as it stands: run its docstring, which may only illustrate."""
    node = own_doctest(patched)
    plan = replace(plan, only=[node], required=[node])
    report = patched.project.runner.run({}, plan, ["--doctest-modules", as_argument(patched.paths[0])])
    case = report.cases.get(node)
    if case and case.is_bad and not _only_illustrates(case):
        return report, unconfirmed(f"its doctest fails: {case.message}")
    return report, None


def _only_illustrates(case: Case) -> bool:
    """Whether a doctest uses names that it never defines. A NameError in the code itself is no such case."""
    return case.failed_with(NameError) and THE_CHANGE not in case.stack
