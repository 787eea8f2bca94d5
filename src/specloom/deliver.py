"""Writing the code and its tests: never over a file unasked, and never half."""

import keyword
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from specloom.config import project_root
from specloom.core.checks import CheckResult
from specloom.core.errors import InputError
from specloom.core.task import Task
from specloom.files import check_writable, replacing
from specloom.source.testfile import pytest_file


class Delivery:
    """Made before the model is called, so that a refusal costs nothing."""

    def __init__(
        self, output: Path, task: Task, tests_dir: Path | None, may_replace: Callable[[Path], bool]
    ) -> None:
        if output.is_dir() or not output.suffix:
            raise InputError(f"{output} is a folder, or has no suffix. Give -o a name such as slug.py.")
        self._output = output
        self._task = task
        stem = re.sub(r"\W", "_", output.stem)
        self._tests = _tests_folder(output, tests_dir) / f"test_{stem}.py" if task.examples else None
        self._stamps = {path: _stamp(path) for path in (output, self._tests) if path}
        for path in self._stamps:
            check_writable(path)
            if path.exists() and not may_replace(path):
                raise InputError(f"{path} exists. Pass --force to replace it, or choose another name.")

    def write(self, code: str, results: Sequence[CheckResult]) -> tuple[Path, ...]:
        texts = {self._output: code}
        if self._tests:
            texts[self._tests] = pytest_file(self._task, results, self._module(), self._relative_path())
        for path in texts:
            if _stamp(path) != self._stamps[path]:
                raise InputError(f"{path} changed while specloom worked, so it was left alone. Run again.")
        with ExitStack() as stack:
            for path, text in texts.items():
                stack.enter_context(replacing(path)).write_bytes(text.encode())
        return tuple(texts)

    def _relative_path(self) -> str:
        assert self._tests
        return os.path.relpath(self._output.resolve(), self._tests.resolve().parent)

    def _module(self) -> str | None:
        name = self._output.stem
        beside = self._relative_path() == f"{name}.py" and not self._output.with_name("__init__.py").exists()
        usable = name.isidentifier() and not keyword.iskeyword(name) and name not in sys.stdlib_module_names
        return name if beside and usable else None


def check_is_not_the_requirement(output: Path | None, requirement: Path) -> None:
    if output and os.path.exists(output) and os.path.exists(requirement) and output.samefile(requirement):
        raise InputError(
            f"Writing {output} would lose the rest of the requirement's file. Give -o another name."
        )


def _tests_folder(output: Path, tests_dir: Path | None) -> Path:
    root = project_root(output.parent)
    if tests_dir:
        return (root or Path()) / tests_dir
    folders = [root / name for name in ("tests", "test")] if root else []
    return next((Path(os.path.relpath(folder)) for folder in folders if folder.is_dir()), output.parent)


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if os.path.exists(path) else None
