"""The functions of a candidate that evidence is gathered on."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from specloom.core.candidate import Candidate
from specloom.core.task import Task
from specloom.evidence.under_test import Run, UnderTest, calls_shown, header_in
from specloom.inputs.templates import Callee
from specloom.python.codebase import Codebase
from specloom.python.definitions import role_of
from specloom.python.members import Member, member_named, members_of, resolve
from specloom.python.syntax import Function, mentioned, module_of
from specloom.runtime.context import Context
from specloom.spec.example_names import imports_in
from specloom.spec.examples.parser import source_of
from specloom.spec.targets import written_task

MOST_FUNCTIONS = 8


def functions_written(
    candidate: Candidate, task: Task, context: Context, seeds: Sequence[str] = ()
) -> list[UnderTest]:
    """Set up the task's function in a candidate, or else those methods of its class that the examples use."""
    if task.kind != "function" or not (candidate.patch or task.path):
        return []
    codebase, run = context.codebase_with(candidate.patch), runner_of(candidate, context)
    functions = functions_for(task, codebase, task.path or candidate.patch.files[0][0], run, seeds)
    return [replace(function, remembered=context.generated) for function in functions]


def functions_for(
    task: Task, codebase: Codebase, path: str, run: Run, seeds: Sequence[str] = ()
) -> list[UnderTest]:
    """Set up the task's function in one file of a codebase, as `functions_written` does for a candidate."""
    member = member_named(codebase, path, task.qualified_name)
    if not member:
        return []
    if isinstance(member.node, Function):
        function = UnderTest(task, codebase, member, run, seeds=seeds)
        if task.path:
            # The user wrote this function, so all its parameters and annotations count.
            return [function]
        if header := header_in(task.stub):
            return [replace(function, arguments=header.args)]
        are_calls_shown = bool(calls_shown(task) or seeds)
        return [replace(function, arguments=_as_called(member.node.args, are_calls_shown))]
    used = mentioned(*(module_of(source_of(example)) for example in task.examples))
    methods = [
        method
        for method in functions_in(codebase, path)
        if method.owner == member and method.own_name in used
    ]
    # One that gives a result shows the most.
    methods.sort(key=lambda method: not Callee(method).has_result)
    return [
        UnderTest(replace(task, owner=task.name, name=method.own_name), codebase, method, run)
        for method in methods[:MOST_FUNCTIONS]
    ]


def function_changed(member: Member, candidate: Candidate, task: Task, context: Context) -> UnderTest:
    """Set up one function of a change, with none of the task's claims."""
    codebase, run = context.codebase_with(candidate.patch), runner_of(candidate, context)
    return replace(function_at(member, codebase, task, run), remembered=context.generated)


def function_at(member: Member, codebase: Codebase, task: Task, run: Run) -> UnderTest:
    """Set up any function of a project, with the task's examples that name it. Its docstring gives seeds."""
    text, owner = codebase.text(member.path), member.name.rpartition(".")[0]
    documented = written_task(text, owner, member.own_name, ())
    given = [
        example for example in task.examples if member.own_name in mentioned(module_of(source_of(example)))
    ]
    own_task = replace(documented, examples=tuple(given), imports=tuple(imports_in(text).values()))
    return UnderTest(own_task, codebase, member, run, seeds=list(map(source_of, documented.examples)))


def functions_in(codebase: Codebase, path: str) -> list[Member]:
    """List the functions and methods of a source file that can be called by name."""
    if not path.endswith(".py") or codebase.is_test(path):
        return []
    by_name = {}
    for member in members_of(codebase, path):
        if isinstance(member.node, Function) and not role_of(member.node):
            by_name[member.name] = member
    return list(by_name.values())


def function_named(names: Sequence[str], codebase: Codebase, near: Sequence[str]) -> Member | None:
    """Find the first of these functions that the files `near` define or import, or else that any defines.

    A name that starts with a dot is a method's.
    """
    for name, path in itertools.product(names, near):
        meant = resolve(codebase, path, name) if path.endswith(".py") else ""
        if isinstance(meant, Member) and meant in functions_in(codebase, meant.path):
            return meant
    for paths in (near, codebase.sources):
        for name, path in itertools.product(names, paths):
            own_name = name.lstrip(".")
            if f"def {own_name}(".encode() not in codebase.data(path):
                continue
            for member in functions_in(codebase, path):
                if member.own_name == own_name and bool(member.owners) == name.startswith("."):
                    return member
    return None


def runner_of(candidate: Candidate | None, context: Context) -> Run:
    """Give a way to run jobs on a candidate. With none, each job's own program is put in the task's file."""
    return partial(context.run, purpose="survey", candidate=candidate)


def _as_called(arguments: ast.arguments, are_calls_shown: bool) -> ast.arguments:
    """Drop from a model's signature the options that it added, or its annotations if calls show the types."""
    positional = [*arguments.posonlyargs, *arguments.args]
    if are_calls_shown:
        kept = [ast.arg(parameter.arg) for parameter in positional]
    else:
        kept = positional[: len(positional) - len(arguments.defaults)]
    return ast.arguments([], kept, arguments.vararg, [], [], None, [])
