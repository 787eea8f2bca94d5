"""The files that would be written: the code in the project's style, and the examples as its tests."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.checks import Check, CheckResult, Doctest, Job, Outcome, Pytest, Statements
from specloom.core.finding import Omission
from specloom.core.patch import Patch
from specloom.project.check_runner import CheckRunner
from specloom.project.example_tests import (
    ExampleTests,
    Runnable,
    place_example_tests,
    runnable_among,
    with_likely_tolerance,
)
from specloom.project.patched_project import PatchedProject
from specloom.project.placing_tests import free_name
from specloom.project.project_copy import ProjectCopy
from specloom.project.style import Style
from specloom.project.testfile import Checked
from specloom.project.testing.final_check import NO_PYTEST, FinalCheck
from specloom.project.testing.seeds_and_zones import run_examples_afresh
from specloom.python.syntax import module_of
from specloom.spec.jobs import job_of


@dataclass(frozen=True)
class Deliverable:
    """The files to write, the code first, and what the final check says of these very bytes."""

    patch: Patch
    result: CheckResult
    # What of the reply the files leave out.
    omissions: tuple[Omission, ...] = ()


def make_deliverable(
    patched: PatchedProject, examples: Sequence[Check], runner: CheckRunner, final: FinalCheck
) -> Deliverable:
    """Format a patch, add the examples' test file, and put them through the final check."""
    project = patched.project
    patched = patched.with_patch(
        patched.patch.with_files({path: _restyle(patched, path) for path in patched.patch.to_bytes()})
    )
    checks = [check for check in runnable_among(examples) if not _stays_in_docstring(check, patched)]
    if not checks:
        return Deliverable(patched.patch, final.run(patched, {}))

    tests = place_example_tests(patched, checks, final.scope.tests_path, runner.tests_dir)
    test_file, result = _try_test_files(tests, _prepare_for_test_file(checks, patched, runner), final)
    (path,) = test_file
    if result == NO_PYTEST and patched.subject and not project.snapshot.test_modules:
        result = _check_without_pytest(patched, examples, runner, final)
    elif _breaks_another_test(result, project.relative(path)):
        # The examples may leave something behind, as `asyncio.run` leaves no event loop.
        apart = (
            final.run(patched, test_file, delivers_examples=False)
            if _passes_alone(result, patched, runner)
            else result
        )
        if apart.passed:
            note = f"Your examples were not saved as a test file, since {result.test} fails after it."
            return Deliverable(patched.patch, replace(apart, output=f"{note}\n{apart.output}".strip()))
    return Deliverable(patched.patch.with_files({project.relative(path): test_file[path]}), result)


def _try_test_files(
    tests: ExampleTests, checked: Sequence[Checked], final: FinalCheck
) -> tuple[dict[Path, bytes], CheckResult]:
    """Take the plainest way of importing the code with which pytest can load the test file."""
    project = tests.patched.project
    for text in tests.texts(checked, joined=True):
        data = style_for(project, tests.path).test_file(tests.path, text).encode()
        path = tests.path if final.scope.saves_tests else free_name(project.snapshot, tests.path, data)
        result = final.run(tests.patched, {path: data})
        if result.test != project.relative(path):
            break
    return {path: data}, result


def _breaks_another_test(result: CheckResult, test_file: str) -> bool:
    return "::" in result.test and not result.test.startswith(f"{test_file}::")


def _passes_alone(result: CheckResult, patched: PatchedProject, runner: CheckRunner) -> bool:
    return runner.run_in_pytest(Job("", (Pytest((result.test,)),)), patched)[0].passed


def _restyle(patched: PatchedProject, path: str) -> bytes:
    codebase, file = patched.codebase, patched.project.root / path
    if file.suffix != ".py":
        return codebase.data(path)
    style = style_for(patched.project, file)
    return style.changed_bytes(file, patched.old_bytes(path), codebase.data(path), codebase.encoding(path))


def style_for(project: ProjectCopy, file: Path) -> Style:
    return Style.for_file(project.runner.sandbox, project.runner.place, file, project.snapshot.root)


def _stays_in_docstring(check: Runnable, patched: PatchedProject) -> bool:
    """Whether it is one of a stub's doctests, which stay in its file and need no copy."""
    subject = patched.subject
    if not (subject and subject.is_stub_with_doctest and isinstance(check, Doctest)):
        return False
    return any(
        example.check == check and example.origin == "requirement" for example in subject.task.examples
    )


def _prepare_for_test_file(
    checks: Sequence[Runnable], patched: PatchedProject, runner: CheckRunner
) -> list[Checked]:
    """Give a tolerance to the examples that need one, and turn doctests into asserts where they pass so."""
    if not (patched.subject and runner.uses_forks):
        return list(map(with_likely_tolerance, checks))
    plain_checks = list(map(_as_assert, checks))
    results = runner.run_in_fork(job_of(patched.subject.task, "", plain_checks), patched)
    prepared = []
    for original, plain, result in zip(checks, plain_checks, results, strict=True):
        if not result.passed:
            prepared.append(Checked(original, False))
        elif isinstance(plain, Doctest) and result.approximate:
            # As Python shows it now: an exception has its module's name in front.
            session = result.got.join(plain.session.rsplit(result.expected, 1))
            prepared.append(Checked(replace(plain, session=session), True))
        else:
            prepared.append(Checked(plain, result.approximate))
    return prepared


def _as_assert(check: Runnable) -> Runnable:
    if isinstance(check, Doctest) and isinstance(module_of(check.source).body[-1], ast.Assert):
        return Statements(re.sub(r" == (?=(?:True|False|None)\Z)", " is ", check.source))
    return check


def _check_without_pytest(
    patched: PatchedProject, examples: Sequence[Check], runner: CheckRunner, final: FinalCheck
) -> CheckResult:
    """With neither pytest nor tests, the examples alone are all that the user could run."""
    assert patched.subject
    (file,) = patched.paths
    job = job_of(patched.subject.task, patched.codebase.text(file), examples)
    job = replace(job, place=runner.place_for(patched, file))
    # A fork sees only its own file's checkpoints.
    obligations = [replace(duty, readers=()) for duty in final.obligations(patched)]
    result = run_examples_afresh(patched.project.runner.sandbox, job, obligations)
    if result.outcome is Outcome.PASSED:
        return replace(result, output=f"The test file was not run: {NO_PYTEST.got}.")
    return result
