"""The old and the new tree of a project under review, and what kind of file each changed one is."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from specloom.core.cached import cached_property
from specloom.pipeline.review.request import Diff
from specloom.project.git.changed_files import ChangedFile
from specloom.project.metadata import PYTEST_FILES, changes_pytest_settings, parse_settings, values_at
from specloom.project.permissions import SET_UP
from specloom.project.project_copy import ProjectCopy
from specloom.project.pytest_runner import Files
from specloom.project.secrets import is_secret
from specloom.project.snapshot import Snapshot
from specloom.project.versions import TwoVersions, Version
from specloom.python.codebase import Codebase
from specloom.python.syntax import parse_or_error

PROSE_SUFFIXES = (".md", ".markdown", ".rst", ".adoc")
# In `pyproject.toml` and `setup.cfg`.
PACKAGING_TABLES = (("project",), ("tool", "poetry"), ("metadata",), ("options",), ("options.entry_points",))
DOCS_FOLDERS = ("doc", "docs", "changelog", "changelog.d", "changes", "news", "newsfragments")


@dataclass(frozen=True)
class Trees:
    """The copy of the working tree, and what turns it into the old one. Paths are from the project's root."""

    project: ProjectCopy
    # What each changed file held, or None for one that is new.
    old_contents: Mapping[str, bytes | None]
    # The changed files that can't be put back, and why. Both trees have their new version, or neither.
    obstacles: Mapping[str, str]

    @property
    def new(self) -> Codebase:
        return self.project.codebase

    @cached_property
    def old(self) -> Codebase:
        new, contents = self.new, self.old_contents
        kept = [path for path in new.paths if path not in contents]
        restored = [path for path, data in contents.items() if data is not None and not _is_outside(path)]

        def read(path: str) -> bytes:
            return (contents[path] or b"") if path in contents else new.read(path)

        return replace(new, originals=sorted([*kept, *restored]), read=read)

    def with_old(self, paths: Collection[str]) -> Files:
        """What to lay over the copy, so that these files are as they were."""
        return {self.real(path): self.old_contents[path] for path in paths}

    def real(self, path: str) -> Path:
        return Path(os.path.normpath(self.project.root / path))

    def as_versions(self, seconds: float) -> TwoVersions:
        paths = [
            path for path in self.old_contents if not _is_outside(path) and path not in self.syntax_errors
        ]
        old = Version(self.old, self.with_old(self.old_contents))
        return TwoVersions(self.project, old, Version(self.new, {}), paths, seconds)

    @cached_property
    def syntax_errors(self) -> dict[str, str]:
        """The changed Python files that don't parse in one of the trees, and why."""
        errors = {}
        for path in self.old_contents:
            for codebase, words in (
                (self.old, "its old version doesn't parse"),
                (self.new, "it doesn't parse"),
            ):
                error = parse_or_error(codebase.text(path)) if path.endswith(".py") else None
                if isinstance(error, SyntaxError):
                    errors[path] = f"{words} (line {error.lineno}: {error.msg})"
        return errors

    @cached_property
    def changed_code(self) -> list[str]:
        """The changed Python files whose definitions can be compared."""
        paths = [path for path in self.old_contents if path.endswith(".py") and not _is_outside(path)]
        return [path for path in paths if not self.new.is_test(path) and path not in self.syntax_errors]

    def changed_tests(self, collected: Collection[str]) -> list[str]:
        """The changed tests, with their helpers, data and settings. pytest found tests in `collected`."""
        tests = []
        for path in self.old_contents:
            is_doctest_file = path in collected and not path.endswith(".py")
            if is_doctest_file or self.new.is_test(path) or self._changes_pytest_settings(path):
                tests.append(path)
        return tests

    @cached_property
    def other_files(self) -> dict[str, str]:
        """The changed files that may bear on behaviour but can't be compared, and why not."""
        others = {}
        for path in sorted({*self.old_contents, *self.obstacles}.difference(self.changed_code, self.docs)):
            if path in self.obstacles:
                others[path] = self.obstacles[path]
            elif self.new.is_test(path) or self._sets_only_tools(path):
                continue
            elif _is_outside(path):
                others[path] = "it is outside the project"
            else:
                others[path] = self.syntax_errors.get(path, "it isn't Python")
        return others

    @cached_property
    def docs(self) -> list[str]:
        """The changed files that are for people or their tools, and that no code names."""
        docs = []
        for path in sorted({*self.old_contents, *self.obstacles}):
            if _looks_like_docs(PurePosixPath(path), path in self.obstacles) and not self._is_named_by_code(
                path
            ):
                docs.append(path)
        return docs

    def _is_named_by_code(self, path: str) -> bool:
        name = os.fsencode(PurePosixPath(path).name)
        for source in self.new.sources:
            is_program = PurePosixPath(source).name not in SET_UP and not source.startswith(("doc/", "docs/"))
            if is_program and any(name + quote in self.new.data(source) for quote in (b'"', b"'")):
                return True
        return False

    def _changes_pytest_settings(self, path: str) -> bool:
        name = PurePosixPath(path).name
        if name in PYTEST_FILES and _is_outside(path):
            return True
        return changes_pytest_settings(name, self.old.text(path), self.new.text(path))

    def _sets_only_tools(self, path: str) -> bool:
        """Whether a settings file changed for pytest or a linter, and not in what the project installs."""
        if PurePosixPath(path).name not in PYTEST_FILES or _is_outside(path):
            return False
        old, new = self._settings_in(path)
        return all(list(values_at(old, *keys)) == list(values_at(new, *keys)) for keys in PACKAGING_TABLES)

    def _settings_in(self, path: str) -> tuple[object, object]:
        return parse_settings(path, self.old.text(path)), parse_settings(path, self.new.text(path))


def build_trees(project: ProjectCopy, diff: Diff) -> Trees:
    """Decide which old files may be put into the sandbox."""
    snapshots: Sequence[Snapshot] = [project.snapshot, *project.snapshot.siblings]
    hidden = {copy.root / path for copy in snapshots for path in (*copy.withheld, *copy.linked)}
    contents, obstacles = {}, {}
    for file in diff.changed:
        top = next((copy.root for copy in snapshots if file.path.is_relative_to(copy.root)), None)
        if not top:
            continue
        if file.obstacle:
            obstacles[project.relative(file.path)] = file.obstacle
        elif not hidden.isdisjoint([file.path, *file.path.parents]) or _was_secret(top, file):
            obstacles[project.relative(file.path)] = "it is withheld from the sandbox, or too large to copy"
        elif file.path.is_symlink():
            obstacles[project.relative(file.path)] = "it is a symbolic link"
        else:
            contents[project.relative(file.path)] = file.old
    return Trees(project, contents, obstacles)


def _was_secret(top: Path, file: ChangedFile) -> bool:
    return file.old is not None and is_secret(top, file.path.relative_to(top), file.old)


def _is_outside(path: str) -> bool:
    return path.startswith("../")


def _looks_like_docs(path: PurePosixPath, is_withheld: bool) -> bool:
    """Prose that lies among the code may be a template, and a withheld hidden file may be a `.env`."""
    first, *rest = [part for part in path.parts if part != ".."]
    if path.suffix == ".py" or path.name in PYTEST_FILES:
        return False
    if first.startswith(".git") or (first.startswith(".") and not is_withheld):
        return True
    is_prose = path.suffix in PROSE_SUFFIXES or (path.stem.isupper() and path.suffix in ("", ".txt"))
    return (
        first in DOCS_FOLDERS or path.suffix == ".pyi" or (is_prose and (not rest or path.stem == "README"))
    )
