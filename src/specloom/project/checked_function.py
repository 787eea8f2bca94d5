"""The function in a copy of its project, ready to be run."""

from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from specloom.core.checks import CheckResult, Job
from specloom.core.errors import InputError
from specloom.core.patch import Patch
from specloom.core.task import Task
from specloom.project.checking.final_run import FinalCheck
from specloom.project.checking.judgement import Judgement
from specloom.project.deliverable import Deliverable, FileMaker
from specloom.project.layout import importable_name, root_of
from specloom.project.opening import Destination, open_around, place_of
from specloom.project.own_tests import OwnTests, run_own_tests
from specloom.project.pytest_runner import Report, Runner
from specloom.project.scope import Scope
from specloom.project.style import Style
from specloom.project.subject import Subject
from specloom.project.target import Target
from specloom.python.codebase import Codebase
from specloom.spec.example_names import imports_in
from specloom.system.settings import Settings
from specloom.workers.threads import in_background


@dataclass(frozen=True)
class OpenFunction:
    subject: Subject
    runner: Runner
    codebase: Codebase
    own_tests: Future[OwnTests]
    # Where its test file goes, or would go.
    tests_path: Path

    @property
    def task(self) -> Task:
        return self.subject.task

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        return self.runner.sandbox.run(replace(job, place=self.runner.place, patch=Patch()))

    def as_test_file(self, task: Task) -> Deliverable:
        """Of the task's examples, with what the user's own pytest says of it."""
        subject, runner = replace(self.subject, task=task), self.own_tests.result().runner
        final = FinalCheck(runner, Judgement(subject, False, ""), (), Report(), changes_target=False)
        style = Style.for_file(runner.sandbox, runner.place, subject.path, subject.snapshot.root)
        return FileMaker(final, style, self.tests_path).checked_files(
            subject.target.text,
            subject.patch_of({subject.path: subject.target.original}),
            [each.check for each in task.examples],
            lambda job, files: self.run(job),
        )


def open_function(
    file: Target, task: Task, reference: Path | None, tests_path: Path, settings: Settings, stack: ExitStack
) -> OpenFunction:
    root = root_of(file.path.resolve())
    read = [reference] if reference else []
    snapshot, pool = open_around(
        Destination(file, True, tests_path, None, False), root, settings, stack, read
    )
    task = replace(task, imports=tuple(imports_in(file.text).values()))
    subject = Subject(root, snapshot, task, file, importable_name(file.path.resolve()), {}, is_spliced=False)
    runner, codebase = Runner(pool, place_of(subject, has_doctest=True)), Scope(root, snapshot).codebase()
    if task.path not in codebase.paths:
        raise InputError(
            f"{file.path} may hold secrets, so it is withheld from the sandbox. Move the function."
        )
    own_tests = in_background(partial(run_own_tests, subject, runner))
    return OpenFunction(subject, runner, codebase, own_tests, tests_path)
