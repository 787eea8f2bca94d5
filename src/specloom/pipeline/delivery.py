"""Handing the work over: showing it, and writing all of its files or none, never over a newer edit."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.core.patch import Patch
from specloom.core.solution import Solution
from specloom.core.wording import listed
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.conversation import Conversation, describe_turn
from specloom.pipeline.history import Turn, write_and_record
from specloom.pipeline.recording import Recording
from specloom.pipeline.request import UserRequest, Work
from specloom.project.layout import module_name
from specloom.project.target import Target
from specloom.project.workspace import Workspace
from specloom.python.codebase import Codebase
from specloom.python.indents import shifted_out
from specloom.python.members import members_of, touched
from specloom.system.files import check_unchanged, check_writable, content_of
from specloom.system.transactions import write_together

DRY_RUN = "Nothing was written, since this was a dry run."
MOST_REMOVED_NAMED = 10

# The new bytes of each file, by its real path. None deletes it.
Files = dict[Path, bytes | None]


def deliver(
    solution: Solution,
    patch: Patch,
    request: UserRequest,
    work: Work,
    conversation: Conversation,
    workspace: Workspace,
    recording: Recording,
    callbacks: Callbacks,
) -> Solution:
    """Write the patch's files if the verdict and the user allow it, and say what was done."""
    codebase = workspace.codebase().with_patch(patch)
    if patch and work.scope.amended:
        codebase = _add_amendments(codebase, work, workspace.root)
        patch = codebase.patch
        if solution.status != "failed":
            solution = replace(solution, notes=(*solution.notes, *work.amendment_notes))
    files = _files_of(patch, work, workspace)
    if work.task.kind == "change":
        solution = _show_change(solution, codebase, work, workspace.root, request.dry_run)
    elif request.command == "solve":
        solution = _show_definition(solution, files, work, request.dry_run)
    kept = recording.save_patch(codebase.diff) if patch and work.handover == "edit" else None
    if work.task.kind != "change" and solution.code:
        recording.save_code(solution.code)
    if work.handover == "show" or (solution.status == "failed" and work.handover != "tests"):
        return solution
    if not files and work.handover == "tests":
        return _add_note(
            solution, f"{request.output} was not written, since there is no example to put in it."
        )
    if not files:
        return solution
    if request.dry_run:
        if work.task.kind != "change":
            for path in list(files)[1:]:
                solution = _add_note(solution, f"The tests would be saved as {_as_typed(path, work)}.")
        return _add_note(solution, DRY_RUN)

    try:
        expected = _expected_contents(files, codebase.original, work, workspace.root, request.boundary)
        if work.handover == "edit" and solution.status != "verified":
            question = "This is unverified: " + solution.reason + ". Write it?"
            if not callbacks.agrees(question, solution.diff):
                return _add_note(
                    solution, advice("Nothing was written. {force} writes an unverified change.")
                )
        callbacks.progress("Writing", 0, None)
        if work.handover == "tests":
            write_together(files, expected)
        else:
            turn = describe_turn(request, conversation, solution, workspace.root, recording.context)
            _write_turn(turn, files, expected, codebase, workspace.root)
    except InputError as error:
        if not kept:
            raise
        raise InputError(f"{error} Nothing was written, and the change is kept in {kept}.") from error
    written = tuple(_as_typed(path, work) for path, data in files.items() if data is not None)
    deleted = tuple(_as_typed(path, work) for path, data in files.items() if data is None)
    notes = (*solution.notes, *_notes_on_files(written, work))
    return replace(solution, files=written, deleted=deleted, notes=notes)


def _add_amendments(codebase: Codebase, work: Work, root: Path) -> Codebase:
    """Give the change from the user's own files. The project's copy had the amendments from the start."""
    originals = {os.path.relpath(path, root): work.originals[path] or b"" for path in work.scope.amended}
    whole = replace(
        codebase,
        originals=list(dict.fromkeys([*codebase.originals, *originals])),
        read=lambda path: originals[path] if path in originals else codebase.read(path),
    )
    for path in originals:
        whole = (
            whole.with_data(path, codebase.data(path)) if path in codebase.paths else whole.without_file(path)
        )
    return whole


def _write_turn(turn: Turn, files: Files, expected: Files, codebase: Codebase, root: Path) -> None:
    test_files = [str(_real_path(root, path)) for path in codebase.changed if codebase.is_test(path)]
    renames = {_real_path(root, old): _real_path(root, new) for new, old in codebase.moved_from.items()}
    write_and_record(replace(turn, test_files=tuple(test_files)), files, expected, renames)


def _real_path(root: Path, path: str) -> Path:
    return Path(os.path.normpath(root / path))


def _files_of(patch: Patch, work: Work, workspace: Workspace) -> Files:
    """Give the patch's files their real paths. The code's own file comes first, where there is one."""
    contents = {**patch.to_bytes(), **dict.fromkeys(patch.deleted)}
    if work.code_file and work.task.kind != "change" and not work.scope.target:
        # A script was checked outside any project, and only now gets its name.
        return {work.code_file.resolve(): data for data in contents.values()}
    return {_real_path(workspace.root, path): data for path, data in contents.items()}


def _show_definition(solution: Solution, files: Files, work: Work, is_dry_run: bool) -> Solution:
    """Show one definition as a diff of its file, or as that whole file where the user asked for a new one."""
    if not files or solution.status == "failed":
        return solution
    data = next(iter(files.values())) or b""
    if work.handover == "edit":
        assert work.scope.target
        return replace(solution, diff=work.scope.target.diff(data))
    # As it was checked: formatted, and with the imports of the project's functions.
    solution = replace(solution, code=data.decode())
    if work.code_file and is_dry_run:
        original = (work.originals[work.code_file.resolve()] or b"").decode(errors="replace").encode()
        solution = replace(solution, diff=Target(work.code_file, original).diff(data))
    return solution


def _show_change(
    solution: Solution, codebase: Codebase, work: Work, root: Path, is_dry_run: bool
) -> Solution:
    """Show a change as a diff, with a whole module or else the definitions that changed as its code."""
    if work.task.fills_stubs:
        module = os.path.relpath(work.scope.files[0].resolve(), root)
        code = codebase.text(module) if module in codebase.changed else ""
    else:
        code = _changed_definitions(codebase)
    diff = ""
    if work.handover == "edit" or is_dry_run:
        diff = codebase.diff.encode(errors="replace").decode()
    solution = replace(solution, code=code, diff=diff)
    removed = _removed_definitions(codebase)
    if removed and work.handover == "edit":
        solution = _add_note(solution, f"The change removes {listed(removed, MOST_REMOVED_NAMED)}.")
    return solution


def _changed_definitions(codebase: Codebase) -> str:
    texts = []
    for path in codebase.changed:
        if not path.endswith(".py") or codebase.is_test(path):
            continue
        members = touched(codebase, path)
        for member in members:
            if member.owner not in members:
                texts.append(shifted_out(codebase.text(path), member.node) + "\n")
    return "\n\n".join(texts)


def _removed_definitions(codebase: Codebase) -> list[str]:
    """Name those that are in none of the changed files any more. A class stands for its members."""
    paths = [path for path in (*codebase.changed, *sorted(codebase.deleted)) if path.endswith(".py")]
    remaining = {member.name for path in paths for member in members_of(codebase, path)}
    removed = []
    for path in paths:
        for member in members_of(codebase.original, path):
            has_owner_gone = member.owner is not None and member.owner.name not in remaining
            if member.own_name and member.name not in remaining and not has_owner_gone:
                removed.append(member.name)
    return list(dict.fromkeys(removed))


def _expected_contents(
    files: Files, original: Codebase, work: Work, root: Path, boundary: Path | None
) -> Files:
    """Give what each file must still hold. Raises `InputError` if one has changed, or can't be written."""
    expected: Files = {}
    for path, data in files.items():
        check_writable(path)
        if boundary and not path.is_relative_to(boundary):
            raise InputError(f"{path} is outside {boundary}.")
        relative = os.path.relpath(path, root)
        if content_of(path) == data:
            # The same examples' test file, from an earlier run.
            expected[path] = data
        elif path in work.originals:
            expected[path] = work.originals[path]
        else:
            expected[path] = original.data(relative) if relative in original.paths else None
    check_unchanged(expected)
    return expected


def _as_typed(path: Path, work: Work) -> Path:
    """Spell a real path as the user did, or else from the current folder."""
    if work.code_file and path == work.code_file.resolve():
        return work.code_file
    tests_path = work.scope.tests_path
    if tests_path and path.parent == tests_path.resolve().parent:
        return tests_path.with_name(path.name)
    return Path(os.path.relpath(path))


def _notes_on_files(written: tuple[Path, ...], work: Work) -> list[str]:
    notes = []
    code_file, tests_path = work.code_file, work.scope.tests_path
    if code_file and work.originals[code_file.resolve()] is None:
        if work.handover == "edit":
            notes.append(f"{code_file} didn't exist, so it was made.")
        name = module_name(code_file.resolve())
        if name in sys.stdlib_module_names:
            notes.append(
                f"{code_file} hides Python's own {name} from code in its folder, pytest too. Rename it."
            )
    if tests_path and len(written) > 1 and tests_path not in written and tests_path.exists():
        notes.append(f"{tests_path} was there already, and is unchanged. Delete it if it is out of date.")
    return notes


def _add_note(solution: Solution, note: str) -> Solution:
    return replace(solution, notes=(*solution.notes, note))
