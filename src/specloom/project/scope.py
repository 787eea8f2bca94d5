"""Where a task's code goes, and which tests decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from specloom.project.interpreters.borrowed import BorrowedEnvironment
from specloom.project.target import Target


@dataclass(frozen=True)
class Scope:
    """What a workspace is opened for. Paths are as the user typed them."""

    # `write`: one definition. `edit`: a requested change. `fix`: failing tests. `check`: no change.
    # `review`: a change that the user has made.
    purpose: Literal["write", "edit", "fix", "check", "review"]
    # For `write` and `check`: the file of the definition. None for code that belongs to no project.
    target: Target | None = None
    # For `write`: False where the program is the whole file, as it stands.
    is_spliced: bool = False
    # For `edit`: the only files that may change. With none, any source file may.
    files: Sequence[Path] = ()
    # Files, folders or node ids. `write` has at most one file.
    tests: Sequence[str] = ()
    # Files that the code may read, and the file of a reference.
    read: Sequence[Path] = ()
    reference_file: Path | None = None
    # For `write` and `check`: what the examples' test file is called, if that name is free.
    tests_path: Path | None = None
    # For `check`: the user chose `tests_path`, so the tests go to that very file.
    saves_tests: bool = False
    allow_failing: bool = False
    # For `edit`: no evidence was given, so the model is to write tests. The user may accept them in advance.
    needs_tests: bool = False
    accepts_tests: bool = False
    # For `edit`: files as the request itself changes them, by their real paths. None deletes one. The copy
    # of the project has them so from the start.
    amended: Mapping[Path, bytes | None] = field(default_factory=dict)
    # The project must lie inside it, unless `files` are named.
    boundary: Path | None = None
    # The project, where the files and tests don't decide it: for `review`, and for a task of a suite.
    root: Path | None = None
    # For a checkout of an old commit, which has no environment of its own.
    borrowed: BorrowedEnvironment | None = None

    @property
    def test_places(self) -> list[Path]:
        """The file or folder of each of `tests`."""
        return [Path(name.partition("::")[0]) for name in self.tests]
