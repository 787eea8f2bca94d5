"""Sandbox workers that run under a project's interpreter, alone or with a copy of the project."""

import importlib.util
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from specloom.core.digest import digest
from specloom.project.granting import fingerprint_of, read_grants
from specloom.project.interpreters.borrowed import BorrowedEnvironment
from specloom.project.interpreters.discovery import Interpreter, find_interpreter
from specloom.project.interpreters.siblings import needed_siblings
from specloom.project.metadata import PYTEST_FILES, PYTEST_PACKAGES
from specloom.project.snapshot import Snapshot, parts_of, snapshot_of
from specloom.sandbox.grants import Grants
from specloom.sandbox.opening import open_sandbox
from specloom.sandbox.pool import SandboxPool
from specloom.sandbox.worker import Copy
from specloom.system.settings import Settings

# What test suites read of the system. None holds a secret.
SYSTEM_FILES = (
    *("/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf", "/etc/services", "/etc/protocols"),
    *("/etc/os-release", "/etc/timezone", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/fonts"),
    *("/etc/alternatives", "/usr/libexec", "/usr/local/bin", "/proc/stat"),
)
# pytest and the linters read these in every folder above the project.
SETTINGS_FILES = (*PYTEST_FILES, "ruff.toml", ".ruff.toml")
# The user's variables that change what tests do. Any other needs `--env`.
PASSED_ON = (
    *(
        "PATH",
        "CI",
        "LANG",
        "LANGUAGE",
        "LC_ALL",
        "LC_COLLATE",
        "LC_CTYPE",
        "LC_MONETARY",
        "LC_NUMERIC",
        "LC_TIME",
    ),
    *("PYTHONPATH", "PYTHONWARNINGS", "DJANGO_SETTINGS_MODULE", "DJANGO_CONFIGURATION"),
    *("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"),
)


def interpreter_sandbox(settings: Settings, root: Path, read: Sequence[tuple[str, Path]] = ()) -> SandboxPool:
    """With the project's packages, and none of its files but those to `read`, each under its name."""
    links = tuple((name, str(path)) for name, path in read if name != str(path))
    return _open(
        settings, find_interpreter(settings.python, root), 1, (), [str(path) for _, path in read], links
    )


def open_project(
    settings: Settings,
    root: Path,
    stack: ExitStack,
    size: int,
    top: Path | None = None,
    needed: Sequence[Path] = (),
    whole: Sequence[Path] | None = None,
    read: Sequence[Path] = (),
    borrowed: BorrowedEnvironment | None = None,
) -> tuple[Snapshot, SandboxPool]:
    """Give a snapshot of `top`, which holds the project `root`, and workers that see it in its place."""
    found = borrowed.interpreter if borrowed else find_interpreter(settings.python, root)
    inside = [path for path in read if path.is_relative_to(top or root)]
    snapshot = stack.enter_context(snapshot_of(top or root, [*needed, *inside], whole, found.prefix))
    outside = [path for path in read if path not in inside]
    later_versions = borrowed.later_versions if borrowed else ()
    snapshot = add_siblings(snapshot, found, later_versions, stack)
    return open_workers(settings, root, snapshot, found, size, stack, outside, borrowed)


def add_siblings(
    snapshot: Snapshot, found: Interpreter, unwanted: Sequence[Path], stack: ExitStack
) -> Snapshot:
    """Copy the other projects that the environment has as editable, and that this one needs."""
    snapshots = [snapshot]
    for copy in snapshots:
        known = [*unwanted, *(other.root for other in snapshots)]
        for sibling in needed_siblings(found.prefix, _sources_of(copy), known):
            snapshots.append(stack.enter_context(snapshot_of(sibling, environment=found.prefix)))
    return replace(snapshot, siblings=snapshots[1:])


def _sources_of(snapshot: Snapshot) -> Iterator[str]:
    """Read nothing until the first is asked for, since most environments have no other project."""
    yield from snapshot.sources.values()


def open_workers(
    settings: Settings,
    root: Path,
    snapshot: Snapshot,
    found: Interpreter,
    size: int,
    stack: ExitStack,
    read: Sequence[Path] = (),
    borrowed: BorrowedEnvironment | None = None,
) -> tuple[Snapshot, SandboxPool]:
    """Start workers that see the snapshot and may `read` some files. The snapshot learns what is exposed."""
    above = [str(folder / name) for folder in (root, *root.parents) for name in SETTINGS_FILES]
    readable = [*SYSTEM_FILES, *filter(_is_plain_file, above), *lendable_pytest(), ruff_program(root)]
    readable += map(str, read)
    grants = read_grants(settings, root, snapshot)
    if grants:
        exposed = [Path(os.path.relpath(path, snapshot.root)) for path, _ in grants.exposed]
        fingerprint = digest(snapshot.fingerprint, fingerprint_of(grants))
        snapshot = replace(snapshot, exposed=exposed, fingerprint=fingerprint)
    snapshots, hidden = [snapshot, *snapshot.siblings], borrowed.unreadable if borrowed else ()
    pool = _open(settings, found, size, snapshots, readable, grants=grants, hidden=hidden)
    return snapshot, stack.enter_context(pool)


def _open(
    settings: Settings,
    found: Interpreter,
    size: int,
    snapshots: Sequence[Snapshot],
    readable: Sequence[str],
    links: tuple[tuple[str, str], ...] = (),
    grants: Grants | None = None,
    hidden: tuple[Path, ...] = (),
) -> SandboxPool:
    return open_sandbox(
        settings.model_copy(update={"python": found.python}),
        size,
        hidden,
        copies=tuple(
            Copy(str(copy.root), str(copy.folder), tuple(map(str, copy.linked))) for copy in snapshots
        ),
        readable=(*readable, *map(str, parts_of(found.environment) if found.environment else ())),
        links=links,
        grants=grants or Grants(),
        environment=str(found.environment or ""),
        time_zone=os.environ.get("TZ"),
    )


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def users_variables(python_path: str = "") -> tuple[tuple[str, str], ...]:
    """Give the variables that the tests get, with `python_path` in place of the user's own if it is given."""
    variables = {**os.environ, "PYTHONPATH": python_path} if python_path else os.environ
    return tuple((name, variables[name]) for name in PASSED_ON if name in variables)


def lendable_pytest() -> tuple[str, ...]:
    """Our own pytest's packages, and their metadata, from which they read their versions."""
    specs = filter(None, map(importlib.util.find_spec, PYTEST_PACKAGES))
    packages = [Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))) for spec in specs]
    metadata = [
        path
        for folder in sorted({package.parent for package in packages})
        for path in folder.glob("*.dist-info")
        if path.name.partition("-")[0].lower() in PYTEST_PACKAGES
    ]
    return tuple(map(str, (*packages, *metadata)))


def ruff_program(root: Path) -> str:
    """Many keep ruff outside their environments. A clone's own could be a link to any file."""
    found = shutil.which("ruff")
    return os.path.realpath(found) if found and not Path(found).absolute().is_relative_to(root) else ""
