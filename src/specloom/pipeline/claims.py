"""Reading `--property` and `--like`, and refusing what could never be tried before any model is called."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.patch import LONE_FILE, Patch
from specloom.core.task import Task
from specloom.evidence.functions import function_at, function_named, functions_for
from specloom.evidence.properties import check_claims
from specloom.evidence.under_test import UnderTest, header_in
from specloom.project.naming import Named, check_loading
from specloom.project.opening import Workspace
from specloom.project.sandboxes import ProjectSandbox
from specloom.python.codebase import NO_FILES, Codebase
from specloom.python.imports import import_for
from specloom.python.syntax import BUILTINS, Function
from specloom.python.tidy import assemble
from specloom.spec.properties import names_used, parameters_shown


def with_claims(task: Task, properties: Sequence[str], like: Named | None, path: Path) -> Task:
    """`path` is the code's file. A task with no signature takes the reference's, or what a property shows."""
    if not (properties or like):
        return task
    name = task.name or (like.name if like else _first_unknown(names_used(properties)[0]))
    if task.kind != "function" or not name or task.stub.startswith("class"):
        raise InputError(
            advice("{properties} and {like} are about one function.")
            + " Begin the requirement with its signature, as in: mean(xs: list[float]): the average."
        )
    reference = like.as_reference_for(path, task.owner, name) if like else None
    shown = [*["self"] * bool(task.owner), *parameters_shown(properties, name)]
    parameters = ast.unparse(like.node.args) if like and isinstance(like.node, Function) else ", ".join(shown)
    stub = task.stub or (f"def {name}({parameters}):" if parameters else "")
    return replace(task, name=name, stub=stub, properties=tuple(properties), reference=reference)


def check_claims_in(workspace: Workspace) -> None:
    task, sandbox = workspace.task, workspace.sandbox
    if not task.has_claims:
        return
    code = assemble(task.preamble, _placeholder(task))
    if not isinstance(sandbox, ProjectSandbox):
        check_claims(_unwritten(task, NO_FILES.with_patch(Patch.alone(code))))
        return
    check_claims(_unwritten(task, sandbox.codebase().with_patch(patch := sandbox.patch_for(code))))
    if reference := task.reference:
        check_loading(
            sandbox.subject,
            lambda job: sandbox.run(replace(job, patch=patch)),
            reference.text,
            reference.loading,
        )


def check_claims_of_change(task: Task, codebase: Codebase, named: Sequence[str]) -> None:
    """A property may call functions that the change is to add."""
    for typed, names in zip(task.properties, names_used(task.properties), strict=True):
        plain = [each for each in names if not each.startswith(".")]
        if member := function_named(plain if _first_unknown(names) else names, codebase, named):
            function = function_at(member, codebase, task, lambda job: ())
        elif name := _first_unknown(names):
            new = Task(
                "",
                name=name,
                stub=f"def {name}({', '.join(parameters_shown([typed], name))}):",
                examples=task.examples,
            )
            function = _unwritten(new, NO_FILES.with_patch(Patch.alone(_placeholder(new))))
        else:
            raise InputError(
                f"The property {typed!r} calls no function of the project. Write it like f(x) >= 0."
            )
        known = (*function.task.known, *plain)
        check_claims(replace(function, task=replace(function.task, properties=(typed,), known=known)))


def _first_unknown(names: Sequence[str]) -> str:
    """That looks like a function of the user's, and not like a class, a method or a library's."""
    own = (each for each in names if each not in BUILTINS and not import_for(each, each))
    return next((each for each in own if each[0].islower() or each[0] == "_"), "")


def _placeholder(task: Task) -> str:
    header = header_in(task.stub or f"def {task.name}(*arguments):")
    assert header
    header.body = [ast.Return(ast.Constant(...))]
    return ast.unparse(header) + "\n"


def _unwritten(task: Task, codebase: Codebase) -> UnderTest:
    functions = functions_for(task, codebase, next(iter(codebase.changed), LONE_FILE), lambda job: ())
    if not functions:
        raise InputError(
            advice("{properties} and {like} are about one function, and ") + f"{task.name} is none."
        )
    return functions[0]
