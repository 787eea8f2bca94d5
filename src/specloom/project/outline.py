"""What of a project a model is told of, and an example may use."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from specloom.core.checks import Pytest
from specloom.core.errors import InputError
from specloom.core.task import Task
from specloom.project.layout import import_root, importing, is_marked, is_test_file, module_name, root_of
from specloom.project.permissions import Allowed, codebase_of
from specloom.project.snapshot import Snapshot, walk
from specloom.project.target import Target
from specloom.python.codebase import Codebase
from specloom.python.excerpts import Excerpts
from specloom.python.imports import import_for
from specloom.python.index import Entry, entries_in, most_relevant
from specloom.python.members import Member, case_at, member_named, resolve, support_of, types_around
from specloom.python.syntax import mentioned, names_in
from specloom.spec.examples.parser import names_from_program, read_example, source_of

# Of the room for related code. The rest is kept for the fixtures.
SHARE_FOR_CLASSES = 0.6


def offer_definitions(
    task: Task, snapshot: Snapshot, target: Target, room: int
) -> tuple[Task, dict[str, str]]:
    """Add to a task an outline of what it may reuse. Also give the import for each such name."""
    request = f"{task.name} {task.stub} {task.requirement} {task.background}"
    offered = most_relevant(index_of(snapshot, target, task), request, room)
    importable = {entry.name: f"from {entry.module} import {entry.name}" for entry in offered if entry.module}
    lines = [entry.outline for entry in offered]
    if task.surroundings:
        lines.append(task.surroundings)
    return replace(task, surroundings="\n".join(lines), known=(*task.known, *importable)), importable


def add_related_code(
    task: Task, root: Path, snapshot: Snapshot, file: Path, is_spliced: bool, room: int
) -> Task:
    """Add to the task's surroundings the types that its stub and tests use, and those tests' fixtures.

    `file` is the resolved path that the code goes to. `is_spliced` is False if the code replaces it whole.
    """
    if not file.is_relative_to(root):
        return task
    codebase, path = codebase_of(root, snapshot, Allowed()), file.relative_to(root).as_posix()
    tests, support = [], []
    for example in task.shown_examples:
        if isinstance(example.check, Pytest) and (test := case_at(codebase, example.check.nodes[0])):
            tests.append(test)
            support += support_of(codebase, test)
    support = list(dict.fromkeys(support))
    users = [*tests, *support]
    if is_spliced and (own := member_named(codebase, path, task.qualified_name)):
        users.insert(0, own)

    excerpts, other_lines = Excerpts(codebase, room), task.surroundings.split("\n")
    used_by_tests = mentioned(*(test.node for test in tests))
    for member in _classes_around(task, codebase, path, users):
        if excerpts.add_outline(member, SHARE_FOR_CLASSES, used_by_tests):
            # Its outline in one line says nothing more.
            one_line = re.compile(rf"class {member.name}\b.*: \.\.\.")
            other_lines = [line for line in other_lines if not one_line.match(line)]
    for member in support:
        excerpts.add_whole(member)
    parts = [f"# {name}\n{text}" for name, text in excerpts.texts().items()]
    parts.append("\n".join(other_lines))
    return replace(task, surroundings="\n\n".join(filter(None, parts)))


def _classes_around(task: Task, codebase: Codebase, path: str, users: Sequence[Member]) -> list[Member]:
    """List the classes that the task names, and then those that `users` need. Its own class is left out."""
    names = re.findall(r"\b[A-Z]\w+", f"{task.stub} {task.in_words}")
    classes = []
    for meant in (*(resolve(codebase, path, name) for name in names), *types_around(codebase, users)):
        if not isinstance(meant, Member) or not isinstance(meant.node, ast.ClassDef):
            continue
        is_own = meant.path == path and meant.name in (task.owner, task.name)
        if not is_own and meant not in classes:
            classes.append(meant)
    return classes


def add_project_imports(examples: Sequence[str], target: Target) -> list[str]:
    """Put an import in front of each example that names a class which exactly one other file defines."""
    own_names, completed = names_in(target.text)[0], []
    for example in examples:
        imports = ""
        with suppress(InputError, RecursionError):
            source = source_of(read_example(example))
            first_called = set(re.findall(r"(?<![\w.])(\w+)\(", source)[:1])
            for name in sorted(names_from_program(source) - own_names - first_called):
                modules = _modules_with_class(name, target.path.resolve()) if name[0].isupper() else []
                if len(modules) == 1:
                    imports += f"from {modules[0]} import {name}; "
        completed.append(imports + example)
    return completed


def _modules_with_class(name: str, beside: Path) -> list[str]:
    root, header = root_of(beside), re.compile(rf"(?m)^class {name}\b".encode())
    modules = []
    for path, kind in walk(root, (), [root] if is_marked(root) else []):
        is_source = kind == "file" and path.suffix == ".py" and not is_test_file(path)
        if is_source and header.search((root / path).read_bytes()):
            modules.append(module_name(root / path))
    return modules


def index_of(snapshot: Snapshot, target: Target, task: Task) -> list[Entry]:
    """List what the target's file defines, and what it could import without a cycle or a clash."""
    own_file = target.path.resolve()
    imports_target = importing(module_name(own_file))
    entries = list(entries_in(target.text))
    for path, text in snapshot.sources.items():
        file = snapshot.root / path
        is_library = not snapshot.is_test(path) and path.stem not in ("conftest", "setup", "__main__")
        if file == own_file or not is_library or imports_target.search(text):
            continue
        public = [entry for entry in entries_in(text) if not entry.name.startswith("_")]
        # The target's file has these names already, so they need no import.
        entries += [entry for entry in public if entry.name in task.known]
        if public and import_root(file) in (import_root(own_file), snapshot.root / "src"):
            module = module_name(file)
            for entry in public:
                if entry.name not in task.known and not import_for(entry.name, ""):
                    entries.append(replace(entry, module=module))
    return [entry for entry in entries if entry.name not in (task.name, task.owner)]
