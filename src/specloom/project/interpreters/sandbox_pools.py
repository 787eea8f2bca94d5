"""Sandbox workers that run under a project's interpreter, alone or with a copy of the project."""

import importlib.util
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from specloom.core.digest import digest
from specloom.project.granting import fingerprint_of, read_grants
from specloom.project.interpreters.discovery import Interpreter, find_interpreter
from specloom.project.interpreters.siblings import needed_siblings
from specloom.project.metadata import PYTEST_FILES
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
PYTEST_PACKAGES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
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
) -> tuple[Snapshot, SandboxPool]:
    """A snapshot of `top`, which holds the project `root`, and workers that see it in its place."""
    found = find_interpreter(settings.python, root)
    environment = found.environment or found.python.parent.parent.resolve()
    inside = [path for path in read if path.is_relative_to(top or root)]
    snapshots = [stack.enter_context(snapshot_of(top or root, [*needed, *inside], whole, environment))]
    for snapshot in snapshots:
        for sibling in needed_siblings(
            environment, snapshot.sources.values(), (one.root for one in snapshots)
        ):
            snapshots.append(stack.enter_context(snapshot_of(sibling, environment=environment)))
    above = [str(folder / name) for folder in (root, *root.parents) for name in SETTINGS_FILES]
    readable = [*SYSTEM_FILES, *filter(_is_plain_file, above), *lendable_pytest(), ruff_program(root)]
    readable += [str(path) for path in read if path not in inside]
    snapshot = replace(snapshots[0], siblings=snapshots[1:])
    grants = read_grants(settings, root, snapshot)
    if grants:
        exposed = [Path(os.path.relpath(path, snapshot.root)) for path, _ in grants.exposed]
        fingerprint = digest(snapshot.fingerprint, fingerprint_of(grants))
        snapshot = replace(snapshot, exposed=exposed, fingerprint=fingerprint)
    return snapshot, stack.enter_context(_open(settings, found, size, snapshots, readable, grants=grants))


def _open(
    settings: Settings,
    found: Interpreter,
    size: int,
    snapshots: Sequence[Snapshot],
    readable: Sequence[str],
    links: tuple[tuple[str, str], ...] = (),
    grants: Grants | None = None,
) -> SandboxPool:
    return open_sandbox(
        settings.model_copy(update={"python": found.python}),
        size,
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


def users_variables() -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ[name]) for name in PASSED_ON if name in os.environ)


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
