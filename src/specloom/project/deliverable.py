"""The files that would be written: the code in the project's style, and the examples as its tests."""

import ast
import itertools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.checks import Check, CheckResult, Doctest, Job, Outcome, Statements
from specloom.core.finding import Omission
from specloom.core.patch import Patch
from specloom.project.checking.final_run import NO_PYTEST, FinalCheck
from specloom.project.checking.seeds_and_zones import examples_varied
from specloom.project.layout import import_root, importing, is_test_file, top_of
from specloom.project.metadata import pytest_settings, strings_at
from specloom.project.pytest_runner import Files, with_files
from specloom.project.style import Style
from specloom.project.subject import Subject
from specloom.project.testfile import Checked, Loading, pytest_file
from specloom.python.syntax import module_of
from specloom.strategies.shared.verify import job_of

RunExamples = Callable[[Job, Files], tuple[CheckResult, ...]]


@dataclass(frozen=True)
class Deliverable:
    # The code first.
    patch: Patch
    result: CheckResult
    omissions: tuple[Omission, ...]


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
        files[subject.path] = self._styled(files[subject.path])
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
            path = self._free_name(usual, tests)
            result = self.final.run(code, {**files, path: tests}, path, runs_doctest)
            if result.test != subject.relative(path):
                break
        if result == NO_PYTEST and not any(map(is_test_file, subject.snapshot.sources)):
            result = self._without_pytest(code, examples, files)
        return Deliverable(subject.patch_of({**files, path: tests}), result, subject.omissions_from(code))

    def _without_pytest(self, code: str, examples: Sequence[Check], files: Files) -> CheckResult:
        """With neither pytest nor tests, the examples alone are all that the user could run."""
        subject, runner = self.subject, self.final.runner
        job = job_of(subject.task, subject.text_of(files[subject.path]), examples)
        failure = examples_varied(runner.sandbox, replace(job, place=with_files(runner.place, files)), code)
        return failure or CheckResult(Outcome.PASSED, output=f"The test file was not run: {NO_PYTEST.got}.")

    def _styled(self, data: bytes) -> bytes:
        target = self.subject.target
        if not target.encoding.startswith("utf-8"):
            return data
        old, new = target.original.decode(target.encoding), data.decode(target.encoding)
        return self.style.changed_file(self.subject.path, old, new).encode(target.encoding)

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
        """The plainest first. The last works wherever pytest is started."""
        subject = self.subject
        if not subject.module:
            return [Loading("", path=os.path.relpath(subject.path, tests.parent))]
        root = import_root(subject.path)
        from_root = Loading(subject.module, import_root=os.path.relpath(root, tests.parent))
        imports_it = importing(subject.module.partition(".")[0])
        tests_import_it = any(
            imports_it.search(text) and "sys.path" not in text
            for path, text in subject.snapshot.sources.items()
            if is_test_file(path)
        )
        options = " ".join(strings_at(pytest_settings(top_of(subject.root)), "addopts"))
        is_inserted = "importlib" not in options and (
            root == import_root(tests) or (root / "conftest.py").exists()
        )
        # `python -m pytest` puts the current folder on the path, and bare `pytest` doesn't.
        may_be_installed = root != subject.root and "." in subject.module
        is_found = not self.final.runner.import_from and (tests_import_it or is_inserted or may_be_installed)
        return [Loading(subject.module), from_root] if is_found else [from_root]

    def _free_name(self, usual: Path, tests: bytes) -> Path:
        """pytest can't tell two test files of one name apart, even in different folders."""
        snapshot = self.subject.snapshot
        elsewhere = {path.name for path in snapshot.sources if snapshot.root / path.parent != usual.parent}
        paths = (
            usual.with_stem(re.sub(r"(?=_tests?$)|$", f"_{number}", usual.stem, count=1))
            if number > 1
            else usual
            for number in itertools.count(1)
        )
        return next(
            path
            for path in paths
            if path.name not in elsewhere
            and (
                not os.path.lexists(path)
                or (path.is_file() and not path.is_symlink() and path.read_bytes() == tests)
            )
        )


def _as_assert(check: Statements | Doctest) -> Statements | Doctest:
    if isinstance(check, Doctest) and isinstance(module_of(check.source).body[-1], ast.Assert):
        return Statements(re.sub(r" == (?=(?:True|False|None)\Z)", " is ", check.source))
    return check


def _as_it_passed(check: Statements | Doctest, result: CheckResult) -> Checked:
    if isinstance(check, Doctest) and result.approximate:
        # As Python shows it now: an exception has its module's name in front.
        check = replace(check, session=result.got.join(check.session.rsplit(result.expected, 1)))
    return Checked(check, result.approximate)
