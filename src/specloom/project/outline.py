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
from specloom.project.permissions import codebase_of
from specloom.project.snapshot import Snapshot, walk
from specloom.project.target import Target
from specloom.python.excerpts import Excerpts
from specloom.python.imports import import_for
from specloom.python.index import Entry, entries_in, most_relevant
from specloom.python.members import Member, case_at, member_named, resolve, support_of, types_around
from specloom.python.syntax import mentioned, names_in
from specloom.spec.examples.parser import names_from_program, read_example, source_of


def with_offers(task: Task, snapshot: Snapshot, target: Target, room: int) -> tuple[Task, dict[str, str]]:
    """The task with an outline of what it may reuse, and the import for each such name."""
    wanted = f"{task.name} {task.stub} {task.requirement} {task.background}"
    offered = most_relevant(index_of(snapshot, target, task), wanted, room)
    importable = {each.name: f"from {each.module} import {each.name}" for each in offered if each.module}
    surroundings = "\n".join(filter(None, [*(each.outline for each in offered), task.surroundings]))
    return replace(task, surroundings=surroundings, known=(*task.known, *importable)), importable


def with_related_code(
    task: Task, root: Path, snapshot: Snapshot, file: Path, is_spliced: bool, room: int
) -> Task:
    """Add to the task's surroundings the types that its stub and tests use, and those tests' fixtures.

    `file` is the resolved path that the code goes to. `is_spliced` is False if the code replaces it whole.
    """
    if not file.is_relative_to(root):
        return task
    codebase, path = codebase_of(root, snapshot), file.relative_to(root).as_posix()
    nodes = [each.check.nodes[0] for each in task.shown_examples if isinstance(each.check, Pytest)]
    tests = list(filter(None, (case_at(codebase, node) for node in nodes)))
    support = list(dict.fromkeys(each for test in tests for each in support_of(codebase, test)))
    own = [each for each in [member_named(codebase, path, task.qualified_name)] if each and is_spliced]
    named = [
        resolve(codebase, path, name) for name in re.findall(r"\b[A-Z]\w+", f"{task.stub} {task.in_words}")
    ]
    types = [
        *(each for each in named if isinstance(each, Member)),
        *types_around(codebase, [*own, *tests, *support]),
    ]
    excerpts = Excerpts(codebase, room)
    classes = [
        each
        for each in dict.fromkeys(types)
        if isinstance(each.node, ast.ClassDef)
        and (each.path, each.name) not in ((path, task.owner), (path, task.name))
    ]
    shown = {
        each.name
        for each in classes
        if excerpts.add_outline(each, 0.6, mentioned(*(one.node for one in tests)))
    }
    for each in support:
        excerpts.add_whole(each)
    texts = [f"# {name}\n{text}" for name, text in excerpts.texts().items()]
    # Their one-line outlines say nothing more.
    rest = [
        line
        for line in task.surroundings.split("\n")
        if not any(re.match(rf"class {name}\b.*: \.\.\.", line) for name in shown)
    ]
    related = "\n\n".join(texts)
    return replace(task, surroundings="\n\n".join(filter(None, [related, "\n".join(rest)])))


def with_project_imports(examples: Sequence[str], target: Target) -> list[str]:
    """An example may name a class that exactly one other file of the project defines."""
    own, completed = names_in(target.text)[0], []
    for example in examples:
        imports = []
        with suppress(InputError, RecursionError):
            source = source_of(read_example(example))
            called = set(re.findall(r"(?<![\w.])(\w+)\(", source)[:1])
            for name in sorted(names_from_program(source) - own - called):
                if name[0].isupper() and len(homes := _homes_of(name, target.path.resolve())) == 1:
                    imports.append(f"from {homes[0]} import {name}; ")
        completed.append("".join([*imports, example]))
    return completed


def _homes_of(name: str, beside: Path) -> list[str]:
    root, header = root_of(beside), re.compile(rf"(?m)^class {name}\b".encode())
    entries = walk(root, (), [root] if is_marked(root) else [])
    files = (
        root / path
        for path, kind in entries
        if kind == "file" and path.suffix == ".py" and not is_test_file(path)
    )
    return [module_name(file) for file in files if header.search(file.read_bytes())]


def index_of(snapshot: Snapshot, target: Target, task: Task) -> list[Entry]:
    """What the target's file defines, and what it could import without a cycle or a clash."""
    own = target.path.resolve()
    imports_it = importing(module_name(own))
    entries = list(entries_in(target.text))
    for path, text in snapshot.sources.items():
        file = snapshot.root / path
        if (
            file == own
            or snapshot.is_test(path)
            or path.stem in ("conftest", "setup", "__main__")
            or imports_it.search(text)
        ):
            continue
        found = [each for each in entries_in(text) if not each.name.startswith("_")]
        entries += [replace(each, module="") for each in found if each.name in task.known]
        if found and import_root(file) in (import_root(own), snapshot.root / "src"):
            module = module_name(file)
            entries += [
                replace(each, module=module)
                for each in found
                if each.name not in task.known and not import_for(each.name, "")
            ]
    return [each for each in entries if each.name not in (task.name, task.owner)]
