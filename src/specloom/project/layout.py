"""Where a project begins, and how its files are imported."""

import keyword
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePath

from specloom.project.metadata import is_workspace_member, pytest_settings
from specloom.project.namespaces import Namespaces

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
MARKERS = (*BUILD_FILES, ".git")
# These also turn up in a mere part of a project, as in tests/pytest.ini or src/manage.py.
WEAK_MARKERS = ("pytest.ini", "pytest.toml", "tox.ini", "manage.py")
TEST_MODULE = re.compile(r"(?:test_.*|.*_tests?|tests?)\.py")
TEST_FOLDER = re.compile(r"(?:\w+[_-])?(?:tests?|testcases)")
# What a project's imports showed serves for all its files, but not for as long as the MCP server runs.
CACHE_SECONDS = 10


def is_marked(folder: Path) -> bool:
    """Whether a project begins here."""
    if _has(folder, MARKERS):
        return not holds_home(folder)
    if not _has(folder, WEAK_MARKERS) or _has(folder, ("__init__.py",)) or folder.name in ("test", "tests"):
        return False
    around = next((parent for parent in _own_parents(folder) if _has(parent, MARKERS)), None)
    if around is None:
        return not is_shared(folder)
    # A repository with no settings of its own may hold several projects, each with its pytest's.
    has_settings = _has(around, BUILD_FILES) or pytest_settings(around) is not None
    return not has_settings and pytest_settings(folder) is not None


def _has(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def holds_home(folder: Path) -> bool:
    return Path.home().is_relative_to(folder)


def is_shared(folder: Path) -> bool:
    """Home and /tmp hold much that is no part of any one project."""
    return holds_home(folder) or str(folder) in ("/tmp", "/var/tmp", tempfile.gettempdir())


def _own_parents(folder: Path) -> Iterator[Path]:
    for parent in folder.parents:
        if is_shared(parent):
            return
        yield parent


def root_of(file: Path) -> Path:
    return next(filter(is_marked, file.parents), None) or import_root(file)


def current_root() -> Path:
    return root_of(Path.cwd() / "any.py")


def workspace_of(root: Path) -> Path | None:
    """The top of the uv workspace that `root` is a member of. uv asks only the nearest project above."""
    top = next((parent for parent in _own_parents(root) if _has(parent, ("pyproject.toml",))), None)
    return top if top and is_workspace_member(root, top) else None


def top_of(root: Path) -> Path:
    """The folder that holds all that the project's tests need: its workspace, or its pytest's settings."""
    if workspace := workspace_of(root):
        return workspace
    for folder in (root, *_own_parents(root)):
        if pytest_settings(folder) is not None:
            return folder
        if _has(folder, (".git",)):
            break
    return root


def importing(module: str) -> re.Pattern[str]:
    """Finds what may be an import of `module`, absolute or relative."""
    return re.compile(rf"(?m)^[ \t]*(?:from|import)\s.*\b{re.escape(module.rpartition('.')[2])}\b")


def import_root(file: Path) -> Path:
    """The folder that must be on the path for the file to be imported."""
    outside = file.parent
    while os.path.isfile(os.path.join(outside, "__init__.py")) and outside != outside.parent:
        outside = outside.parent
    if root := _root_in_project(outside, int(time.monotonic() // CACHE_SECONDS)):
        return root
    if outside == file.parent and file.is_file() and re.search(rb"(?m)^from \.", file.read_bytes()):
        # A package with no __init__.py.
        return next(filter(is_marked, outside.parents), outside.parent)
    return outside


@lru_cache(maxsize=4096)
def _root_in_project(folder: Path, period: int) -> Path | None:
    project = next(filter(is_marked, (folder, *folder.parents)), folder)
    return None if project == folder else _namespaces(project, period).import_root(folder)


@lru_cache(maxsize=64)
def _namespaces(project: Path, period: int) -> Namespaces:
    return Namespaces(project)


def module_name(file: Path) -> str:
    return ".".join((*file.parts[len(import_root(file).parts) : -1], file.stem)).removesuffix(".__init__")


def is_test_file(path: PurePath) -> bool:
    """Whether a file is part of the tests, going by its path from the project's root.

    That is a test module, a `conftest.py`, or any file in a folder of tests. `Snapshot.is_test` adds the
    modules that are named in the project's own way.
    """
    return (
        has_test_name(path) or path.name == "conftest.py" or any(map(TEST_FOLDER.fullmatch, path.parts[:-1]))
    )


def has_test_name(path: PurePath) -> bool:
    return bool(TEST_MODULE.fullmatch(path.name))


def importable_name(path: Path) -> str:
    name = module_name(path)
    is_name = all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
    return name if is_name and path.suffix == ".py" and name not in sys.stdlib_module_names else ""
