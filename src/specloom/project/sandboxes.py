"""Sandboxes for `solve`. Stages send them programs, and can't tell where those are put."""

import ast
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from specloom.core.checks import Check, CheckResult, Doctest, FinalRun, Job, Outcome, Pytest, Statements
from specloom.core.draft import Omission
from specloom.project.final import FinalCheck
from specloom.project.guards import limit_after
from specloom.project.judgement import gravest, unconfirmed
from specloom.project.layout import import_root, importing, is_test_file
from specloom.project.pytests import Files, Report, as_argument, with_files
from specloom.project.style import Style
from specloom.project.subject import Subject
from specloom.project.testfile import Checked, Loading, name_of_test, pytest_file
from specloom.project.variation import under_variations
from specloom.sandbox.pool import SandboxPool
from specloom.source.syntax import module_of, names_defined
from specloom.stages.verify import job_of

# What a run of pytest is charged, beyond its tests, where a search has a limit on time.
PYTEST_START_SECONDS = 0.5


@dataclass(frozen=True)
class BareSandbox:
    """For code that goes into no file."""

    pool: SandboxPool

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        if not (job.checks and isinstance(final := job.checks[0], FinalRun)):
            return self.pool.run(job)

        def attempt(seed: int, zone: str | None) -> CheckResult | None:
            results = self.pool.run_afresh(replace(job, checks=final.examples), seed, zone)
            return gravest([result for result in results if not result.passed])

        failure = under_variations(job.program, attempt) if final.examples else None
        return (failure or CheckResult(Outcome.PASSED),)


@dataclass(frozen=True)
class Deliverable:
    files: Files
    result: CheckResult
    omissions: tuple[Omission, ...] = ()


@dataclass(frozen=True)
class ProjectSandbox:
    """Each program stands in its file, in its project."""

    final: FinalCheck
    style: Style
    # What the test file is called, if that name is free. None where none is written.
    usual_tests: Path | None
    # The docstring has examples that run nowhere, so doctest can't be asked about the rest.
    unusable_doctests: bool = False
    _deliverables: dict[tuple[str, tuple[Check, ...]], Deliverable] = field(default_factory=dict)
    # Importing a project can take seconds, so no job does it twice.
    _results: dict[Job, tuple[CheckResult, ...]] = field(default_factory=dict)

    @property
    def subject(self) -> Subject:
        return self.final.judgement.subject

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        if refusal := self._refusal(job.program):
            return (refusal,) * len(job.checks)
        if job.checks and isinstance(final := job.checks[0], FinalRun):
            return (self.deliverable(job.program, final.examples).result,)
        files = {self.subject.path: self.subject.file_with(job.program)}
        others: tuple[Check, ...] = tuple(check for check in job.checks if not isinstance(check, Pytest))
        results = dict(zip(others, self._examples(replace(job, checks=others), files), strict=False))
        tests = [check for check in job.checks if isinstance(check, Pytest)]
        is_first = not (self._deliverables or job.observe or job.stop_at_failure)
        if tests and is_first and self.final.is_quick and all(each.passed for each in results.values()):
            # If it passes, the final run has shown all that a run of these tests alone would.
            passed = self.deliverable(job.program, job.checks).result.passed
            results.update(dict.fromkeys(tests if passed else (), CheckResult(Outcome.PASSED)))
        if (
            tests
            and tests[0] not in results
            and not (job.stop_at_failure and any(not each.passed for each in results.values()))
        ):
            results.update(zip(tests, self._specifying(tests, files, job.observe), strict=True))
        found = [results[check] for check in job.checks if check in results]
        # Whoever stops at a failure looks for it at the end.
        return tuple(sorted(found, key=lambda each: not each.passed) if job.stop_at_failure else found)

    def deliverable(self, code: str, examples: tuple[Check, ...]) -> Deliverable:
        """The files as they would be written, and what the user's pytest says of them."""
        if (code, examples) not in self._deliverables:
            checked = self._checked_files(code, examples)
            self._deliverables[code, examples] = replace(checked, omissions=self.subject.omissions_from(code))
        return self._deliverables[code, examples]

    def in_process(self, job: Job, files: Files) -> tuple[CheckResult, ...]:
        runner, data = self.final.runner, files.get(self.subject.path, self.subject.target.original)
        placed = replace(job, program=self.subject.text_of(data), place=with_files(runner.place, files))
        if placed not in self._results:
            self._results[placed] = runner.sandbox.run(placed)
        return self._results[placed]

    @cached_property
    def import_failure(self) -> CheckResult | None:
        """Of the file as it was, outside pytest."""
        if not self.subject.is_spliced:
            return None
        (result,) = self.in_process(Job("", (Statements("pass"),)), self.subject.before)
        is_the_stubs = self.subject.is_unwritten and result.got.startswith("NotImplementedError")
        return None if result.passed or is_the_stubs else result

    def through_pytest(
        self, checks: Sequence[Check], files: Files, observe: str = ""
    ) -> tuple[CheckResult, ...]:
        """For a file that imports only once pytest has set the project up, as Django's models do."""
        subject = self.subject
        runnable = [
            Checked(each, isinstance(each, Statements))
            for each in checks
            if isinstance(each, Statements | Doctest)
        ]
        if len(runnable) != len(checks):
            return (unconfirmed("the file imports only under pytest"),) * len(checks)
        path = (self.usual_tests or subject.path).resolve().with_name("test_specloom_examples.py")
        text = pytest_file(subject.task, runnable, self._loadings(path)[-1])
        file = subject.relative(path)
        plan = replace(subject.plan_for(files), required=[file], observe=observe)
        report = self.final.runner.run({**files, path: text.encode()}, plan, [as_argument(file)])
        nodes = [f"{file}::{name_of_test(subject.task, number)}" for number in range(1, len(checks) + 1)]
        return tuple(
            replace(
                self._result_of(node, report),
                test=each.check.source.rpartition("\n")[2],
                approximate=each.approximate,
            )
            for node, each in zip(nodes, runnable, strict=True)
        )

    def _refusal(self, code: str) -> CheckResult | None:
        target, name = self.subject.target, self.subject.task.name
        try:
            self.subject.file_with(code)
        except UnicodeEncodeError as error:
            cause = (
                f"{error.object[error.start]!r} can't be written in {target.path}, which is {target.encoding}"
            )
            return CheckResult(Outcome.SYNTAX, got=cause)
        if self.subject.is_spliced and name not in names_defined(code):
            return CheckResult(Outcome.RAISED, got=f"NameError: the program doesn't define {name}")
        return None

    def _examples(self, job: Job, files: Files) -> tuple[CheckResult, ...]:
        if job.checks and self.import_failure:
            return self.through_pytest(job.checks, files, job.observe)
        return self.in_process(job, files)

    def _specifying(self, tests: Sequence[Pytest], files: Files, observe: str) -> list[CheckResult]:
        nodes, final = [check.nodes[0] for check in tests], self.final
        limit = limit_after(final.specified_before)
        plan = replace(self.subject.plan_for(files), only=nodes, observe=observe, test_seconds=limit)
        report = final.runner.run(files, plan, [as_argument(final.judgement.specification)])
        return [self._result_of(node, report) for node in nodes]

    def _result_of(self, node: str, report: Report) -> CheckResult:
        file = node.partition("::")[0]
        own = [case for case in report.cases.values() if node in (case.test, case.file) or case.node == file]
        seconds = sum(case.seconds for case in own) + PYTEST_START_SECONDS / max(1, len(report.cases))
        # Code that makes a test skip has not passed it.
        failed = [case for case in own if case.is_bad] or (
            own if all(case.outcome == "skipped" for case in own) else []
        )
        if failed:
            return replace(self.final.judgement.failure(failed[0]), cpu_seconds=seconds)
        if report.fault and (not own or node == file):
            return CheckResult(Outcome.CRASHED, node, got=report.fault, cpu_seconds=seconds)
        return CheckResult(
            Outcome.PASSED if own else Outcome.WRONG, got="" if own else "it didn't run", cpu_seconds=seconds
        )

    def _checked_files(self, code: str, examples: tuple[Check, ...]) -> Deliverable:
        subject = self.subject
        files = {subject.path: self._styled(subject.file_with(code))}
        # A stub's doctests stay in its file, and need no copy.
        staying = {
            each.check
            for each in subject.task.examples
            if each.origin == "requirement" and isinstance(each.check, Doctest) and subject.has_doctest
        }
        given = [each for each in examples if isinstance(each, Statements | Doctest) and each not in staying]
        runs_doctest = subject.has_doctest and not self.unusable_doctests
        if not given:
            return Deliverable(files, self.final.run(code, files, None, runs_doctest))
        checked = self._for_test_file(code, given, files)
        usual = (self.usual_tests or subject.path.with_name(f"test_{subject.path.name}")).resolve()
        for loading in self._loadings(usual):
            tests = self.style.test_file(usual, pytest_file(subject.task, checked, loading)).encode()
            path = self._free_name(usual, tests)
            result = self.final.run(code, {**files, path: tests}, path, runs_doctest)
            if result.test != subject.relative(path):
                break
        return Deliverable({**files, path: tests}, result)

    def _styled(self, data: bytes) -> bytes:
        target = self.subject.target
        if not target.encoding.startswith("utf-8"):
            return data
        old, new = target.original.decode(target.encoding), data.decode(target.encoding)
        return self.style.changed_file(self.subject.path, old, new).encode(target.encoding)

    def _for_test_file(self, code: str, given: Sequence[Statements | Doctest], files: Files) -> list[Checked]:
        """A doctest becomes a plain assert, where it shows a value and that assert passes."""
        plain = [Statements(each.source) if _ends_in_assert(each.source) else each for each in given]
        results = self._examples(job_of(self.subject.task, code, plain), files)
        checked = [Checked(each, result.approximate) for each, result in zip(plain, results, strict=True)]
        return [
            each if result.passed else Checked(original, False)
            for each, result, original in zip(checked, results, given, strict=True)
        ]

    def _loadings(self, tests: Path) -> list[Loading]:
        """The plainest first. The last works wherever pytest is started."""
        subject = self.subject
        if not subject.module:
            return [Loading("", path=os.path.relpath(subject.path, tests.parent))]
        root = import_root(subject.path)
        from_root = Loading(subject.module, import_root=os.path.relpath(root, tests.parent))
        imports_it = importing(subject.module.partition(".")[0])
        is_usual = any(
            imports_it.search(text) for path, text in subject.snapshot.sources.items() if is_test_file(path)
        )
        is_found = not self.final.runner.import_from and (
            root == tests.parent or is_usual or "." in subject.module
        )
        return [Loading(subject.module), from_root] if is_found else [from_root]

    def _free_name(self, usual: Path, tests: bytes) -> Path:
        """pytest can't tell two test files of one name apart, even in different folders."""
        snapshot = self.subject.snapshot
        elsewhere = {path.name for path in snapshot.sources if snapshot.root / path.parent != usual.parent}
        paths = (
            usual.with_stem(f"{usual.stem}_{number}") if number > 1 else usual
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


def _ends_in_assert(source: str) -> bool:
    return any(isinstance(node, ast.Assert) for node in module_of(source).body[-1:])
