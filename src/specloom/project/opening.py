"""Setting up the place where a task's code is checked: alone, or in its file in a project."""

import ast
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.config import Settings
from specloom.core.checks import Asserts, Job, Place
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.core.ports import Sandbox
from specloom.core.task import Task
from specloom.project.baseline import examined
from specloom.project.layout import current_root, import_root, importing, is_test_file, module_name, root_of
from specloom.project.snapshot import Snapshot, snapshot_of
from specloom.project.target import Target
from specloom.project.workers import project_sandbox
from specloom.project.world import World
from specloom.source.imports import import_for
from specloom.source.index import Entry, entries_in, most_relevant
from specloom.source.syntax import module_of
from specloom.stages.verify import job_for

# Characters of outline. A laptop model reads about a hundred a second.
LOCAL_ROOM, HOSTED_ROOM = 900, 6000


@dataclass(frozen=True)
class Site:
    """Where a task's programs are checked."""

    task: Task
    sandbox: Sandbox
    isolation: str
    world: World | None = None
    # Of the interpreter and the project's files, so that a run isn't resumed on others.
    fingerprint: str = ""
    # What could not be checked.
    notes: Sequence[str] = ()


def alone(task: Task, settings: Settings, stack: ExitStack) -> Site:
    sandbox = stack.enter_context(project_sandbox(settings, current_root()))
    # No reply could pass if the stub's own code, or an example's import, fails.
    job = Job(task.preamble, (Asserts("pass"),), helpers=job_for(task, "").helpers, seconds=30)
    if (job.program or job.helpers) and not (result := sandbox.run(job)[0]).passed:
        raise InputError(
            f"The code around the function doesn't run: {result.detail}. Name an interpreter that has its"
            " packages with --python, or use --into for code that imports a project's own files."
        )
    return Site(task, sandbox, sandbox.isolation, fingerprint=digest(sandbox.interpreter))


def in_project(
    target: Target,
    task: Task,
    tests: Path | None,
    allow_failing: bool,
    is_local: bool,
    settings: Settings,
    stack: ExitStack,
) -> Site:
    path, spec = target.path.resolve(), tests and tests.resolve()
    root = root_of(path)
    if spec and not spec.is_relative_to(root):
        raise InputError(
            f"{tests} is outside the project {root}. Move it there, or put a pyproject.toml above both."
        )
    snapshot = stack.enter_context(snapshot_of(root, (path, spec or path)))
    sandbox = stack.enter_context(project_sandbox(settings, root, snapshot.folder))
    roots = dict.fromkeys([import_root(path), root, root / "src"])
    place = Place(
        root.name,
        tuple(os.path.relpath(each, root) for each in roots),
        path.relative_to(root).as_posix(),
        module_name(path),
        target.encoding,
    )
    room = min(LOCAL_ROOM if is_local else HOSTED_ROOM, settings.window or HOSTED_ROOM)
    offered = most_relevant(
        index_of(snapshot, target, task),
        f"{task.name} {task.stub} {task.requirement} {task.background}",
        room,
    )
    importable = {each.name: f"from {each.module} import {each.name}" for each in offered if each.module}
    outlines = [*(each.outline for each in offered), task.surroundings]
    task = replace(task, surroundings="\n".join(filter(None, outlines)), known=(*task.known, *importable))
    world, notes = examined(
        World(sandbox, target, place, task, importable),
        snapshot,
        spec and spec.relative_to(root),
        allow_failing,
    )
    return Site(
        world.task, world, sandbox.isolation, world, digest(sandbox.interpreter, snapshot.fingerprint), notes
    )


def index_of(snapshot: Snapshot, target: Target, task: Task) -> list[Entry]:
    """What the target's file defines, and what it could import without a cycle or a clash."""
    own = target.path.resolve()
    imports_it = importing(module_name(own))
    entries = list(entries_in(target.text))
    for path, text in snapshot.sources.items():
        file = snapshot.root / path
        if (
            file == own
            or is_test_file(path)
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


def imports_in(tests: Path) -> list[tuple[str, str]]:
    """Each module and name that a test file takes with `from`, but for the standard library's."""
    if not tests.is_file():
        raise InputError(f"{tests} is not a file. Give --tests a pytest file.")
    nodes = ast.walk(module_of(Target.read(tests).text))
    return [
        (node.module, each.name)
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        and node.module
        and node.module.partition(".")[0] not in {*sys.stdlib_module_names, "pytest"}
        for each in node.names
    ]
