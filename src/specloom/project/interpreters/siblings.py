"""Other projects that are installed as editable, and that this one needs."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

from specloom.project.dependents import imported_words
from specloom.project.layout import is_marked

# Many projects have these beside their code, and none installs them.
NO_PACKAGES = {
    "setup",
    "conftest",
    "noxfile",
    "test",
    "tests",
    "docs",
    "examples",
    "benchmarks",
    "scripts",
    "src",
}


def needed_siblings(environment: Path, sources: Iterable[str], known: Iterable[Path]) -> list[Path]:
    """Those that `sources` import, and pytest's plug-ins, unless they are in a `known` folder or hold one."""
    known = list(known)
    others = {
        project: is_plugin
        for project, is_plugin in _editable_projects(environment)
        if not any(project.is_relative_to(root) or root.is_relative_to(project) for root in known)
    }
    imported = set().union(*map(imported_words, sources)) if others else set()
    return sorted(
        project for project, is_plugin in others.items() if is_plugin or imported & _names_in(project)
    )


def editable_copies_of(environment: Path, packages: Collection[str]) -> list[Path]:
    """List the editable projects that hold any of these packages or modules, which are given as paths."""
    projects = {project for project, _ in _editable_projects(environment)}
    return sorted(
        project
        for project in projects
        if any((folder / path).exists() for folder in (project, project / "src") for path in packages)
    )


def _editable_projects(environment: Path) -> Iterator[tuple[Path, bool]]:
    """Only a marked project counts, since the files that name them may have come with a clone."""
    for packages in environment.glob("lib/python3*/site-packages"):
        for file in packages.glob("*.pth"):
            with suppress(OSError):
                lines = file.read_text("utf-8", "replace").splitlines()
                for folder in (Path(line).resolve() for line in lines if line.startswith("/")):
                    yield from ((place, False) for place in (folder, folder.parent) if is_marked(place))
        for file in packages.glob("*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                origin, points = json.loads(file.read_bytes()), file.with_name("entry_points.txt")
                folder = Path(unquote(urlparse(origin["url"]).path)).resolve()
                if origin["dir_info"].get("editable") and is_marked(folder):
                    yield folder, points.is_file() and b"[pytest11]" in points.read_bytes()


def _names_in(project: Path) -> set[str]:
    entries = [entry for folder in (project, project / "src") for entry in folder.glob("*")]
    names = {entry.stem for entry in entries if entry.suffix == ".py" or any(entry.glob("*.py"))}
    return names - NO_PACKAGES
