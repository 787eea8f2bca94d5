"""Writing a change to the user's files: all of them or none, and never over an edit made meanwhile."""

import os
from dataclasses import replace
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.solution import Solution
from specloom.core.wording import listed
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.change_request import ChangeRequest
from specloom.pipeline.delivery import DRY_RUN
from specloom.project.changes.change import Change
from specloom.python.indents import shifted_out
from specloom.system.files import check_writable, content_of, replacing
from specloom.system.transactions import write_together

PATCH = "change.patch"


def delivered_change(
    solution: Solution, change: Change, request: ChangeRequest, callbacks: Callbacks
) -> Solution:
    codebase = change.codebase
    solution = replace(
        solution, code=_code_of(change, request), diff=codebase.diff.encode(errors="replace").decode()
    )
    if request.replaces_file and not request.dry_run:
        solution = replace(solution, diff="")
    if not codebase.changed:
        return solution
    if gone := [each.name for each in change.removed if each.owner not in change.removed]:
        solution = replace(solution, notes=(*solution.notes, f"The change removes {listed(gone, 10)}."))
    with replacing(patch := solution.run / PATCH) as temporary:
        temporary.write_bytes(codebase.diff.encode(errors="surrogateescape"))
    if solution.status == "failed":
        return solution
    if request.dry_run:
        return replace(solution, notes=(*solution.notes, *[DRY_RUN] * (not request.replaces_file)))
    if not (request.replaces_file or callbacks.may_write(solution)):
        return replace(
            solution,
            notes=(*solution.notes, advice("Nothing was written. {force} writes an unverified change.")),
        )
    callbacks.progress("Writing", 0, None)
    original = codebase.original
    expected = {
        change.root / path: original.data(path) if path in original.paths else None
        for path in codebase.changed
    }
    for path, data in change.files.items():
        # The same examples' test file, from an earlier run.
        expected[path] = data if content_of(path) == data else expected[path]
    try:
        for path in change.files:
            check_writable(path)
            if request.boundary and not path.is_relative_to(request.boundary):
                raise InputError(f"{path} is outside {request.boundary}.")
        write_together(change.files, expected)
    except InputError as error:
        raise InputError(f"{error} Nothing was written, and the change is kept in {patch}.") from error
    return replace(solution, files=tuple(Path(os.path.relpath(path)) for path in change.files))


def _code_of(change: Change, request: ChangeRequest) -> str:
    """A whole module, or else the definitions that changed."""
    codebase = change.codebase
    if request.module:
        path = change.relative(request.files[0].resolve())
        return codebase.text(path) if path in codebase.changed else ""
    members = (
        each
        for each in change.members
        if not codebase.is_test(each.path) and each.owner not in change.members
    )
    return "\n\n".join(shifted_out(codebase.text(each.path), each.node) + "\n" for each in members)
