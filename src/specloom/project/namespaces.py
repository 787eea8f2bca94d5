"""Whether a folder with no __init__.py is a namespace package, or only holds source code.

The disk looks the same for both. The project's settings and its own imports tell them apart.
"""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from specloom.core.cached import cached_property
from specloom.project.metadata import built_packages, source_folders

MAX_FOLDERS = 20_000
# Imports stand at the top of a file.
HEAD_BYTES = 16 << 10
IMPORT = re.compile(rb"\n[ \t]*(?:from +(\w[\w.]*) +import[ (\r\n]+(\w*)|import +([\w.]+))")


class Namespaces:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._sources = source_folders(project) - {project}
        self._built = built_packages(project)

    def import_root(self, folder: Path) -> Path | None:
        """For the modules and packages in `folder`, which has no __init__.py. None if nothing tells."""
        between = [parent for parent in (folder, *folder.parents) if parent.is_relative_to(self._project)]
        if declared := next((parent for parent in between if parent in self._sources), None):
            return declared
        src = self._project / "src"
        if src in between and not (self._is_imported(folder, self._project) and self._src_is_a_package):
            return src
        # The longest name first: a short one may be another library's, as `logging` is in `acme.logging`.
        return next((root for root in reversed(between[1:]) if self._is_imported(folder, root)), None)

    def _is_imported(self, folder: Path, root: Path) -> bool:
        parts = folder.relative_to(root).parts
        name = ".".join(parts)
        if root == self._project and any(
            f"{name}.".startswith(f"{built}.") or built.startswith(f"{name}.") for built in self._built
        ):
            return True
        return self._holds_any(folder, name)

    @cached_property
    def _src_is_a_package(self) -> bool:
        """Some projects import `src.shop`. Where `shop` is imported too, that is the name to use."""
        return not self._holds_any(self._project / "src", "")

    def _holds_any(self, folder: Path, name: str) -> bool:
        """Of what is imported from `name`. So a folder of scripts isn't taken for a library of its name."""
        children = self._imported.get(name, ())
        return any(
            os.path.isdir(folder / child) or os.path.isfile(folder / f"{child}.py") for child in children
        )

    @cached_property
    def _imported(self) -> dict[str, set[str]]:
        """`import a.b` gives {"": {"a"}, "a": {"b"}}."""
        names: set[bytes] = set()
        for path in _python_files(self._project):
            with suppress(OSError), open(path, "rb") as file:
                names.update(map(b".".join, IMPORT.findall(b"\n" + file.read(HEAD_BYTES))))
        children = defaultdict(set)
        for name in names:
            parts = name.decode().strip(".").split(".")
            for index, part in enumerate(filter(None, parts)):
                children[".".join(parts[:index])].add(part)
        return children


def _python_files(project: Path) -> Iterator[str]:
    for here, folders, files in itertools.islice(os.walk(project), MAX_FOLDERS):
        if here != str(project) and ("pyvenv.cfg" in files or "conda-meta" in folders):
            folders.clear()
        folders[:] = [inner for inner in folders if inner[0] != "." and inner != "node_modules"]
        yield from filter(
            os.path.isfile, (os.path.join(here, file) for file in files if file.endswith(".py"))
        )
