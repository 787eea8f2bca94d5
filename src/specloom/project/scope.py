"""Which of a project's files are tests, and which a change may touch."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePosixPath

from specloom.core.cached import cached_property
from specloom.project.snapshot import SKIPPED_FOLDERS, Snapshot
from specloom.project.target import MAX_SOURCE_BYTES
from specloom.python.codebase import Codebase

TEST_FILES = ("test_*.py", "*_test.py", "*_tests.py", "conftest.py")
TEST_FOLDER = re.compile(r"(?:\w+[_-])?(?:tests?|testcases)")
# Python or a test runner loads these unasked.
SET_UP = {"setup.py", "noxfile.py", "sitecustomize.py", "usercustomize.py"}


@dataclass(frozen=True)
class Scope:
    root: Path
    snapshot: Snapshot
    # The only files that may change. With none, any Python file that is no test may.
    named: Collection[str] = ()
    # Files from which pytest collected the tests that decide.
    deciding: Collection[str] = ()

    @cached_property
    def _inner(self) -> Path:
        return self.root.relative_to(self.snapshot.root)

    def codebase(self) -> Codebase:
        folder = self.snapshot.folder / self._inner
        files = (self.snapshot.root / path for path in self.snapshot.files)
        paths = [path.relative_to(self.root).as_posix() for path in files if path.is_relative_to(self.root)]
        return Codebase(paths, cache(lambda path: (folder / path).read_bytes()), self.is_test, self.refusal)

    def is_test(self, path: str) -> bool:
        *folders, name = path.split("/")
        is_named_so = any(fnmatchcase(name, pattern) for pattern in TEST_FILES)
        is_named_so |= self.snapshot.matches_python_files(self._inner / path)
        return is_named_so or path in self.deciding or any(map(TEST_FOLDER.fullmatch, folders))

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
        if pure.suffix != ".py" or pure.name in SET_UP:
            return "it is not one of the project's Python source files"
        if any(part.startswith(".") or SKIPPED_FOLDERS.fullmatch(part) for part in pure.parts):
            return "it is hidden, or made by a tool"
        if file.resolve() != file or file.is_dir() or any(map(os.path.isfile, file.parents)):
            return "it is reached through a link, or is no plain file"
        inner = file.relative_to(self.snapshot.root)
        if {inner, *inner.parents} & {*self.snapshot.withheld, *self.snapshot.linked}:
            return "it is withheld from the sandbox"
        return "it is too large" if file.exists() and file.stat().st_size > MAX_SOURCE_BYTES else ""
