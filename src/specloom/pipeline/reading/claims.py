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
from specloom.project.naming import Named
from specloom.project.workspace import Workspace
from specloom.python.codebase import NO_FILES, Codebase
from specloom.python.imports import import_for
from specloom.python.syntax import BUILTINS, Function
from specloom.python.tidy import assemble
from specloom.spec.properties import names_used, parameters_shown


def add_claims(task: Task, properties: Sequence[str], like: Named | None, path: Path) -> Task:
    """Add the properties and the reference to a task whose code goes into `path`.

    A task with no signature takes the reference's, or the one that a property shows.
    """
    if not (properties or like):
        return task
    name = task.name or (like.name if like else _first_unknown(names_used(properties)[0]))
    if task.kind != "function" or not name or task.stub.startswith("class"):
        raise InputError(
            advice("{properties} and {like} are about one function.")
            + " Begin the requirement with its signature, as in: mean(xs: list[float]): the average."
        )
    if like and isinstance(like.node, Function):
        parameters = ast.unparse(like.node.args)
    else:
        receiver = ["self"] if task.owner else []
        parameters = ", ".join([*receiver, *parameters_shown(properties, name)])
    stub = task.stub or (f"def {name}({parameters}):" if parameters else "")
    reference = like.as_reference_for(path, task.owner, name) if like else None
    return replace(task, name=name, stub=stub, properties=tuple(properties), reference=reference)


def refuse_unusable_claims(workspace: Workspace) -> None:
    """Raises `InputError` for a property or a reference that no code could be tried on."""
    task, codebase = workspace.task, workspace.codebase()
    if task.kind == "change":
        for typed, names in zip(task.properties, names_used(task.properties), strict=True):
            _refuse_unusable_property(typed, names, task, codebase)
        return
    if not task.has_claims:
        return
    patch = Patch()
    if not task.path:
        patch = workspace.patch_for(assemble(task.preamble, _placeholder(task)))
    check_claims(_function_in(codebase.with_patch(patch), task))
    if task.reference:
        workspace.refuse_unless_loadable(task.reference.text, task.reference.loading, patch)


def _refuse_unusable_property(typed: str, names: Sequence[str], task: Task, codebase: Codebase) -> None:
    """A property of a change may call functions that the change is to add."""
    plain_names = [name for name in names if not name.startswith(".")]
    unknown = _first_unknown(names)
    member = function_named(plain_names if unknown else names, codebase, task.files)
    if member:
        function = function_at(member, codebase, task, lambda job: ())
    elif unknown:
        stub = f"def {unknown}({', '.join(parameters_shown([typed], unknown))}):"
        unwritten = Task("", name=unknown, stub=stub, examples=task.examples)
        function = _function_in(NO_FILES.with_patch(Patch.alone(_placeholder(unwritten))), unwritten)
    else:
        raise InputError(f"The property {typed!r} calls no function of the project. Write it like f(x) >= 0.")
    known = (*function.task.known, *plain_names)
    check_claims(replace(function, task=replace(function.task, properties=(typed,), known=known)))


def _first_unknown(names: Sequence[str]) -> str:
    """Find a name that looks like a function of the user's, and not like a class, a method or a library's."""
    for name in names:
        if name not in BUILTINS and not import_for(name, name) and (name[0].islower() or name[0] == "_"):
            return name
    return ""


def _placeholder(task: Task) -> str:
    """Write the task's function with no real body, so that inputs can be made for it."""
    header = header_in(task.stub or f"def {task.name}(*arguments):")
    assert header
    header.body = [ast.Return(ast.Constant(...))]
    return ast.unparse(header) + "\n"


def _function_in(codebase: Codebase, task: Task) -> UnderTest:
    path = task.path or next(iter(codebase.changed), LONE_FILE)
    functions = functions_for(task, codebase, path, lambda job: ())
    if not functions:
        raise InputError(
            advice("{properties} and {like} are about one function, and ") + f"{task.name} is none."
        )
    return functions[0]
