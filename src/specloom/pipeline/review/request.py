"""What a user asks of `review`, and reading from git what there is to review."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.wording import counted
from specloom.project.git.changed_files import ChangedFile, find_changed_files
from specloom.project.git.repository import open_repository
from specloom.project.layout import BUILD_FILES
from specloom.project.metadata import pytest_settings
from specloom.project.project_copy import root_around

SECONDS = 300.0


@dataclass(frozen=True)
class ReviewRequest:
    """The arguments of `review`, as the user gave them."""

    # A commit or a branch. As on the command line, it may also be the first of the files.
    ref: str = ""
    # The files or folders to report on. With none, the whole project.
    files: Sequence[Path] = ()
    same_behaviour: bool = False
    # The test file that keeps the user's answers.
    output: Path | None = None
    # For comparing behaviour. The project's tests don't count.
    seconds: float = SECONDS
    # The project must lie inside this folder.
    boundary: Path | None = None


@dataclass(frozen=True)
class Diff:
    """What git says has changed. Paths are the real ones."""

    ref: str
    base: str
    repository: Path
    # The project that is reviewed.
    root: Path
    # Of the whole repository.
    changed: Sequence[ChangedFile]
    # The files and folders to report on.
    wanted: Sequence[Path]
    notes: Sequence[str]

    @property
    def is_partial(self) -> bool:
        return list(self.wanted) != [self.root]

    def is_wanted(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.wanted))


def read_diff(request: ReviewRequest) -> Diff:
    """Ask git what has changed, and find the project. Raises `InputError` for what can't be reviewed."""
    if not (isinstance(request.seconds, int | float) and 0 < request.seconds < math.inf):
        raise InputError(advice("{max_seconds} must be a number above 0."))
    if "\0" in "".join([request.ref, *map(str, request.files)]):
        raise InputError("No commit or file has a NUL character in its name. Take it out.")
    here = Path.cwd().resolve()
    repository = open_repository(
        here, "Run review inside one, or first run `git init` and commit the old code."
    )
    ref, files, notes = request.ref or "HEAD", list(request.files), []
    is_path = os.path.lexists(ref) or bool(repository.ask("ls-tree", "HEAD", "--", str(_real(Path(ref)))))
    if is_path and repository.commit_named(ref):
        notes.append(f"{ref} was taken as a commit. For the file or folder of that name, write ./{ref}.")
    elif is_path:
        ref, files = "HEAD", [Path(ref), *files]

    base = repository.base_for(ref)
    changed = find_changed_files(repository, base)
    wanted = [_real(file) for file in files]
    for file, path in zip(files, wanted, strict=True):
        limit = request.boundary or repository.top
        if not (path.is_relative_to(limit) and path.is_relative_to(repository.top)):
            raise InputError(f"{file} is outside {limit}. Run review in its own repository.")
        if not (os.path.lexists(path) or any(found.path.is_relative_to(path) for found in changed)):
            raise InputError(f"There is no {file}. A commit or branch comes first, and then the files.")

    root = _find_project(wanted or [here], changed, bool(wanted))
    for file, path in zip(files, wanted, strict=True):
        if not (path.is_relative_to(root) or root.is_relative_to(path)):
            raise InputError(f"{file} is outside the project {root}. Review one project at a time.")
    outside = [file for file in changed if not file.path.is_relative_to(root)]
    if outside and not wanted:
        notes.append(
            f"Not reviewed: {counted(len(outside), 'changed file')} outside the project {root.name}."
        )
    return Diff(ref, base, repository.top, root, changed, wanted or [root], notes)


def _real(path: Path) -> Path:
    """Resolve the links on the way to a path. If it is a link itself, git knows it by its own name."""
    absolute = Path(os.path.abspath(path))
    return Path(os.path.realpath(absolute.parent), absolute.name)


def _find_project(places: Sequence[Path], changed: Sequence[ChangedFile], are_named: bool) -> Path:
    """Find the project around the places, or else the one below them that holds all of the changed code.

    A hook starts at the top of the repository, which may be no project itself.
    """
    root = root_around(places if are_named else [])
    if pytest_settings(root) is not None or any((root / name).exists() for name in BUILD_FILES):
        return root
    code = [file.path for file in changed if file.path.suffix == ".py" and file.path.is_relative_to(root)]
    inner = {root_around([path]) for path in code if not are_named or any(map(path.is_relative_to, places))}
    return inner.pop() if len(inner) == 1 else root
