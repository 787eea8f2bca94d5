"""Writing the code and its tests: never over a file unasked, and never half."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.solution import Solution
from specloom.project.layout import is_marked, root_of, top_of
from specloom.project.metadata import name_for_pytest, pytest_settings, strings_at
from specloom.project.pytest_runner import Files
from specloom.project.target import Target
from specloom.system.files import check_writable, write_all

# Puts a yes-or-no question to the user, after showing them a diff, if any.
Agrees = Callable[[str, str], bool]


class Delivery:
    """Made before the model is called, so that a refusal costs nothing."""

    def __init__(
        self, path: Path, original: bytes | None, label: str, tests_dir: Path | None, boundary: Path | None
    ) -> None:
        """`path` holds `original`. Tests are named after `label`. Nothing goes outside `boundary`."""
        if path.is_dir() or not path.suffix:
            raise InputError(f"{path} is a folder, or has no suffix. Give a name such as slug.py.")
        folder = _tests_folder(path, tests_dir)
        if boundary and not folder.resolve().is_relative_to(boundary):
            folder = path.parent
        stem = name_for_pytest(top_of(root_of(path.resolve())), "python_files", re.sub(r"\W", "_", label))
        self.usual_tests = folder / f"{stem}.py"
        self._path, self._original = path, original
        check_writable(path)
        check_writable(folder / f".{self.usual_tests.name}")

    def write(self, files: Mapping[Path, bytes]) -> tuple[Path, ...]:
        """The code, and then any tests. Returns their paths as the user would type them."""
        (_, code), *tests = files.items()
        named = {self.usual_tests.with_name(path.name): data for path, data in tests}
        # A name is chosen only if it is free, or holds these very tests.
        expected = {path: data if os.path.lexists(path) else None for path, data in named.items()}
        write_all({self._path: code, **named}, {self._path: self._original, **expected})
        return self._path, *named


def delivered(
    solution: Solution, files: Files, delivery: Delivery, edited: Target | None, agrees: Agrees
) -> Solution:
    if edited:
        solution = replace(solution, diff=edited.diff(next(iter(files.values()))))
        question = "This is unverified: " + solution.reason + ". Write it?"
        if solution.status != "verified" and not agrees(question, solution.diff):
            note = f"{edited.path} is as it was." + advice(" {force} writes unverified code.")
            return replace(solution, notes=(*solution.notes, note))
    written = delivery.write(files)
    if written[1:] and written[1] != delivery.usual_tests and delivery.usual_tests.exists():
        kept = f"{delivery.usual_tests} was there already, and is unchanged. Delete it if it is out of date."
        solution = replace(solution, notes=(*solution.notes, kept))
    return replace(solution, files=written)


def _tests_folder(output: Path, tests_dir: Path | None) -> Path:
    root = next(filter(is_marked, output.resolve().parents), None)
    if tests_dir:
        return Path(os.path.relpath((root or Path()) / tests_dir))
    usual = [root / name for name in ("tests", "test")] if root else []
    names = " ".join(strings_at(pytest_settings(root), "testpaths")).split() if root else []
    searched = [path for name in names if root and (path := (root / name).resolve()).is_relative_to(root)]
    # Where plain pytest will find them, best of all in a folder for tests.
    found = [each for each in (*usual, output.resolve().parent) if any(map(each.is_relative_to, searched))]
    folders = [*(each for each in (*found, *searched) if "test" in each.name), *found, *searched, *usual]
    return next((Path(os.path.relpath(folder)) for folder in folders if folder.is_dir()), output.parent)
