"""The files that would be written: the code in the project's style, and the examples as its tests."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.checks import Check, CheckResult, Doctest, Job, Statements
from specloom.core.finding import Omission
from specloom.core.patch import Patch
from specloom.project.checking.final_run import FinalCheck
from specloom.project.checking.seeds_and_zones import examples_varied
from specloom.project.checking.suite_runs import NO_PYTEST
from specloom.project.placing_tests import free_name, loadings_for
from specloom.project.pytest_runner import Files, with_files
from specloom.project.reach import obligations_of
from specloom.project.style import Style
from specloom.project.subject import Subject
from specloom.project.testfile import Checked, Loading, pytest_file
from specloom.python.codebase import Codebase
from specloom.python.syntax import module_of
from specloom.spec.jobs import job_of

RunExamples = Callable[[Job, Files], tuple[CheckResult, ...]]


@dataclass(frozen=True)
class Deliverable:
    # The code first.
    patch: Patch
    result: CheckResult
    omissions: tuple[Omission, ...]

    @property
    def tests(self) -> bytes | None:
        return next(iter([*self.patch.to_bytes().values()][1:]), None)


@dataclass(frozen=True)
class FileMaker:
    final: FinalCheck
    style: Style
    # What the test file is called, if that name is free. None where none is written.
    usual_tests: Path | None
    # The docstring has examples that run nowhere, so doctest can't be asked about the rest.
    unusable_doctests: bool = False

    @property
    def subject(self) -> Subject:
        return self.final.judgement.subject

    def checked_files(
        self, code: str, patch: Patch, examples: Sequence[Check], run: RunExamples
    ) -> Deliverable:
        subject = self.subject
        files = dict(subject.files_of(patch))
        target = subject.target
        files[subject.path] = self.style.changed_bytes(
            subject.path, target.original, files[subject.path], target.encoding
        )
        # A stub's doctests stay in its file, and need no copy.
        staying = {
            each.check
            for each in subject.task.examples
            if each.origin == "requirement" and isinstance(each.check, Doctest) and subject.has_doctest
        }
        given = [each for each in examples if isinstance(each, Statements | Doctest) and each not in staying]
        is_source = any(each.origin == "requirement" for each in subject.task.examples)
        runs_doctest = subject.has_doctest and is_source and not self.unusable_doctests
        if not given:
            result = self.final.run(code, files, None, runs_doctest)
            return Deliverable(subject.patch_of(files), result, subject.omissions_from(code))
        checked = self._for_test_file(code, given, files, run)
        usual = (self.usual_tests or subject.path.with_name(f"test_{subject.path.name}")).resolve()
        for loading in self.loadings(usual):
            tests = self.style.test_file(
                usual, pytest_file(subject.task, checked, loading, subject.test_name)
            ).encode()
            path = free_name(subject.snapshot, usual, tests)
            result = self.final.run(code, {**files, path: tests}, path, runs_doctest)
            if result.test != subject.relative(path):
                break
        if result == NO_PYTEST and not any(map(subject.snapshot.is_test, subject.snapshot.sources)):
            result = self._without_pytest(code, examples, files)
        return Deliverable(subject.patch_of({**files, path: tests}), result, subject.omissions_from(code))

    def _without_pytest(self, code: str, examples: Sequence[Check], files: Files) -> CheckResult:
        """With neither pytest nor tests, the examples alone are all that the user could run."""
        subject, runner = self.subject, self.final.runner
        job = job_of(subject.task, subject.text_of(files[subject.path]), examples)
        path = subject.relative(subject.path)
        codebase = Codebase([path], lambda name: subject.target.original, changed={path: files[subject.path]})
        job = replace(job, place=with_files(runner.place, files))
        result = examples_varied(runner.sandbox, job, code, obligations_of(codebase))
        return (
            replace(result, output=f"The test file was not run: {NO_PYTEST.got}.")
            if result.passed
            else result
        )

    def _for_test_file(
        self, code: str, given: Sequence[Statements | Doctest], files: Files, run: RunExamples
    ) -> list[Checked]:
        """A doctest becomes a plain assert, where it shows a value and that assert passes."""
        plain = [_as_assert(each) for each in given]
        results = run(job_of(self.subject.task, code, plain), files)
        return [
            _as_it_passed(each, result) if result.passed else Checked(original, False)
            for each, result, original in zip(plain, results, given, strict=True)
        ]

    def loadings(self, tests: Path) -> list[Loading]:
        return loadings_for(self.subject, self.subject.path, tests, bool(self.final.runner.import_from))


def _as_assert(check: Statements | Doctest) -> Statements | Doctest:
    if isinstance(check, Doctest) and isinstance(module_of(check.source).body[-1], ast.Assert):
        return Statements(re.sub(r" == (?=(?:True|False|None)\Z)", " is ", check.source))
    return check


def _as_it_passed(check: Statements | Doctest, result: CheckResult) -> Checked:
    if isinstance(check, Doctest) and result.approximate:
        # As Python shows it now: an exception has its module's name in front.
        check = replace(check, session=result.got.join(check.session.rsplit(result.expected, 1)))
    return Checked(check, result.approximate)
