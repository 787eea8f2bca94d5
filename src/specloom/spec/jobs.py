"""A program and some checks as a job for the sandbox, with the names that the checks need."""

from collections.abc import Sequence

from specloom.core.checks import Check, Doctest, Evaluate, Job, Statements
from specloom.core.task import Task
from specloom.python.syntax import BUILTINS
from specloom.spec.example_names import origins_of_names


def job_for(task: Task, code: str) -> Job:
    return job_of(task, code, [example.check for example in task.examples])


def job_of(task: Task, code: str, checks: Sequence[Check]) -> Job:
    sources = [
        f"{each.setup}\n{each.expression}" if isinstance(each, Evaluate) else each.source
        for each in checks
        if isinstance(each, Evaluate | Statements | Doctest)
    ]
    imports, taken = origins_of_names(task, sources)
    named = [task.top_name, *BUILTINS.intersection(taken)]
    return Job(code, tuple(checks), tuple(sorted(set(filter(None, named)))), helpers="\n".join(imports))
