"""What a user asks `fix` or `edit` for, read and checked before any model is called."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from specloom.core.errors import InputError
from specloom.core.task import Example
from specloom.project.target import MAX_SOURCE_BYTES
from specloom.spec.examples.parser import MAX_EXAMPLES
from specloom.spec.requirement import names_called, read_typed, readable
from specloom.system.files import check_writable, read_text

MOST_FILES = 50


@dataclass(frozen=True)
class WholeModule:
    """A whole module for `solve` to write, as the request's only file."""

    # What its file holds to begin with, in place of what it holds now.
    start: str | None = None
    # Those of its stubs' docstrings.
    examples: Sequence[Example] = ()


@dataclass(frozen=True)
class ChangeRequest:
    command: Literal["fix", "edit", "solve"]
    text: str = (
        "Fix the fault that makes this test fail. Keep the change small, and don't special-case the test."
    )
    files: Sequence[Path] = ()
    examples: Sequence[str] = ()
    tests: Sequence[str] = ()
    read: Sequence[Path] = ()
    dry_run: bool = False
    allow_failing: bool = False
    # Nothing is written outside it.
    boundary: Path | None = None
    module: WholeModule | None = None
    properties: Sequence[str] = ()
    same_behaviour: bool = False
    faster: bool = False

    @property
    def replaces_file(self) -> bool:
        """As `solve -o` does."""
        return bool(self.module and self.module.start is not None)

    def check_files(self) -> None:
        if len(self.files) > MOST_FILES:
            raise InputError(f"That is over the limit of {MOST_FILES} files. Name fewer, or none.")
        for path in self.files:
            if path.is_dir():
                raise InputError(f"{path} is a folder. Name its files, or none to allow any source file.")
            if not (os.path.exists(path) or path.suffix):
                raise InputError(
                    f"There is no file {path}. Put the whole request in quotes, and then any files."
                )
            if os.path.exists(path) and not self.replaces_file:
                _check_text(path)
            if not self.dry_run:
                check_writable(path)

    def typed_examples(self) -> list[Example]:
        if len(self.examples) > MAX_EXAMPLES:
            raise InputError(f"There are more than {MAX_EXAMPLES} examples. Keep the ones that matter.")
        with readable():
            given = [each for typed in self.examples for each in read_typed(typed, _callee_in(typed), None)]
        return list(
            {each.check: each for each in (*given, *(self.module.examples if self.module else ()))}.values()
        )


def texts(given: str | Path | Sequence[str | Path], what: str) -> list[str]:
    """For an argument from Python, which may be one or several."""
    items = [given] if isinstance(given, str | Path) else given
    if not isinstance(items, Sequence) or not all(isinstance(each, str | Path) for each in items):
        raise InputError(f"Give each of `{what}` as text, or as a path.")
    return list(map(str, items))


def _callee_in(example: str) -> str:
    return next(iter(names_called([example])), "")


def _check_text(path: Path) -> None:
    """Python declares its own encoding, and a file of it that doesn't parse may be the thing to mend."""
    if path.suffix != ".py" or path.stat().st_size > MAX_SOURCE_BYTES:
        read_text(path, MAX_SOURCE_BYTES)
