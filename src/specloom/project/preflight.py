"""Finding, before any model is called, what no reply for one definition could make pass."""

import os
from collections.abc import Callable
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.checks import CheckResult, Job, Outcome, Statements
from specloom.core.errors import InputError
from specloom.core.task import Task
from specloom.project.check_runner import SECONDS_TO_IMPORT, CheckRunner
from specloom.project.placing_tests import free_name
from specloom.project.project_copy import ProjectCopy
from specloom.project.scope import Scope
from specloom.spec.examples.collect import find_examples
from specloom.spec.jobs import job_for


def refuse_broken_preamble(task: Task, run: Callable[[Job], tuple[CheckResult, ...]]) -> None:
    """Raise `InputError` if the stub's own code, or an example's import, fails."""
    job = Job(
        task.preamble, (Statements("pass"),), helpers=job_for(task, "").helpers, seconds=SECONDS_TO_IMPORT
    )
    if not (job.program or job.helpers):
        return
    (result,) = run(job)
    if not result.passed:
        remedy = advice(
            " Name an interpreter that has its packages with {python}, or use {into} for code"
            " that imports a project's own files."
        )
        raise InputError(f"The code around the function doesn't run: {result.detail}." + remedy)


def refuse_uncheckable_function(task: Task, scope: Scope, project: ProjectCopy) -> None:
    """For `check`: raise `InputError` if the function isn't in the copy, or its test file can't be saved."""
    assert scope.target
    if task.path not in project.codebase.paths:
        raise InputError(
            f"{scope.target.path} may hold secrets, so it is withheld from the sandbox. Move the function."
        )
    path = scope.tests_path
    is_new = path and scope.saves_tests and not os.path.lexists(path)
    if path and is_new and free_name(project.snapshot, path.resolve(), b"") != path.resolve():
        raise InputError(
            f"pytest can't tell {path} from the project's other {path.name}. Choose another name."
        )


def drop_unusable_examples(task: Task, runner: CheckRunner) -> Task:
    """Drop a docstring's examples that fail whatever the code. Any other such example raises `InputError`."""
    subject = runner.old.subject
    assert subject
    if not subject.is_spliced:

        def run_as_file(job: Job) -> tuple[CheckResult, ...]:
            patch = runner.old.project.patch_of({subject.path: job.program.encode()})
            return runner.run_in_fork(job, runner.old.with_patch(patch))

        refuse_broken_preamble(task, run_as_file)
        return task

    given = tuple(example for example in task.examples if example.origin != "tests")
    if task.examples and not given:
        return task
    if runner.import_failure:
        runner.refuse_unless_importable()
        return task

    # The old code may be what hangs, and an import is all that is asked about here.
    job = replace(job_for(replace(task, examples=given), ""), seconds=1)
    unusable = []
    for example, result in zip(given, runner.run_in_fork(job, runner.old), strict=True):
        if result.outcome is not Outcome.ERROR:
            continue
        if example.origin != "requirement":
            raise InputError(
                f"The example {example.text!r} fails whatever the code: {result.got}. Check its imports."
            )
        unusable.append(example)
    return replace(task, examples=tuple(example for example in task.examples if example not in unusable))


def unused_doctests(task: Task) -> list[str]:
    """The text of each example in the stub's docstring that is not among the task's."""
    used = {example.check for example in task.examples}
    found = find_examples(task.requirement, task.owner or task.name)
    return [example.text for example in found if example.check not in used]
