"""Writing the code and its tests: never over a file unasked, and never half."""

import itertools
import keyword
import os
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from specloom.core.checks import CheckResult, Statements
from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.files import check_writable, replacing
from specloom.project.layout import is_marked, module_name
from specloom.source.testfile import pytest_file


class Delivery:
    """Made before the model is called, so that a refusal costs nothing."""

    def __init__(self, path: Path, label: str, tests_dir: Path | None, boundary: Path | None) -> None:
        """The tests' file is named after `label`. Nothing is written outside `boundary`."""
        if path.is_dir() or not path.suffix:
            raise InputError(f"{path} is a folder, or has no suffix. Give a name such as slug.py.")
        self._path, self._label = path, re.sub(r"\W", "_", label)
        self._folder = _tests_folder(path, tests_dir)
        if boundary and not self._folder.resolve().is_relative_to(boundary):
            self._folder = path.parent
        check_writable(path)
        check_writable(self._folder / f".{self._label}")
        self._original = _content(path)

    @property
    def usual_tests(self) -> Path:
        return self._folder / f"test_{self._label}.py"

    def write(
        self, code: bytes, task: Task, checked: Sequence[tuple[Example, CheckResult]]
    ) -> tuple[Path, ...]:
        files = {self._path: code}
        given = [pair for pair in checked if isinstance(pair[0].check, Statements)]
        if given:
            relative = os.path.relpath(self._path.resolve(), self._folder.resolve())
            task = replace(task, examples=tuple(example for example, _ in given))
            tests = pytest_file(
                task, [result for _, result in given], self._module(relative), relative
            ).encode()
            files[self._free_name(tests)] = tests
        if _content(self._path) != self._original:
            raise InputError(f"{self._path} changed while specloom worked, so it was left alone. Run again.")
        with ExitStack() as stack:
            for path, data in files.items():
                stack.enter_context(replacing(path)).write_bytes(data)
        return tuple(files)

    def _free_name(self, tests: bytes) -> Path:
        names = (f"test_{self._label}{f'_{number}' * (number > 1)}.py" for number in itertools.count(1))
        paths = (self._folder / name for name in names)
        return next(
            path
            for path in paths
            if not os.path.lexists(path) or (not path.is_symlink() and _content(path) == tests)
        )

    def _module(self, relative: str) -> str | None:
        """None where the tests can't count on importing it by name."""
        name = module_name(self._path.resolve())
        usable = all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
        reachable = relative == f"{name}.py" or "." in name or self._path.name == "__init__.py"
        return (
            name
            if usable and reachable and self._path.suffix == ".py" and name not in sys.stdlib_module_names
            else None
        )


def _tests_folder(output: Path, tests_dir: Path | None) -> Path:
    root = next(filter(is_marked, output.resolve().parents), None)
    if tests_dir:
        return Path(os.path.relpath((root or Path()) / tests_dir))
    folders = [root / name for name in ("tests", "test")] if root else []
    return next((Path(os.path.relpath(folder)) for folder in folders if folder.is_dir()), output.parent)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
