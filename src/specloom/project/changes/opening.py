"""Copying a project for a change, and the first run of the tests that the user named."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.checks import Place
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.project.changes.change import Change
from specloom.project.interpreters.sandbox_pools import open_project, users_variables
from specloom.project.layout import import_root, is_marked, is_shared, top_of
from specloom.project.opening import WORKERS, misses_package, notes_on_pytest
from specloom.project.pytest_runner import Report, Runner, as_argument
from specloom.project.scope import Scope
from specloom.project.secrets import is_secret
from specloom.project.snapshot import Snapshot
from specloom.python.codebase import Codebase
from specloom.python.members import imports_of
from specloom.system.settings import Settings

MOST_TESTS_READ = 20
NO_TEST = "::"


@dataclass(frozen=True)
class OpenProject:
    # With no patch yet.
    change: Change
    runner: Runner
    # The files that may change, and pytest's arguments, from the root.
    named: Sequence[str]
    selection: Sequence[str]
    # Of the selection, or of all the tests if they were asked for.
    before: Report
    is_whole_suite: bool

    @property
    def isolation(self) -> str:
        return self.runner.sandbox.isolation

    @property
    def fingerprint(self) -> str:
        return digest(
            self.runner.sandbox.interpreter, self.change.snapshot.fingerprint, str(self.change.root)
        )

    @property
    def notes(self) -> list[str]:
        return notes_on_pytest(self.runner, self.change, self.change.package, [self.before])


def open_for_change(
    files: Sequence[Path],
    tests: Sequence[str],
    read: Sequence[Path],
    runs_all: bool,
    settings: Settings,
    stack: ExitStack,
) -> OpenProject:
    """`tests` are files, folders or node ids. With none, `runs_all` runs every test, and otherwise none."""
    places = [Path(each.partition("::")[0]) for each in tests]
    if missing := next((each for each in places if not os.path.exists(each)), None):
        hint = " To describe a change in words, use `specloom edit`." * (runs_all and " " in str(missing))
        raise InputError(f"There is no {missing}. Name a test file, a folder, or FILE::TEST.{hint}")
    paths = [each.resolve() for each in (*files, *places)]
    root = _root_of(paths)
    top = top_of(root)
    if outside := next((each for each in paths if not each.is_relative_to(root)), None):
        raise InputError(f"{outside} is outside the project {root}. Change one project at a time.")
    named = [each.resolve().relative_to(root).as_posix() for each in files]
    if secret := next(
        (each for each in named if (root / each).is_file() and is_secret(root, Path(each))), None
    ):
        raise InputError(f"{secret} may hold secrets, so no model is shown it. Change it by hand.")
    snapshot, pool = open_project(
        settings, root, stack, WORKERS, top, paths, [] if is_shared(top) else [top], read
    )
    selection = [
        as_argument(os.path.relpath(place.resolve(), root)) + "".join(each.partition("::")[1:])
        for each, place in zip(tests, places, strict=True)
    ]
    runner = Runner(pool, Place(str(root), (str(root), str(root / "src")), users_variables()))
    return _after_first_run(root, snapshot, runner, named, selection, runs_all and not selection)


def _root_of(paths: Sequence[Path]) -> Path:
    """The project of the first path. Where nothing marks one, the folder that the user is in."""
    here = Path.cwd().resolve()
    start = here if not paths else paths[0] if paths[0].is_dir() else paths[0].parent
    if marked := next(filter(is_marked, (start, *start.parents)), None):
        return marked
    folders = [each if each.is_dir() else import_root(each) for each in paths]
    is_here = all(each.is_relative_to(here) for each in folders) and not (folders and is_shared(here))
    return here if is_here else Path(os.path.commonpath(folders))


def _after_first_run(
    root: Path,
    snapshot: Snapshot,
    runner: Runner,
    named: Sequence[str],
    selection: Sequence[str],
    runs_all: bool,
) -> OpenProject:
    codebase = Scope(root, snapshot).codebase()
    package, file = _package_under_test(codebase, named, selection)
    change = Change(root, snapshot, codebase, package)
    plan = replace(change.plan_for({}), only=[] if selection or runs_all else [NO_TEST])
    before = runner.run_past_crashes({}, plan, selection)
    if package and misses_package(before, change, root / file, package):
        runner = replace(runner, import_from=(str(import_root(root / file)),))
        before = runner.run_past_crashes({}, plan, selection)
    if before.lacks_pytest:
        raise InputError("The project's interpreter has no pytest. Install it there.")
    # A doctest's file is source too.
    deciding = {case.file for case in before.cases.values() if re.search(r"(?i)::test[^.]*$", case.test)}
    deciding |= {
        each for each in before.cases if "::" not in each and each not in codebase.sources and selection
    }
    hung = sorted({case.test for case in before.cases.values() if case.has_hung})
    change = replace(change, codebase=Scope(root, snapshot, named, deciding).codebase(), hung=hung)
    return OpenProject(change, runner, named, selection, before, runs_all)


def _package_under_test(
    codebase: Codebase, named: Sequence[str], selection: Sequence[str]
) -> tuple[str, str]:
    """The one of the project's that the tests import most, and its file."""
    places = [os.path.normpath(each.partition("::")[0]) for each in selection] or ["."]
    tests = [
        path
        for path in codebase.paths
        if path.endswith(".py")
        and codebase.is_test(path)
        and any(Path(path).is_relative_to(each) for each in places)
    ]
    imported = Counter(
        (name, file)
        for path in tests[:MOST_TESTS_READ]
        for each in imports_of(codebase.module(path))
        if (name := each.module.partition(".")[0])
        and (file := codebase.file_of(name, path))
        and not codebase.is_test(file)
    )
    return max(imported, key=lambda each: (each[1] in named, imported[each]), default=("", ""))
