"""Finding the project that a scope lies in, and copying it into a sandbox."""

import ast
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from specloom.core.checks import CheckResult, Job, Place
from specloom.core.errors import InputError
from specloom.core.patch import Patch
from specloom.project.attachments import checked_attachments
from specloom.project.interpreters.sandbox_pools import open_project, users_variables
from specloom.project.layout import import_root, importable_name, is_marked, is_shared, root_of, top_of
from specloom.project.permissions import Allowed, codebase_of
from specloom.project.pytest_runner import Case, Files, Report, Runner, with_files
from specloom.project.scope import Scope
from specloom.project.secrets import is_secret
from specloom.project.snapshot import Snapshot, TooLargeError
from specloom.python.codebase import Codebase
from specloom.python.definitions import find_definition
from specloom.python.syntax import Definition, module_of
from specloom.sandbox.pool import SandboxPool
from specloom.system.settings import Settings

# The project's suite runs beside the examples.
WORKERS = 2
SIGNS_OF_A_PROJECT = ("tests", "test", "conftest.py", "requirements.txt", "Pipfile", "environment.yml")
MOST_TESTS_READ = 20
# A pattern, since parsing the tests could take longer than running them.
IMPORTED_PACKAGE = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+(\w+)")


@dataclass(frozen=True)
class ProjectCopy:
    """A project as it was when the work began, and the means to run its pytest. Paths are from `root`."""

    # Where the user runs pytest.
    root: Path
    snapshot: Snapshot
    runner: Runner
    codebase: Codebase
    # The files that the user named to change, and the tests that they named.
    named_files: Sequence[str]
    named_tests: Sequence[str]
    # The top-level name by which the tests import the project, and a file that must be found under it.
    package: str = ""
    package_file: Path | None = None

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def patch_of(self, files: Mapping[Path, bytes]) -> Patch:
        return Patch.from_bytes({self.relative(path): data for path, data in files.items()})

    def files_of(self, patch: Patch) -> Files:
        files = {**patch.to_bytes(), **dict.fromkeys(patch.deleted)}
        return {Path(os.path.normpath(self.root / path)): data for path, data in files.items()}

    def source_of(self, file: str) -> str:
        return self.snapshot.sources.get(Path(os.path.relpath(self.root / file, self.snapshot.root)), "")

    def definition_of(self, case: Case) -> Definition | None:
        _, *names = case.test.split("::")
        module = parsed(self.source_of(case.file))
        return find_definition(module, names[-1], "".join(names[-2:-1])) if names else None

    def is_named(self, case: Case) -> bool:
        """Whether the case is among the tests that the user named."""
        return any(map(case.is_part_of, self.named_tests))

    def is_missed_by(self, report: Report) -> bool:
        """Whether that run didn't find the package, or found an installed copy in place of the project's."""
        if not (self.package and self.package_file):
            return False
        if report.origins:
            folders = [os.path.normpath(self.root / origin) for origin in report.origins]
            return not any(map(self.package_file.is_relative_to, folders))
        errors = [report.raised, *(case.raised for case in report.cases.values())]
        return any(error and error.missing_module == self.package for error in errors)

    def runner_for_old_code(self, files: Files) -> Runner:
        """A runner that adds what it compiles to the copy, which saves every later run doing that again.

        It is for runs with no checkpoints and no code of a model's. `files` stand in for the project's own.
        """

        def keep_bytecode(path: Path, data: bytes) -> None:
            source = path.parent.parent / f"{path.name.partition('.')[0]}.py"
            if source not in files:
                self.snapshot.add_bytecode(source, path.name, data)

        return replace(self.runner, keep_bytecode=keep_bytecode)

    def run_without_grants(self, job: Job) -> tuple[CheckResult, ...]:
        """Run a job in the copy with nothing that `--env`, `--expose` or `--connect` gave to the tests.

        A job with no place runs at the project's root, with its patch laid over the copy.
        """
        place = job.place or with_files(self.runner.place, self.files_of(job.patch))
        return self.runner.sandbox.run_without_grants(replace(job, place=place))

    def with_package_on_path(self) -> "ProjectCopy":
        assert self.package_file
        return replace(self, runner=replace(self.runner, import_from=(str(import_root(self.package_file)),)))


def copy_project(scope: Scope, settings: Settings, stack: ExitStack) -> ProjectCopy:
    """Copy the project of the scope's files and tests. Raises `InputError` if they aren't in one project."""
    _refuse_missing_tests(scope)
    target = scope.target.path.resolve() if scope.target else None
    paths = [path.resolve() for path in (*scope.files, *scope.test_places)]
    root = scope.root or (root_of(target) if target else root_around(paths))
    _refuse_outsiders(scope, paths, root)
    named_files = [path.resolve().relative_to(root).as_posix() for path in scope.files]
    for name in named_files:
        if (root / name).is_file() and is_secret(root, Path(name)):
            raise InputError(f"{name} may hold secrets, so no model is shown it. Change it by hand.")
    named_tests = [
        os.path.relpath(place.resolve(), root) + "".join(name.partition("::")[1:])
        for name, place in zip(scope.tests, scope.test_places, strict=True)
    ]

    needed = [path.resolve() for path in (target, *paths, scope.tests_path) if path]
    snapshot, pool = _open_copy(scope, root, needed, settings, stack)
    if scope.amended:
        snapshot = snapshot.amend(scope.amended)
    codebase = codebase_of(root, snapshot, Allowed(named_files))
    if target:
        package, package_file = importable_name(target).partition(".")[0], target
    else:
        package, file = _package_under_test(codebase, named_files, named_tests)
        package_file = root / file
    roots = [import_root(target), root, root / "src"] if target else [root, root / "src"]
    variables = users_variables(scope.borrowed.python_path(root, root) if scope.borrowed else "")
    runner = Runner(pool, Place(str(root), tuple(map(str, dict.fromkeys(roots))), variables))
    return ProjectCopy(root, snapshot, runner, codebase, named_files, named_tests, package, package_file)


@lru_cache(maxsize=16)
def parsed(text: str) -> ast.Module:
    return module_of(text)


def _refuse_missing_tests(scope: Scope) -> None:
    for place in scope.test_places:
        if not os.path.exists(place):
            message = f"There is no {place}. Name a test file, a folder, or FILE::TEST."
            if scope.purpose == "fix" and " " in str(place):
                message += " To describe a change in words, use `specloom edit`."
            raise InputError(message)


def _refuse_outsiders(scope: Scope, paths: Sequence[Path], root: Path) -> None:
    for path in paths:
        # One definition may be specified by tests elsewhere in its workspace.
        if scope.target and not path.is_relative_to(top_of(root)):
            raise InputError(
                f"{os.path.relpath(path)} is outside the project {top_of(root)}."
                " Move it there, or put a pyproject.toml above both."
            )
        if not (scope.target or path.is_relative_to(root)):
            raise InputError(f"{path} is outside the project {root}. Change one project at a time.")
    if scope.boundary and not (scope.target or scope.files or root.is_relative_to(scope.boundary)):
        raise InputError(f"The project {root} reaches outside {scope.boundary}. Start there.")


def root_around(paths: Sequence[Path]) -> Path:
    """Find the project of the first path. Where nothing marks one, it is the folder that the user is in."""
    here = Path.cwd().resolve()
    start = here
    if paths:
        start = paths[0] if paths[0].is_dir() else paths[0].parent
    for folder in (start, *start.parents):
        if is_marked(folder):
            return folder
    folders = [path if path.is_dir() else import_root(path) for path in paths]
    is_here = all(folder.is_relative_to(here) for folder in folders) and not (folders and is_shared(here))
    return here if is_here else Path(os.path.commonpath(folders))


def _open_copy(
    scope: Scope, root: Path, needed: Sequence[Path], settings: Settings, stack: ExitStack
) -> tuple[Snapshot, SandboxPool]:
    """Copy the whole project. Of a folder that may be no project, only the code is taken."""
    project = top_of(root)
    common = Path(os.path.commonpath([project, *(path if path.is_dir() else path.parent for path in needed)]))
    top = next(folder for folder in (common, *common.parents) if folder.is_dir())
    read = [*checked_attachments(scope.read), *filter(None, [scope.reference_file])]
    has_signs = scope.tests or any(os.path.exists(root / name) for name in SIGNS_OF_A_PROJECT)
    is_project = is_marked(root) or (
        (has_signs or not scope.target) and root.is_dir() and not is_shared(root)
    )
    try:
        whole = [project] if is_project else []
        return open_project(settings, root, stack, WORKERS, top, needed, whole, read, scope.borrowed)
    except TooLargeError:
        is_whole_file = scope.purpose == "write" and not scope.is_spliced
        if not scope.target or (is_marked(root) and not is_whole_file):
            raise
        # With the project's code alone, rather than not at all.
        return open_project(settings, root, stack, WORKERS, top, needed, [], read)


def _package_under_test(
    codebase: Codebase, named_files: Sequence[str], named_tests: Sequence[str]
) -> tuple[str, str]:
    """Find the project's package that the tests import most, and its file."""
    places = [name.partition("::")[0] for name in named_tests] or ["."]
    tests = [path for path in codebase.paths if path.endswith(".py") and codebase.is_test(path)]
    tests = [path for path in tests if any(map(Path(path).is_relative_to, places))]
    counts = Counter[tuple[str, str]]()
    for path in tests[:MOST_TESTS_READ]:
        for name in IMPORTED_PACKAGE.findall(codebase.text(path)):
            file = codebase.file_of(name, path)
            if file and not codebase.is_test(file):
                counts[name, file] += 1
    return max(counts, key=lambda found: (found[1] in named_files, counts[found]), default=("", ""))
