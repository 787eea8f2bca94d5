"""The functions of a candidate that evidence is gathered on."""

import ast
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
    """The task's function, or those methods of its class that the examples use."""
    if task.kind != "function" or not (candidate.patch or task.path):
        return []
    codebase, run = context.codebase_with(candidate.patch), runner_of(candidate, context)
    found = functions_for(task, codebase, task.path or candidate.patch.files[0][0], run, seeds)
    return [replace(each, remembered=context.generated) for each in found]


def functions_for(
    task: Task, codebase: Codebase, path: str, run: Run, seeds: Sequence[str] = ()
) -> list[UnderTest]:
    member = member_named(codebase, path, task.qualified_name)
    if member and isinstance(member.node, Function):
        is_shown = bool(calls_shown(task) or seeds)
        arguments = _declared_in(task.stub) or _as_called(member.node.args, is_shown)
        if task.path:
            # The user wrote this function, so all its parameters and annotations count.
            return [UnderTest(task, codebase, member, run, seeds=seeds)]
        return [UnderTest(task, codebase, member, run, seeds=seeds, arguments=arguments)]
    used = mentioned(*(module_of(source_of(each)) for each in task.examples))
    methods = [
        each for each in functions_in(codebase, path) if each.owner == member and each.own_name in used
    ]
    # One that gives a result shows the most.
    methods.sort(key=lambda each: not Callee(each).has_result)
    return [
        UnderTest(replace(task, owner=task.name, name=each.own_name), codebase, each, run)
        for each in methods[:MOST_FUNCTIONS]
        if member
    ]


def function_changed(member: Member, candidate: Candidate, task: Task, context: Context) -> UnderTest:
    """Of a change, with none of its claims."""
    function = function_at(
        member, context.codebase_with(candidate.patch), task, runner_of(candidate, context)
    )
    return replace(function, remembered=context.generated)


def function_at(member: Member, codebase: Codebase, task: Task, run: Run) -> UnderTest:
    text, owner = codebase.text(member.path), member.name.rpartition(".")[0]
    own = written_task(text, owner, member.own_name, ())
    given = [each for each in task.examples if member.own_name in mentioned(module_of(source_of(each)))]
    seeds = list(map(source_of, own.examples))
    own = replace(own, examples=tuple(given), imports=tuple(imports_in(text).values()))
    return UnderTest(own, codebase, member, run, seeds=seeds)


def functions_in(codebase: Codebase, path: str) -> list[Member]:
    """Those that can be called by name."""
    members = members_of(codebase, path) if path.endswith(".py") and not codebase.is_test(path) else []
    found = (each for each in members if isinstance(each.node, Function) and not role_of(each.node))
    return list({each.name: each for each in found if len(each.owners) < 2}.values())


def function_named(names: Sequence[str], codebase: Codebase, near: Sequence[str]) -> Member | None:
    """The first that the files `near` define or import, or else that any defines. `.name` is a method."""
    for name in names:
        for meant in (resolve(codebase, path, name) for path in near if path.endswith(".py")):
            if isinstance(meant, Member) and meant in functions_in(codebase, meant.path):
                return meant
    for paths in (near, codebase.sources):
        for name in names:
            own, header = name.lstrip("."), f"def {name.lstrip('.')}(".encode()
            found = (
                each
                for path in paths
                if header in codebase.data(path)
                for each in functions_in(codebase, path)
            )
            if member := next(
                (each for each in found if (each.own_name, bool(each.owners)) == (own, own != name)), None
            ):
                return member
    return None


def runner_of(candidate: Candidate | None, context: Context) -> Run:
    """With no candidate, each job's own program is put in the task's file."""
    return partial(context.run, purpose="survey", candidate=candidate)


def _declared_in(stub: str) -> ast.arguments | None:
    return header.args if (header := header_in(stub)) else None


def _as_called(own: ast.arguments, is_shown: bool) -> ast.arguments:
    """Without the options that a model added, and without its annotations where calls show the types."""
    positional = [*own.posonlyargs, *own.args]
    required = positional[: len(positional) - len(own.defaults)]
    kept = [ast.arg(each.arg) for each in positional] if is_shown else required
    return ast.arguments([], kept, own.vararg, [], [], None, [])
