"""Sandboxes for `solve`. Stages send them programs, and can't tell where those are put."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from specloom.core.cached import cached_property
from specloom.core.checks import (
    Check,
    CheckResult,
    Doctest,
    FinalRun,
    Job,
    Outcome,
    Pytest,
    Statements,
    Trials,
)
from specloom.core.patch import LONE_FILE, Patch
from specloom.core.raised import Raised
from specloom.project.checking.comparison import unconfirmed
from specloom.project.checking.final_run import FinalCheck
from specloom.project.checking.regression import limit_after
from specloom.project.checking.seeds_and_zones import examples_varied
from specloom.project.deliverable import Deliverable, FileMaker
from specloom.project.pytest_runner import Files, as_argument, with_files
from specloom.project.reach import obligations_of
from specloom.project.scope import Scope
from specloom.project.subject import Subject
from specloom.project.testfile import Checked, pytest_file
from specloom.project.trials import run_trials
from specloom.python.codebase import Codebase
from specloom.python.syntax import names_defined
from specloom.sandbox.pool import SandboxPool


@dataclass(frozen=True)
class BareSandbox:
    """For code that goes into no file."""

    pool: SandboxPool
    # The code that the user gave, which is no part of the change.
    given: str = ""

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        if not (job.checks and isinstance(final := job.checks[0], FinalRun)):
            return self.pool.run(job)

        codebase = Codebase([LONE_FILE], lambda name: self.given.encode()).with_patch(
            Patch.alone(job.program)
        )
        examples = replace(job, checks=final.examples)
        return (examples_varied(self.pool, examples, job.program, obligations_of(codebase)),)


@dataclass(frozen=True)
class ProjectSandbox:
    """Each program stands in its file, in its project."""

    maker: FileMaker
    _deliverables: dict[tuple[str, Patch, tuple[Check, ...]], Deliverable] = field(default_factory=dict)
    # Importing a project can take seconds, so no job does it twice.
    _results: dict[Job, tuple[CheckResult, ...]] = field(default_factory=dict)

    @property
    def final(self) -> FinalCheck:
        return self.maker.final

    @property
    def subject(self) -> Subject:
        return self.maker.subject

    def codebase(self) -> Codebase:
        return Scope(self.subject.root, self.subject.snapshot).codebase()

    def patch_for(self, program: str) -> Patch:
        return patch if isinstance(patch := self._placed(program), Patch) else Patch()

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        if not isinstance(patch := job.patch or self._placed(job.program), Patch):
            return (patch,) * len(job.checks)
        if job.checks and isinstance(final := job.checks[0], FinalRun):
            return (self.deliverable(job.program, patch, final.examples).result,)
        files = self.subject.files_of(patch)
        if job.checks and isinstance(trials := job.checks[0], Trials):
            return (run_trials(trials, job.seconds, self.final.runner, self.subject, files),)
        others: tuple[Check, ...] = tuple(check for check in job.checks if not isinstance(check, Pytest))
        results = dict(zip(others, self._examples(replace(job, checks=others), files), strict=False))
        tests = [check for check in job.checks if isinstance(check, Pytest)]
        is_first = not (self._deliverables or job.observe or job.stop_at_failure)
        if tests and is_first and self.final.is_quick and all(each.passed for each in results.values()):
            # If it passes, the final run has shown all that a run of these tests alone would.
            passed = self.deliverable(job.program, patch, job.checks).result.passed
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

    def deliverable(self, code: str, patch: Patch, examples: tuple[Check, ...]) -> Deliverable:
        """The files as they would be written, and what the user's pytest says of them."""
        if (key := (code, patch, examples)) not in self._deliverables:
            self._deliverables[key] = self.maker.checked_files(code, patch, examples, self._examples)
        return self._deliverables[key]

    def in_process(self, job: Job, files: Files) -> tuple[CheckResult, ...]:
        runner, data = self.final.runner, files.get(self.subject.path, self.subject.target.original)
        place = with_files(runner.place, files)
        placed = replace(job, program=self.subject.text_of(data), place=place, patch=Patch())
        if placed not in self._results:
            self._results[placed] = runner.sandbox.run(placed)
        return self._results[placed]

    @cached_property
    def import_failure(self) -> CheckResult | None:
        """Of the file as it was, outside pytest."""
        if not self.subject.is_spliced:
            return None
        (result,) = self.in_process(Job("", (Statements("pass"),)), self.subject.before)
        is_the_stubs = self.subject.is_unwritten and result.raised and result.raised.stopped_at_stub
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
        path = (self.maker.usual_tests or subject.path).resolve().with_name("test_specloom_examples.py")
        text = pytest_file(
            subject.task, runnable, self.maker.loadings(path)[-1], subject.test_name, joined=False
        )
        file = subject.relative(path)
        plan = replace(subject.plan_for(files), required=[file], observe=observe)
        report = self.final.runner.run({**files, path: text.encode()}, plan, [as_argument(file)])
        nodes = [f"{file}::{subject.test_name.format(number)}" for number in range(1, len(checks) + 1)]
        return tuple(
            replace(
                self.final.judgement.result_of(node, report),
                test=each.check.source.rpartition("\n")[2],
                approximate=each.approximate,
            )
            for node, each in zip(nodes, runnable, strict=True)
        )

    def _placed(self, code: str) -> Patch | CheckResult:
        """The task's file with `code` in it, or why it can't go there."""
        target, name = self.subject.target, self.subject.task.name
        try:
            data = self.subject.file_with(code)
        except UnicodeEncodeError as error:
            cause = (
                f"{error.object[error.start]!r} can't be written in {target.path}, which is {target.encoding}"
            )
            return CheckResult(Outcome.SYNTAX, got=cause)
        if self.subject.is_spliced and name not in names_defined(code):
            raised = Raised("NameError", ("NameError", "Exception", "BaseException"), miscalled=name)
            return CheckResult(
                Outcome.RAISED, got=f"NameError: the program doesn't define {name}", raised=raised
            )
        return self.subject.patch_of({self.subject.path: data})

    def _examples(self, job: Job, files: Files) -> tuple[CheckResult, ...]:
        if job.checks and self.import_failure:
            return self.through_pytest(job.checks, files, job.observe)
        return self.in_process(job, files)

    def _specifying(self, tests: Sequence[Pytest], files: Files, observe: str) -> list[CheckResult]:
        nodes, final = [check.nodes[0] for check in tests], self.final
        limit = limit_after(final.specified_before)
        plan = replace(self.subject.plan_for(files), only=nodes, observe=observe, test_seconds=limit)
        report = final.runner.run(files, plan, [as_argument(final.judgement.specification)])
        return [self.final.judgement.result_of(node, report) for node in nodes]
