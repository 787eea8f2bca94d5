"""A project's copy as a `Codebase`, which knows which files are tests and which a change may touch."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from specloom.project.snapshot import SKIPPED_FOLDERS, Snapshot
from specloom.project.target import MAX_SOURCE_BYTES
from specloom.python.codebase import Codebase

# Python or a test runner loads these unasked.
SET_UP = {"setup.py", "noxfile.py", "sitecustomize.py", "usercustomize.py"}


def codebase_of(
    root: Path, snapshot: Snapshot, named: Collection[str] = (), deciding: Collection[str] = ()
) -> Codebase:
    """Give the snapshot's files under `root`.

    Only the `named` files may change or, with none, any Python file that is no test. The `deciding` files,
    from which pytest collected the tests that decide, never may.
    """
    inner = root.relative_to(snapshot.root)
    paths = [path.relative_to(inner).as_posix() for path in snapshot.files if path.is_relative_to(inner)]
    permissions = _Permissions(root, snapshot, named, deciding)
    read = cache(lambda path: (snapshot.folder / inner / path).read_bytes())
    size = cache(lambda path: (snapshot.folder / inner / path).stat().st_size)
    return Codebase(paths, read, cache(permissions.is_test), permissions.refusal, size=size)


@dataclass(frozen=True)
class _Permissions:
    root: Path
    snapshot: Snapshot
    named: Collection[str]
    deciding: Collection[str]

    def is_test(self, path: str) -> bool:
        inner = self.root.relative_to(self.snapshot.root)
        return path in self.deciding or self.snapshot.is_test(inner / path, inner)

    def refusal(self, path: str) -> str:
        pure, file = PurePosixPath(path), self.root / path
        if pure.is_absolute() or not pure.parts or pure.parts[0] in ("..", "~") or ":" in pure.parts[0]:
            return "it is outside the project"
        if path in self.deciding:
            return "it holds the tests that decide"
        if self.named:
            return "" if path in self.named else f"only {', '.join(self.named)} may change"
        if self.is_test(path):
            return "it is part of the tests"
        if pure.suffix not in (".py", ".pyi") or pure.name in SET_UP:
            return "it is not one of the project's Python source files"
        if any(part.startswith(".") or SKIPPED_FOLDERS.fullmatch(part) for part in pure.parts):
            return "it is hidden, or made by a tool"
        if file.resolve() != file or file.is_dir() or any(map(os.path.isfile, file.parents)):
            return "it is reached through a link, or is no plain file"
        inner = file.relative_to(self.snapshot.root)
        if {inner, *inner.parents} & {*self.snapshot.withheld, *self.snapshot.linked}:
            return "it is withheld from the sandbox"
        return "it is too large" if file.exists() and file.stat().st_size > MAX_SOURCE_BYTES else ""
