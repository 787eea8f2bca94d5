"""What a model is shown of the project: what a colleague would look at, while there is room."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

from specloom.core.diagnosis import Diagnosis, Error
from specloom.core.task import Task
from specloom.edits.paths import ReplyContext
from specloom.python.codebase import Codebase
from specloom.python.excerpts import Excerpts
from specloom.python.index import entries_in
from specloom.python.members import (
    Member,
    callers_of,
    case_at,
    files_imported_by,
    member_at,
    member_named,
    members_of,
    support_of,
    types_around,
)
from specloom.python.syntax import Function, mentioned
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
    # The model asked to see it, so it gets more room.
    is_wanted: bool = False

    def found_in(self, codebase: Codebase) -> "Focus":
        """Where a change has moved it to."""
        return replace(self, member=self.member and member_named(codebase, self.path, self.member.name))


@dataclass(frozen=True)
class Briefing:
    # Excerpts of each file.
    files: dict[str, str]
    failure: str
    map: str
    asked: ReplyContext


def room_in(context: Context) -> int:
    """In characters."""
    room, window = context.policy.budgets.briefing_characters, context.model.window
    return min(room, int(window * PROMPT_SHARE * CHARACTERS_PER_TOKEN)) if window else room


def briefing_for(
    codebase: Codebase,
    focus: Sequence[Focus],
    tests: Sequence[str],
    diagnoses: Sequence[Diagnosis],
    task: Task,
    room: int,
    is_large: bool,
) -> Briefing:
    """`focus` has the likeliest first, and `tests` are node ids."""
    told = diagnoses[: MOST_TESTS[is_large]]
    failure = "\n\n".join(_in_words(codebase, each, LONGEST_ERROR[is_large] // len(told)) for each in told)
    excerpts = Excerpts(codebase, room - min(len(failure), room // 3))
    members = _add_focus(excerpts, focus)
    helpers = _add_tests(excerpts, tests[: MOST_TESTS[is_large]])
    used = mentioned(*(each.node for each in (*members, *helpers)))
    for each in types_around(codebase, [*members, *helpers] if is_large else [*members[:1], *helpers]):
        if is_large or not (members and isinstance(each.node, Function)):
            excerpts.add_outline(each, 0.1 if is_large else 0.5, used, only_used=not is_large)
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
    request = "" if task.mends_tests else task.requirement
    asked = ReplyContext([*files, *others], members, request, keeps_doctests=task.mends_tests)
    return Briefing(excerpts.texts(), failure, shown_map, asked)


def _in_words(codebase: Codebase, diagnosis: Diagnosis, longest: int) -> str:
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
            _add_file(excerpts, each)
        elif (
            excerpts.add_whole(member, share)
            or (
                isinstance(member.node, ast.ClassDef)
                and excerpts.add_outline(member, share, set(), only_used=not each.is_wanted)
            )
            or (not members and excerpts.add_around(member, each.line or member.lines[0], LINES_AROUND))
        ):
            excerpts.add_imports(member)
            members.append(member)
    return members


def _add_file(excerpts: Excerpts, focus: Focus) -> None:
    """One that is too long is outlined, unless some of it is shown already."""
    path = focus.path
    if excerpts.add_file(path, 0.7 if focus.is_wanted else 0.5) or (
        path in excerpts.lines and not focus.is_wanted
    ):
        return
    if not path.endswith(".py"):
        excerpts.add_start(path, 0.15)
        return
    for each in members_of(excerpts.codebase, path):
        excerpts.add_outline(each, 0.1)


def _add_tests(excerpts: Excerpts, nodes: Sequence[str]) -> list[Member]:
    codebase, shown = excerpts.codebase, list[Member]()
    for node in nodes:
        if test := case_at(codebase, node):
            shown += _add_test(excerpts, test, is_first=not shown)
        elif node in codebase.paths and codebase.is_test(node):
            # A file that couldn't be collected.
            excerpts.add_start(node, 0.7)
            members = (member_at(codebase, node, line) for line in sorted(excerpts.lines[node]))
            shown += filter(None, dict.fromkeys(members))
    for each in shown:
        excerpts.add_imports(each)
    return shown


def _add_test(excerpts: Excerpts, test: Member, is_first: bool) -> list[Member]:
    is_whole = excerpts.add_whole(test, 0.6 if is_first else 0.3)
    # The end of a test with a long table of cases is its body.
    if not (is_whole or (is_first and excerpts.add_around(test, test.lines[-1], LINES_AROUND))):
        return []
    support = support_of(excerpts.codebase, test)
    return [
        test,
        *(each for each in support if excerpts.add_whole(each, 0.3) or excerpts.add_outline(each, 0.2)),
    ]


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
        names = [*{each.name: None for each in entries_in(codebase.text(path)) if each.name[0] != "_"}]
        listed = ", ".join(names[:MOST_NAMES_MAPPED]) + ", ..." * (len(names) > MOST_NAMES_MAPPED)
        line = f"{path}: {listed}" if names else path
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    return "\n".join(lines)
