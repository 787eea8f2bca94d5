"""Recognising a `solve` that needs several definitions, which is then a change to their file."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path

from specloom.core.task import Example
from specloom.pipeline.callbacks import Agrees
from specloom.pipeline.change_request import ChangeRequest, WholeModule
from specloom.pipeline.request import SolveRequest, check_replaceable, unused_file, unwritten_module
from specloom.project.opening import names_imported_by
from specloom.project.target import Target
from specloom.python.definitions import find_definition
from specloom.python.scopes import Module
from specloom.python.syntax import BUILTINS, module_of
from specloom.spec.examples.parser import names_from_program, source_of
from specloom.spec.requirement import cleaned, names_called, readable
from specloom.spec.stubs import as_python
from specloom.spec.targets import OPENING, stubs_in, task_in


def as_module(request: SolveRequest, agrees: Agrees) -> ChangeRequest | None:
    """None where one definition is asked for, or will do."""
    if (
        request.name
        or request.like
        or (request.output and request.into)
        or (request.into and not request.into.parent.is_dir())
    ):
        return None
    with readable():
        text = cleaned(request.requirement)
        stub = code + "\n" if not request.into and stubs_in(module_of(code := as_python(text))) else ""
        path = request.into or request.output or _imported_file(request)
        source = Module(Target.read(request.into).text if request.into else stub)
        needed = _needed(request, text, source, path, bool(stub))
    if len(needed) < 2:
        return None
    if request.output and not request.dry_run:
        check_replaceable(path, set(needed), agrees)
    stubs = [".".join(filter(None, each)) for each in stubs_in(source.tree)]
    examples = [each for name in stubs if name in needed for each in _documented(source, name)]
    wanted = f"Write these in {path.name}: {', '.join(needed)}."
    return ChangeRequest(
        "solve",
        wanted if stub else f"{text}\n\n{wanted}",
        [path],
        request.examples,
        [str(request.tests)] if request.tests else [],
        request.read,
        # With no file to write, the code is only shown.
        request.dry_run or not (request.into or request.output),
        request.allow_failing,
        request.boundary,
        WholeModule(None if request.into else stub, examples),
        request.properties,
    )


def _needed(request: SolveRequest, text: str, source: Module, path: Path, is_stub_file: bool) -> list[str]:
    """The unwritten names that the tests, the examples or the stubs ask for."""
    stubs = {".".join(filter(None, each)): each[1] for each in stubs_in(source.tree)}
    called = [name for name in names_called(request.examples) if name not in BUILTINS]
    if is_stub_file:
        is_chosen = len(chosen := set(called) & {*stubs}) == 1
        return [*chosen] if is_chosen and not request.tests else list(stubs)
    opening = OPENING.match(text)
    lead = opening[2] if opening else ""
    if opening and (lead in stubs.values() or find_definition(source.tree, lead, opening[1] or "")):
        return []
    if request.tests and request.tests.is_file():
        tests = module_of(Target.read(request.tests).text)
        used = {getattr(each, "id", "") or getattr(each, "attr", "") for each in ast.walk(tests)}
        taken = _taken_from(path, request.tests, tests)
        absent = [
            name for name in taken if name != "*" and all(map(_is_placeholder, source.binders.get(name, ())))
        ]
        own = [
            name
            for name in stubs
            if name.partition(".")[0] in taken or ("*" in taken and stubs[name] in used)
        ]
        # One name is asked for, among several that the tests wait for.
        return [] if request.into and lead in absent else [*own, *absent]
    unwritten = [name for name in dict.fromkeys(called) if name in stubs or name not in source.binders]
    said = [name for name in unwritten if name in stubs or re.search(rf"(?<![\w.]){name}(?:\(|`)", text)]
    return said if not request.into or len(said) == len(unwritten) else []


def _is_placeholder(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Constant(value=value)):
            return value is None or value is ...
    return False


def _taken_from(path: Path, file: Path, tests: ast.Module) -> list[str]:
    """The names that tests import from a module, or read as its attributes."""
    names = [name for module, name in names_imported_by(file) if module.rpartition(".")[2] == path.stem]
    names += [
        each.attr
        for each in ast.walk(tests)
        if isinstance(each, ast.Attribute)
        and getattr(each.value, "id", "") == path.stem
        and path.stem not in names
    ]
    return list(dict.fromkeys(names))


def _imported_file(request: SolveRequest) -> Path:
    """The first that the tests import and that doesn't exist, or else any free name."""
    tests = request.tests if request.tests and request.tests.is_file() else None
    found = tests and unwritten_module(tests, (module for module, _ in names_imported_by(tests)))
    return found or unused_file(Path())


def _documented(source: Module, name: str) -> Sequence[Example]:
    examples = task_in(source.text, name, (), name=name).examples
    return [each for each in examples if names_from_program(source_of(each)) <= {*source.binders}]
