"""Writing the code and its tests: never over a file unasked, and never half."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.solution import Solution
from specloom.pipeline.callbacks import Callbacks
from specloom.project.layout import module_name
from specloom.project.placing_tests import usual_tests_for
from specloom.project.pytest_runner import Files
from specloom.project.target import Target
from specloom.system.files import check_writable
from specloom.system.transactions import write_together

DRY_RUN = "Nothing was written, since this was a dry run."


class Delivery:
    """Made before the model is called, so that a refusal costs nothing."""

    def __init__(
        self,
        path: Path,
        original: bytes | None,
        label: str,
        tests_dir: Path | None,
        boundary: Path | None,
        dry_run: bool,
    ) -> None:
        """`path` holds `original`. Tests are named after `label`. Nothing goes outside `boundary`."""
        if path.is_dir() or not path.suffix:
            raise InputError(f"{path} is a folder, or has no suffix. Give a name such as slug.py.")
        self.usual_tests = usual_tests_for(path, label, tests_dir, boundary)
        self.path, self.original, self.dry_run = path, original, dry_run
        for each in () if dry_run else (path, self.usual_tests.with_name(f".{self.usual_tests.name}")):
            check_writable(each)

    def tests_in(self, files: Mapping[Path, bytes]) -> dict[Path, bytes]:
        _, *tests = files.items()
        return {self.usual_tests.with_name(path.name): data for path, data in tests}

    def write(self, files: Mapping[Path, bytes]) -> tuple[Path, ...]:
        """The code, and then any tests. Returns their paths as the user would type them."""
        code, named = next(iter(files.values())), self.tests_in(files)
        # A name is chosen only if it is free, or holds these very tests.
        expected = {path: data if os.path.lexists(path) else None for path, data in named.items()}
        write_together({self.path: code, **named}, {self.path: self.original, **expected})
        return self.path, *named


def delivered(
    solution: Solution, files: Files, delivery: Delivery, edited: Target | None, callbacks: Callbacks
) -> Solution:
    if delivery.dry_run:
        target = edited or Target(delivery.path, (delivery.original or b"").decode(errors="replace").encode())
        diff = target.diff(next(iter(files.values())))
        tests = [f"The tests would be saved as {path}." for path in delivery.tests_in(files)]
        return replace(solution, diff=diff, notes=(*solution.notes, *tests, DRY_RUN))
    if edited:
        solution = replace(solution, diff=edited.diff(next(iter(files.values()))))
        if not callbacks.may_write(solution):
            note = f"{edited.path} is as it was." + advice(" {force} writes unverified code.")
            return replace(solution, notes=(*solution.notes, note))
    callbacks.progress("Writing", 0, None)
    written = delivery.write(files)
    if delivery.original is None:
        solution = replace(solution, notes=(*solution.notes, *_on_new_file(delivery.path, bool(edited))))
    if written[1:] and written[1] != delivery.usual_tests and delivery.usual_tests.exists():
        kept = f"{delivery.usual_tests} was there already, and is unchanged. Delete it if it is out of date."
        solution = replace(solution, notes=(*solution.notes, kept))
    return replace(solution, files=written)


def _on_new_file(path: Path, was_to_be_edited: bool) -> list[str]:
    notes = [f"{path} didn't exist, so it was made."] * was_to_be_edited
    if (name := module_name(path.resolve())) in sys.stdlib_module_names:
        notes.append(f"{path} hides Python's own {name} from code in its folder, pytest too. Rename it.")
    return notes
