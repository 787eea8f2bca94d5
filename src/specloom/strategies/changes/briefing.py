"""What a model is shown of the project: what a colleague would look at, while there is room."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.core.diagnosis import Diagnosis, Error
from specloom.python.codebase import Codebase
from specloom.python.excerpts import Excerpts
from specloom.python.index import entries_in
from specloom.python.members import (
    Member,
    callers_of,
    case_at,
    files_imported_by,
    member_at,
    support_of,
    types_around,
)
from specloom.python.syntax import mentioned
from specloom.replies.files.applying import Asked
from specloom.runtime.budget import CHARACTERS_PER_TOKEN
from specloom.runtime.context import Context

# Of the window, the rest of which is for the reply.
PROMPT_SHARE = 0.6
LINES_AROUND, MOST_CALLERS, MOST_NAMES_MAPPED, LONGEST_MAP = 12, 4, 12, 4_000
# For a small model, and for a large one.
MOST_TESTS, LONGEST_ERROR = (1, 12), (300, 1500)


@dataclass(frozen=True)
class Focus:
    """Code that is likely to need the change."""

    path: str
    # None for the whole file.
    member: Member | None = None
    line: int = 0


@dataclass(frozen=True)
class Briefing:
    # Excerpts of each file.
    files: dict[str, str]
    failure: str
    map: str
    asked: Asked


def room_in(context: Context) -> int:
    """In characters."""
    room, window = context.policy.budgets.briefing_characters, context.model.window
    return min(room, int(window * PROMPT_SHARE * CHARACTERS_PER_TOKEN)) if window else room


def briefing_for(
    codebase: Codebase,
    focus: Sequence[Focus],
    tests: Sequence[str],
    diagnosis: Diagnosis | None,
    request: str,
    room: int,
    is_large: bool,
) -> Briefing:
    """`focus` has the likeliest first, and `tests` are node ids."""
    failure = failure_in_words(codebase, diagnosis, LONGEST_ERROR[is_large]) if diagnosis else ""
    excerpts = Excerpts(codebase, room - min(len(failure), room // 3))
    members = _add_focus(excerpts, focus)
    helpers = _add_tests(excerpts, tests[: MOST_TESTS[is_large]])
    used = mentioned(*(each.node for each in (*members, *helpers)))
    for each in types_around(codebase, [*members, *helpers] if is_large else [*members[:1], *helpers]):
        is_constant_or_class = not isinstance(each.node, ast.FunctionDef | ast.AsyncFunctionDef)
        if is_large or is_constant_or_class or not members:
            excerpts.add_outline(each, 0.5, used, only_used=not is_large)
    files = list(dict.fromkeys(each.path for each in focus if each.path in excerpts.lines or not each.member))
    if is_large:
        for member in members[:2]:
            for caller, _ in zip(callers_of(codebase, member), range(MOST_CALLERS), strict=False):
                if excerpts.add_whole(caller, 0.2):
                    excerpts.add_imports(caller)
        for path in files:
            if path in codebase.paths:
                excerpts.add_file(path, 0.8)
    others = [path for path in excerpts.lines if path not in files and not codebase.is_test(path)]
    shown_map = _map_of(codebase, excerpts, min(excerpts.room, LONGEST_MAP)) if is_large else ""
    return Briefing(excerpts.texts(), failure, shown_map, Asked([*files, *others], members, request))


def failure_in_words(codebase: Codebase, diagnosis: Diagnosis, longest: int) -> str:
    def told(error: Error) -> str:
        lines = []
        for frame in error.frames:
            code = "".join(codebase.module(frame.file).lines[frame.line - 1 :][:1]).strip()
            values = f"  # {frame.values[: longest // 2]}" if frame.values else ""
            lines += [f"{frame.file}, line {frame.line}, in {frame.function}", f"    {code}{values}"]
        return "\n".join([*lines, error.text[:longest]])

    text = f"{diagnosis.node} fails:\n{told(diagnosis.error)}"
    return (
        f"{text}\n\nBefore that, this was raised:\n{told(diagnosis.swallowed)}"
        if diagnosis.swallowed
        else text
    )


def _add_focus(excerpts: Excerpts, focus: Sequence[Focus]) -> list[Member]:
    """The first may take most of the room. The others leave enough for the tests."""
    members: list[Member] = []
    for each in (each for each in focus if each.path in excerpts.codebase.paths):
        share, member = 0.25 if excerpts.lines else 0.7, each.member
        if not member and each.line:
            excerpts.add(each.path, range(each.line - LINES_AROUND, each.line + LINES_AROUND))
        elif not member:
            excerpts.add_file(each.path, 0.5)
        elif (
            excerpts.add_whole(member, share)
            or (isinstance(member.node, ast.ClassDef) and excerpts.add_outline(member, share, set()))
            or (not members and excerpts.add_around(member, each.line or member.lines[0], LINES_AROUND))
        ):
            excerpts.add_imports(member)
            members.append(member)
    return members


def _add_tests(excerpts: Excerpts, nodes: Sequence[str]) -> list[Member]:
    codebase, shown = excerpts.codebase, list[Member]()
    for node in nodes:
        if not (test := case_at(codebase, node)):
            if node in codebase.paths and codebase.is_test(node):
                excerpts.add_start(node, 0.7)
                shown += filter(
                    None,
                    dict.fromkeys(member_at(codebase, node, line) for line in sorted(excerpts.lines[node])),
                )
            continue
        # The end of a test with a long table of cases is its body.
        if excerpts.add_whole(test, 0.3 if shown else 0.6) or (
            not shown and excerpts.add_around(test, test.lines[-1], LINES_AROUND)
        ):
            shown += [
                test,
                *(
                    each
                    for each in support_of(codebase, test)
                    if excerpts.add_whole(each, 0.3) or excerpts.add_outline(each, 0.2)
                ),
            ]
    for each in shown:
        excerpts.add_imports(each)
    return shown


def _map_of(codebase: Codebase, excerpts: Excerpts, room: int) -> str:
    """Those that the shown files import come first, and then those beside them."""
    shown = [path for path in excerpts.lines if path.endswith(".py")]
    imported = {each for path in shown for each in files_imported_by(codebase, path)}
    folders, lines = {path.rpartition("/")[0] for path in shown}, []
    for path in sorted(
        codebase.sources,
        key=lambda path: (path not in imported, path.rpartition("/")[0] not in folders, path),
    ):
        if excerpts.shows_all_of(path):
            continue
        names = [each.name for each in entries_in(codebase.text(path)) if not each.name.startswith("_")]
        line = ": ".join(
            filter(
                None,
                [path, ", ".join(names[:MOST_NAMES_MAPPED]) + ", ..." * (len(names) > MOST_NAMES_MAPPED)],
            )
        )
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    return "\n".join(lines)
