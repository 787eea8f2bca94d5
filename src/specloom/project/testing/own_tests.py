"""Running the tests that a model wrote: on its change and on the old code, or else on mutants."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from specloom.core.checks import CheckResult, Outcome, TryOwnTests
from specloom.core.own_tests import TestsTried, TriedTest
from specloom.core.patch import Patch
from specloom.edits.renames import Renames
from specloom.project.metadata import changes_pytest_settings
from specloom.project.patched_project import PatchedProject
from specloom.project.permissions import is_data_of_tests
from specloom.project.pytest_runner import ASSERTIONS, Case, PytestPlan, Report, Span, files_of_tests
from specloom.project.reach import checkpoints_of, obligations_of
from specloom.project.testing.baseline import SECONDS_TO_HANG
from specloom.project.testing.comparison import failure_of
from specloom.project.testing.deciding import DecidingTests
from specloom.project.testing.diagnosing import diagnose
from specloom.project.testing.mutant_hunt import by_entry, functions_near, hunt_mutants
from specloom.python.members import case_at, support_of
from specloom.python.stand_ins import add_stubs
from specloom.python.syntax import mentioned
from specloom.workers.threads import in_background

# A test that is all that was asked for runs under each of these hash seeds too.
SEEDS = ("1", "2", "3")
CONTROL, EMPTY_TEST = "test_specloom_control.py", b"def test_nothing():\n    pass\n"


def try_own_tests(check: TryOwnTests, patched: PatchedProject) -> CheckResult:
    nodes = list(dict.fromkeys(patched.changed_tests.own))
    tried: list[TriedTest] = []
    if nodes:
        tried = _try_on_mutants(nodes, patched) if check.on_mutants else _try_on_both(nodes, check, patched)
    return CheckResult(Outcome.PASSED, tests_tried=TestsTried(tuple(tried), _alterations(patched)))


def _alterations(patched: PatchedProject) -> tuple[str, ...]:
    """List the old tests, test data and pytest settings that a patch changes."""
    codebase, altered = patched.codebase, list(patched.changed_tests.altered)
    for path in patched.paths:
        old, new = codebase.original.text(path), codebase.text(path)
        is_data = path in codebase.original.paths and is_data_of_tests(patched.project.snapshot, path)
        if changes_pytest_settings(PurePosixPath(path).name, old, new) or (is_data and path not in altered):
            altered.append(path)
    return tuple(altered)


def _try_on_both(nodes: Sequence[str], check: TryOwnTests, patched: PatchedProject) -> list[TriedTest]:
    controls = sorted(set(map(_control_for, nodes)))
    old = patched.with_patch(_tests_on_old_code(patched).with_files(dict.fromkeys(controls, EMPTY_TEST)))
    pending = in_background(lambda: _run([*nodes, *controls], old, PytestPlan()))
    obligations = obligations_of(patched.codebase)
    after = _run(nodes, patched, replace(patched.plan(), checkpoints=checkpoints_of(obligations)))
    before = pending.result()

    entries = {obligation.entry for obligation in obligations}
    # A constant or a template can be used without any changed line being run.
    sources = [path for path in patched.paths if not patched.codebase.is_test(path)]
    is_all_functions = all(entry.is_function_entry for entry in entries) and all(
        any(entry.file == path for entry in entries) for path in sources
    )
    tried, lacking = [], {}
    for node in nodes:
        test, cases = _read_test(node, after, patched), _cases_of(node, after)
        runs_change = not is_all_functions or any(
            case.ran_process or entries & case.reached for case in cases
        )
        failure = _failure_before(node, before, patched)
        if failure:
            is_reported = not check.reported or _is_raised(check.reported, failure, old)
            test = replace(test, failure_before=failure.message, fails_as_reported=is_reported)
            if test.state == "passes" and _lacks_new_name(failure) and not check.reported:
                lacking[node] = cases
        tried.append(replace(test, runs_change=runs_change))

    if any(test.failure_before and test.node not in lacking for test in tried):
        return tried
    catches = _try_on_changed_functions(lacking, patched)
    return [replace(test, catches_mutant=catches.get(test.node)) for test in tried]


def _lacks_new_name(failure: Case) -> bool:
    """Whether a test fails on the old code as any use of a new name would. A stub divides by zero."""
    is_miscalled = any(error.miscalled for error in failure.errors)
    return (
        failure.is_file or is_miscalled or failure.failed_with(ImportError, AttributeError, ZeroDivisionError)
    )


def _try_on_changed_functions(
    tests: Mapping[str, Sequence[Case]], patched: PatchedProject
) -> dict[str, bool]:
    """Say of each test that runs a changed function whether it catches a mutant of one."""
    changed = [member for member in patched.members if not patched.codebase.is_test(member.path)]
    functions = by_entry(changed)
    running = {
        node: cases for node, cases in tests.items() if any(case.reached & functions.keys() for case in cases)
    }
    return hunt_mutants(running, functions, patched, tries_emptied=True)


def _tests_on_old_code(patched: PatchedProject) -> Patch:
    """Make the patch that holds the change's tests, and of its code only stubs for the new names."""
    codebase = patched.codebase
    tests = [path for path in codebase.changed if codebase.is_test(path)]
    code = [path for path in codebase.changed if path.endswith(".py") and path not in tests]
    stubs = add_stubs(codebase.original, codebase, code, tests)
    return Patch.from_bytes({**stubs, **{path: codebase.data(path) for path in tests}})


def _control_for(node: str) -> str:
    """Name a file for an empty test beside this one. If even that fails, every test's set-up is broken."""
    return str(PurePosixPath(node.partition("::")[0]).with_name(CONTROL))


def _failure_before(node: str, before: Report, patched: PatchedProject) -> Case | None:
    """Find how a test fails on the old code. That its file doesn't load counts only if it uses a new name."""
    cases = _cases_of(node, before)
    if any(case.is_bad and not case.is_file for case in _cases_of(_control_for(node), before)):
        return None
    for case in cases:
        if case.is_bad and not case.is_file:
            return case
    test = case_at(patched.codebase, node)
    if not test or any(not case.is_file for case in cases) or not (cases or before.raised):
        return None
    names = mentioned(*(member.node for member in (test, *support_of(patched.codebase, test))))
    if names.isdisjoint(Renames(patched.codebase).brought):
        return None
    return cases[0] if cases else Case(node, "failed", before.last_words, raised=before.raised)


def _is_raised(kind: str, failure: Case, old: PatchedProject) -> bool:
    """Whether a failing test met this exception, even if a command's runner or a server caught it."""
    if failure.ran_process or kind in failure.message or any(error.kind == kind for error in failure.errors):
        return True
    swallowed = diagnose(old, [failure.node], DecidingTests())[0].swallowed
    return bool(swallowed and re.search(rf"\b{kind}\b", swallowed.text))


def _try_on_mutants(nodes: Sequence[str], patched: PatchedProject) -> list[TriedTest]:
    functions = functions_near(nodes, patched.codebase)
    pending = in_background(lambda: [_run(nodes, patched, PytestPlan(), seed) for seed in SEEDS[1:]])
    # With these, the report says whether an exception came through the project's code.
    spans = [Span(path, path, 0, 0) for path in dict.fromkeys(member.path for member in functions.values())]
    first = _run(nodes, patched, PytestPlan(checkpoints=list(functions), spans=spans))
    repeats = [_run(nodes, patched, PytestPlan(), SEEDS[0]), *pending.result()]

    tried = []
    for node in nodes:
        runs = [_read_test(node, report, patched) for report in (first, *repeats)]
        failed = [run for run in runs if run.state != "passes"]
        tried.append(replace(failed[0], state="flaky") if 0 < len(failed) < len(runs) else runs[0])
    passing = {test.node: _cases_of(test.node, first) for test in tried if test.state == "passes"}
    catches = hunt_mutants(passing, functions, patched)
    return [replace(test, catches_mutant=catches.get(test.node)) for test in tried]


def _run(nodes: Sequence[str], patched: PatchedProject, plan: PytestPlan, seed: str = "") -> Report:
    plan = replace(plan, only=nodes, interrupts=True, test_seconds=SECONDS_TO_HANG, in_one_process=True)
    environment = {"PYTHONHASHSEED": seed} if seed else None
    runner = patched.project.runner
    return runner.run_past_crashes(patched.files, plan, files_of_tests(nodes), environment=environment)


def _cases_of(node: str, report: Report) -> list[Case]:
    return [case for case in report.cases.values() if case.is_part_of(node)]


def _read_test(node: str, report: Report, patched: PatchedProject) -> TriedTest:
    cases = _cases_of(node, report)
    for case in cases:
        if case.is_bad:
            failure = failure_of(case, patched.project).got
            return TriedTest(node, "fails" if _is_finding(case) else "broken", failure)
    if any(case.outcome == "passed" for case in cases):
        return TriedTest(node, "passes")
    return TriedTest(
        node,
        "broken",
        "it was skipped, or expected to fail" if cases else report.fault or "pytest didn't run it",
    )


def _is_finding(case: Case) -> bool:
    """Whether a failure may be the code's fault: an assertion, a hang, or an exception from within it."""
    return not case.is_file and (case.raised_in_file or case.has_hung or case.failed_with(*ASSERTIONS))
