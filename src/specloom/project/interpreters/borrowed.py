"""The environment of a clone, lent to a checkout of one of its earlier commits.

The environment was made for the clone as it is now. It may import the project from there, or hold an
installed copy. Either is a later version, so the checkout's own code comes first on the path, and the later
version can't be read at all.
"""

import email
import importlib.metadata
import json
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse

from specloom.project.interpreters.discovery import Interpreter
from specloom.project.interpreters.siblings import NO_PACKAGES, editable_copies_of
from specloom.project.metadata import PYTEST_PACKAGES, source_folders

SITES = "lib/python3*/*-packages"
SYSTEM_PREFIXES = (Path("/usr"), Path("/usr/local"))
# Holds our plug-in for pytest, in the sandbox.
PLUGIN_PACKAGE = "_specloom"


@dataclass(frozen=True)
class BorrowedEnvironment:
    """What a checkout needs to run under its clone's interpreter."""

    interpreter: Interpreter
    clone: Path
    # The folders that the environment imports from the clone, named from its top.
    linked_folders: Sequence[str]
    # The top-level names that can be imported beside the project's, other than the standard library's.
    modules: frozenset[str]
    # Every other version of the project that the environment leads to, and the clone itself.
    later_versions: Sequence[Path]
    # The project's metadata without its description, as the text of each file by its path.
    metadata: Mapping[str, str]

    @property
    def unreadable(self) -> tuple[Path, ...]:
        """What the sandbox must hide. Of a clone that holds the environment, it shows nothing else anyway."""
        return tuple(path for path in self.later_versions if not self.interpreter.prefix.is_relative_to(path))

    def find_import_folders(self, files: Path) -> list[str]:
        """List the folders of a checkout that hold its top-level packages."""
        return _find_import_folders(files, self.linked_folders)

    def python_path(self, root: Path, files: Path) -> str:
        """Give PYTHONPATH for a checkout that the tests see at `root`, and whose files lie in `files`."""
        folders = [root / name for name in self.find_import_folders(files)]
        for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
            if not Path(entry).resolve().is_relative_to(self.clone):
                folders.append(Path(entry))
        return os.pathsep.join(map(str, folders))


def borrow_environment(interpreter: Interpreter, clone: Path, files: Collection[str]) -> BorrowedEnvironment:
    """Find out how the interpreter reaches the project. `files` are those that git tracks in the clone."""
    sites = sorted(interpreter.prefix.glob(SITES))
    linked = sorted(_folders_linked_from(sites, clone))
    import_folders = _find_import_folders(clone, linked)
    packages = _packages_in(files, import_folders)

    later_versions = [clone, *editable_copies_of(interpreter.prefix, packages)]
    # The sandbox can also read the packages of the base interpreter and the system, and those that it lends.
    prefixes = {interpreter.python.resolve().parent.parent, Path(sys.prefix), *SYSTEM_PREFIXES}
    for site in {*sites, *(site for prefix in prefixes for site in prefix.glob(SITES))}:
        for package in packages:
            later_versions += [site / package, *site.glob(f"__pycache__/{Path(package).stem}.*.pyc")]

    metadata: dict[str, str] = {}
    places = [*sites, *(clone / folder for folder in import_folders)]
    for folder in sorted(info for place in places for info in place.glob("*.*-info")):
        if folder.parent not in sites or _installs_any(folder, packages, later_versions):
            metadata |= _without_description(folder)
            later_versions += [folder / "METADATA", folder / "PKG-INFO"] if folder.parent in sites else []
    existing = sorted(path for path in set(later_versions) if os.path.exists(path))
    installed = {name.partition(".")[0] for site in sites for name in os.listdir(site)}
    own = {Path(package).parts[0].removesuffix(".py") for package in packages}
    modules = frozenset({*installed, *PYTEST_PACKAGES, PLUGIN_PACKAGE} - own)
    return BorrowedEnvironment(interpreter, clone, linked, modules, existing, metadata)


def _folders_linked_from(sites: Sequence[Path], clone: Path) -> set[str]:
    """Find the clone's folders that an editable install, or the user's PYTHONPATH, puts on the path."""
    entries = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    for file in (file for site in sites for file in site.glob("*.pth")):
        with suppress(OSError):
            entries += filter(os.path.isabs, file.read_text("utf-8", "replace").splitlines())
    folders = [Path(entry).resolve() for entry in entries]
    return {folder.relative_to(clone).as_posix() for folder in folders if folder.is_relative_to(clone)}


def _find_import_folders(top: Path, linked: Sequence[str]) -> list[str]:
    """List the folders of a tree that hold its top-level packages. An old commit may have another layout."""
    declared = [folder for folder in sorted(source_folders(top)) if folder.is_relative_to(top)]
    folders = [*linked, *(folder.relative_to(top).as_posix() for folder in declared), "src"]
    usable = [name for name in folders if (top / name).is_dir() and not (top / name / "__init__.py").exists()]
    return list(dict.fromkeys([*usable, "."]))


def _packages_in(files: Collection[str], import_folders: Sequence[str]) -> set[str]:
    """List the project's outermost packages and modules, by the paths that they have once installed."""
    known, packages = set(files), set()
    for path in map(Path, files):
        is_package = path.name == "__init__.py" and (path.parent.parent / path.name).as_posix() not in known
        for folder in map(Path, import_folders):
            if is_package and folder in path.parent.parents:
                packages.add(path.parent.relative_to(folder).as_posix())
            elif path.suffix == ".py" and path.parent == folder:
                packages.add(path.name)
    return {package for package in packages if Path(package).parts[0].removesuffix(".py") not in NO_PACKAGES}


def _installs_any(info: Path, packages: Collection[str], projects: Collection[Path]) -> bool:
    """Whether a folder of metadata is that of one of these packages, or of a project in these folders."""
    distribution = importlib.metadata.Distribution.at(info)
    with suppress(ValueError, KeyError, TypeError):
        origin = json.loads(distribution.read_text("direct_url.json") or "")
        if Path(unquote(urlparse(origin["url"]).path)).resolve() in projects:
            return True
    record = "\n" + (distribution.read_text("RECORD") or "")
    return any(f"\n{package}{ending}" in record for package in packages for ending in "/,")


def _without_description(info: Path) -> Iterator[tuple[str, str]]:
    """Give the files that say a package's version and entry points. Its description may be a changelog."""
    distribution = importlib.metadata.Distribution.at(info)
    headers = email.message_from_string(
        distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    )
    name, version = headers["Name"], headers["Version"]
    if name and version:
        folder = f"{info.stem.partition('-')[0]}.egg-info"
        yield f"{folder}/PKG-INFO", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        yield f"{folder}/entry_points.txt", distribution.read_text("entry_points.txt") or ""
