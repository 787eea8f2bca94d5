"""Finding, before any model is called, what no reply could make pass."""

from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.checks import Job, Outcome, Statements
from specloom.core.errors import InputError
from specloom.core.ports import Sandbox
from specloom.core.task import Task
from specloom.project.sandboxes import ProjectSandbox
from specloom.spec.examples.collect import find_examples
from specloom.spec.jobs import job_for


def check_preamble(task: Task, sandbox: Sandbox) -> None:
    """No reply could pass if the stub's own code, or an example's import, fails."""
    job = Job(task.preamble, (Statements("pass"),), helpers=job_for(task, "").helpers, seconds=30)
    if (job.program or job.helpers) and not (result := sandbox.run(job)[0]).passed:
        raise InputError(
            f"The code around the function doesn't run: {result.detail}."
            + advice(
                " Name an interpreter that has its packages with {python}, or use {into} for code"
                " that imports a project's own files."
            )
        )


def with_usable_examples(sandbox: ProjectSandbox) -> Task:
    """Without a docstring's examples that fail whatever the code. Any other such example is refused."""
    subject = sandbox.subject
    task = subject.task
    if not subject.is_spliced:
        check_preamble(task, sandbox)
        return task
    given = [example for example in task.examples if example.origin != "tests"]
    if task.examples and not given:
        return task
    if failure := sandbox.import_failure:
        if not sandbox.through_pytest([Statements(task.owner or task.name)], subject.before)[0].passed:
            raise InputError(
                f"{subject.target.path} can't be imported in the sandbox: {failure.detail}. "
                + (
                    subject.snapshot.missed_in(failure.detail, failure.raised)
                    or advice("Fix that, or name an interpreter that has its packages with {python}.")
                )
            )
        return task
    # The old code may be what hangs, and an import is all that is asked about here.
    job = replace(job_for(replace(task, examples=tuple(given)), ""), seconds=1)
    results = sandbox.in_process(job, subject.before)
    unusable = {
        each: result for each, result in zip(given, results, strict=True) if result.outcome is Outcome.ERROR
    }
    for example, result in unusable.items():
        if example.origin != "requirement":
            raise InputError(
                f"The example {example.text!r} fails whatever the code: {result.got}. Check its imports."
            )
    return replace(task, examples=tuple(each for each in task.examples if each not in unusable))


def unused_doctests(task: Task) -> list[str]:
    used = {example.check for example in task.examples}
    return [
        each.text
        for each in find_examples(task.requirement, task.owner or task.name)
        if each.check not in used
    ]
