"""Recognising a `solve` that needs several definitions, which is then a change to their file."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path

from specloom.core.patch import Patch
from specloom.core.task import Example, Task
from specloom.pipeline.callbacks import Agrees
from specloom.pipeline.reading.change import read_examples, refuse_unusable_files
from specloom.pipeline.reading.definition import ask_before_replacing, unused_file, unwritten_module
from specloom.pipeline.reading.imports_of_tests import names_imported_by, names_taken_from
from specloom.pipeline.request import UserRequest, Work
from specloom.project.target import Target
from specloom.project.workspace import Scope
from specloom.python.definitions import find_definition
from specloom.python.scopes import Module
from specloom.python.syntax import BUILTINS, mentioned, module_of
from specloom.spec.examples.parser import names_from_program, source_of
from specloom.spec.properties import names_used
from specloom.spec.requirement import cleaned, names_called, readable
from specloom.spec.stubs import as_python
from specloom.spec.targets import OPENING, stubs_in, task_in


def read_whole_module(request: UserRequest, agrees: Agrees) -> Work | None:
    """Give None where one definition is asked for, or will do."""
    into, output = request.into, request.output
    if request.name or request.like or (into and (output or not into.parent.is_dir())):
        return None
    with readable():
        text = cleaned(request.text)
        # The requirement may itself be a file of stubs.
        code = "" if into else as_python(text)
        stub_file = code + "\n" if stubs_in(module_of(code)) else ""
        path = into or output or _file_that_tests_import(request)
        source = Module(Target.read(into).text if into else stub_file)
        needed = _names_needed(request, text, source, path, bool(stub_file))
    if len(needed) < 2:
        return None

    is_written = bool(into or output) and not request.dry_run
    if output and is_written:
        ask_before_replacing(path, set(needed), agrees)
    refuse_unusable_files([path], is_read=bool(into), is_written=is_written)
    names_used(request.properties)
    documented: list[Example] = []
    for name in _stubs_by_name(source):
        if name in needed:
            documented += _examples_in_docstring(source, name)
    wanted = f"Write these in {path.name}: {', '.join(needed)}."
    task = Task(
        wanted if stub_file else f"{text}\n\n{wanted}",
        "change",
        examples=read_examples(request.examples, documented),
        properties=tuple(request.properties),
        fills_stubs=True,
        # The workspace gives the file its path from the project's root.
        start=Patch() if into else Patch(((path.name, stub_file),)),
    )
    scope = Scope(
        "edit",
        files=[path],
        tests=request.tests,
        read=request.read,
        allow_failing=request.allow_failing,
        boundary=request.boundary,
    )
    if into:
        return Work(task, scope, "edit")
    return Work(task, scope, "replace" if output else "show")


def _stubs_by_name(source: Module) -> dict[str, str]:
    """Map each stub's full name, such as `Stack.peek`, to its own."""
    return {f"{owner}.{name}" if owner else name: name for owner, name in stubs_in(source.tree)}


def _names_needed(
    request: UserRequest, text: str, source: Module, path: Path, is_stub_file: bool
) -> list[str]:
    """List the unwritten names that the stubs, the tests or the examples ask for."""
    stubs = _stubs_by_name(source)
    called = [name for name in dict.fromkeys(names_called(request.examples)) if name not in BUILTINS]
    if is_stub_file:
        chosen = [name for name in called if name in stubs]
        return chosen if len(chosen) == 1 and not request.tests else list(stubs)

    # A requirement that begins with the name of one of the file's definitions is about that one alone.
    opening = OPENING.match(text)
    first_name = opening[2] if opening else ""
    if opening and (
        first_name in stubs.values() or find_definition(source.tree, first_name, opening[1] or "")
    ):
        return []

    if request.tests and Path(request.tests[0]).is_file():
        stubbed, absent = _names_that_tests_need(Path(request.tests[0]), path, source, stubs)
        # One name may be asked for, among several that the tests wait for.
        return [] if request.into and first_name in absent else [*stubbed, *absent]

    unwritten = [name for name in called if name in stubs or name not in source.binders]
    said = [name for name in unwritten if name in stubs or re.search(rf"(?<![\w.]){name}(?:\(|`)", text)]
    return said if not request.into or len(said) == len(unwritten) else []


def _names_that_tests_need(
    tests: Path, path: Path, source: Module, stubs: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Give the stubs that the tests use, and the names that they import and the file lacks."""
    taken = names_taken_from(path, tests)
    used = mentioned(module_of(Target.read(tests).text))
    stubbed = []
    for name, own_name in stubs.items():
        if name.partition(".")[0] in taken or ("*" in taken and own_name in used):
            stubbed.append(name)
    absent = []
    for name in taken:
        if name != "*" and all(map(_is_placeholder, source.binders.get(name, ()))):
            absent.append(name)
    return stubbed, absent


def _is_placeholder(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Constant(value=value)):
            return value is None or value is ...
    return False


def _file_that_tests_import(request: UserRequest) -> Path:
    """Give the first module that the tests import and that doesn't exist, or else any free name."""
    if request.tests and Path(request.tests[0]).is_file():
        tests = Path(request.tests[0])
        found = unwritten_module(tests, (module for module, _ in names_imported_by(tests)))
        if found:
            return found
    return unused_file(Path())


def _examples_in_docstring(source: Module, name: str) -> list[Example]:
    """List those of a stub that need nothing but the names of its file."""
    examples = task_in(source.text, name, (), name=name).examples
    known = set(source.binders)
    return [example for example in examples if names_from_program(source_of(example)) <= known]
