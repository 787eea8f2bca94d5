"""Reading a request to write one definition: what it is called, and which file it goes into."""

import itertools
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.task import Task
from specloom.core.wording import listed
from specloom.pipeline.callbacks import Agrees
from specloom.pipeline.reading.claims import add_claims
from specloom.pipeline.reading.imports_of_tests import names_imported_by
from specloom.pipeline.request import UserRequest, Work
from specloom.project.layout import import_root, root_of
from specloom.project.naming import Named
from specloom.project.outline import add_project_imports
from specloom.project.placing_tests import usual_tests_for
from specloom.project.target import Target
from specloom.project.workspace import Scope
from specloom.python.definitions import find_definition
from specloom.python.syntax import is_stub, module_of, names_defined, names_in, parse_or_error
from specloom.spec.requirement import MAX_REQUIREMENT_BYTES, read_task
from specloom.spec.stubs import as_python
from specloom.spec.targets import task_in
from specloom.system.files import check_writable, content_of, read_text
from specloom.system.settings import Settings

MOST_LOST_NAMED = 5


def read_requirement(path: Path, output: Path | None) -> str:
    """Read a requirement from its file, which `output` must not replace."""
    text = read_text(path, MAX_REQUIREMENT_BYTES)
    if output and os.path.exists(output) and output.samefile(path):
        raise InputError(
            f"Writing {output} would lose the rest of the requirement's file."
            + advice(" Use {into} to fill its stub in.")
        )
    # Read as prose, a Python file would silently lose its imports and helpers.
    if path.suffix.lower() in (".py", ".pyi") and not as_python(text):
        error = parse_or_error(text)
        if isinstance(error, SyntaxError):
            raise InputError(f"{path}, line {error.lineno or 1}: {error.msg}. Fix it, or save prose as .txt.")
    return text


def read_definition(request: UserRequest, settings: Settings, agrees: Agrees) -> Work:
    if request.output and request.into:
        raise InputError(advice("{output} writes a file and {into} edits one. Give only one of them."))
    task, target = _read_task_in_file(request, request.into) if request.into else _read_new_task(request)

    like = Named.read(request.like) if request.like else None
    if like and request.output and request.output.resolve() == like.path:
        raise InputError(
            f"Writing {request.output} would lose the reference." + advice(" Use {into} to add to it.")
        )
    if like and not (target or request.output):
        # The reference needs its project, so the code is tried there, in a file that is never written.
        target = Target(unused_file(like.path.parent))
    code_path = target.path if target else request.output or Path()
    task = add_claims(task, request.properties, like, code_path.resolve())

    # A script has no name for a test to import, so it is checked outside the project.
    if request.output and task.name and not target:
        target = Target(request.output)
    scope = Scope(
        "write",
        target,
        is_spliced=bool(request.into or request.tests),
        tests=request.tests,
        read=request.read,
        reference_file=like.path if like else None,
        allow_failing=request.allow_failing,
    )
    work = Work(task, scope, "show")
    if request.dry_run:
        agrees = _agrees_to_anything
    if request.into:
        return _edit_file(work, request.into, request, settings, agrees)
    if request.output:
        return _replace_file(work, request.output, request, settings, agrees)
    return work


def unused_file(folder: Path) -> Path:
    """Find a name for code that has none yet: solution.py, solution1.py, and so on."""
    paths = (folder / f"solution{number or ''}.py" for number in itertools.count())
    return next(path for path in paths if not os.path.lexists(path))


def unwritten_module(tests: Path, modules: Iterable[str]) -> Path | None:
    """Find the first of these modules that `tests` can't import yet, and give the file that it would be."""
    tests = tests.resolve()
    folders = (root_of(tests), root_of(tests) / "src", import_root(tests))
    for module in modules:
        files = [folder / f"{module.replace('.', '/')}.py" for folder in folders]
        if not any(map(os.path.exists, files)):
            return files[0]
    return None


def ask_before_replacing(path: Path, rewritten: set[str], agrees: Agrees) -> None:
    """Raises `InputError` if the file exists and the user, told what it would lose, doesn't agree."""
    if not os.path.exists(path):
        return
    fact = f"{path} exists"
    with suppress(InputError):
        lost = sorted(names_defined(Target.read(path).text) - rewritten)
        if lost:
            fact += f", and defines {listed(lost, MOST_LOST_NAMED)}"
    if not agrees(f"{fact}. Replace it?", ""):
        raise InputError(
            f"{fact}, so it was left alone." + advice(" {into} adds to it, and {force} replaces it.")
        )


def _agrees_to_anything(question: str, diff: str) -> bool:
    return True


def _read_task_in_file(request: UserRequest, into: Path) -> tuple[Task, Target]:
    if not into.parent.is_dir():
        raise InputError(f"There is no folder {into.parent}. Check the path, or make it first.")
    target = Target.read(into)
    imported = [name for _, name in _imports_of_tests(request, into)]
    examples = add_project_imports(request.examples, target)
    return task_in(target.text, request.text, examples, imported, request.name), target


def _read_new_task(request: UserRequest) -> tuple[Task, Target | None]:
    """The target is the file that the tests import the code from, if there are tests."""
    task = read_task(request.text, request.examples, request.name)
    if not request.tests:
        return task, None
    imports = _imports_of_tests(request, request.output)
    imported = list(dict.fromkeys(name for _, name in imports))
    if request.output and len(imported) == 1 and imported[0] not in ("*", task.name) and not request.name:
        # The tests say what this file must define, whatever the prose seems to.
        task = read_task(request.text, request.examples, imported[0])
    elif not task.name:
        task = task_in("", request.text, request.examples, imported)
    if request.output:
        return task, Target(request.output)
    tests = Path(request.tests[0])
    path = unwritten_module(tests, (module for module, name in imports if name == task.name))
    if not path:
        raise InputError(
            f"It isn't clear where {tests} expects {task.name}."
            + advice(" Name the file with {into} or {output}.")
        )
    return task, Target(path)


def _imports_of_tests(request: UserRequest, file: Path | None) -> list[tuple[str, str]]:
    """List each module and name that the given tests import: from `file` alone, if there is one."""
    imports = names_imported_by(Path(request.tests[0])) if request.tests else []
    if not file:
        return imports
    return [(module, name) for module, name in imports if module.rpartition(".")[2] == file.stem]


def _replace_file(work: Work, output: Path, request: UserRequest, settings: Settings, agrees: Agrees) -> Work:
    scope = replace(work.scope, tests_path=_place_tests(output, output.stem, request, settings))
    original = content_of(output)
    ask_before_replacing(output, {work.task.name}, agrees)
    return Work(work.task, scope, "replace", output, {output.resolve(): original})


def _edit_file(work: Work, into: Path, request: UserRequest, settings: Settings, agrees: Agrees) -> Work:
    task, target = work.task, work.scope.target
    assert target
    label = f"{into.stem.strip('_')}_{task.name.strip('_').lower()}"
    scope = replace(work.scope, tests_path=_place_tests(into, label, request, settings))

    old = find_definition(module_of(target.text), task.name, task.owner)
    bound_otherwise = names_in(target.text)[0] - names_defined(target.text)
    if not (old or task.owner) and task.name in bound_otherwise:
        raise InputError(
            f"{into} binds {task.name} by an import, an assignment or a condition."
            " Remove that, or choose another name."
        )
    if old and not is_stub(old) and not agrees(f"{into} defines {task.name} already. Replace it?", ""):
        raise InputError(
            f"{into} defines {task.name} already, so it was left alone."
            + advice(" {force} replaces it; or choose another name.")
        )
    # As it was read, so that an edit made since then is never written over.
    original = target.original if into.exists() else None
    return Work(task, scope, "edit", into, {into.resolve(): original})


def _place_tests(code_file: Path, label: str, request: UserRequest, settings: Settings) -> Path:
    """Choose the usual path of the examples' test file, and make sure that both files can be written."""
    if code_file.is_dir() or not code_file.suffix:
        raise InputError(f"{code_file} is a folder, or has no suffix. Give a name such as slug.py.")
    tests_path = usual_tests_for(code_file, label, settings.tests_dir, request.boundary)
    if not request.dry_run:
        check_writable(code_file)
        # If a file of the usual name is there, the tests get another name beside it.
        check_writable(tests_path.with_name(f".{tests_path.name}"))
    return tests_path
