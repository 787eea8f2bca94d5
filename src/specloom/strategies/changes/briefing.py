"""What a model is shown of the project: what a colleague would look at, while there is room."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.core.diagnosis import Diagnosis, Error
from specloom.core.policy import ModelClass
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
MOST_TESTS = {"small": 1, "large": 12}
# In characters, for all the errors together.
LONGEST_ERRORS = {"small": 300, "large": 1500}


@dataclass(frozen=True)
class Focus:
    """Code that is likely to need the change."""

    path: str
    # None for the whole file.
    member: Member | None = None
    line: int = 0
    # The model asked to see it, so it gets more room.
    is_wanted: bool = False


@dataclass(frozen=True)
class Briefing:
    """The parts of a project that one prompt holds."""

    # Excerpts of each file.
    files: dict[str, str]
    # The failing tests, with their tracebacks.
    failure: str
    # The other files, each with the names that it defines.
    map: str
    asked: ReplyContext


def room_in(context: Context) -> int:
    """Give the most characters of a project that this model is shown."""
    room, window = context.policy.budgets.briefing_characters, context.model.window
    return min(room, int(window * PROMPT_SHARE * CHARACTERS_PER_TOKEN)) if window else room


def briefing_for(
    codebase: Codebase,
    focus: Sequence[Focus],
    tests: Sequence[str],
    diagnoses: Sequence[Diagnosis],
    task: Task,
    room: int,
    model_class: ModelClass,
) -> Briefing:
    """Fill `room` characters, the most useful code first. `tests` are node ids."""
    is_large = model_class == "large"
    told = diagnoses[: MOST_TESTS[model_class]]
    failures = [_describe_failure(codebase, one, LONGEST_ERRORS[model_class] // len(told)) for one in told]
    failure = "\n\n".join(failures)

    excerpts = Excerpts(codebase, room - min(len(failure), room // 3))
    members = _add_focus(excerpts, focus)
    test_code = _add_tests(excerpts, tests[: MOST_TESTS[model_class]])
    _add_types(excerpts, members, test_code, is_large)
    files = list(
        dict.fromkeys(place.path for place in focus if place.path in excerpts.lines or not place.member)
    )
    if is_large:
        _add_callers(excerpts, members[:2])
        for path in files:
            if path in codebase.paths:
                excerpts.add_file(path, 0.8)

    others = [path for path in excerpts.lines if path not in files and not codebase.is_test(path)]
    other_files = _list_other_files(excerpts, min(excerpts.room, LONGEST_MAP)) if is_large else ""
    request = "" if task.mends_tests else task.requirement
    asked = ReplyContext([*files, *others], members, request, keeps_doctests=task.mends_tests)
    return Briefing(excerpts.texts(), failure, other_files, asked)


def _describe_failure(codebase: Codebase, diagnosis: Diagnosis, longest: int) -> str:
    text = f"{diagnosis.node} fails:\n{_describe_error(codebase, diagnosis.error, longest)}"
    if diagnosis.swallowed:
        text += (
            f"\n\nBefore that, this was raised:\n{_describe_error(codebase, diagnosis.swallowed, longest)}"
        )
    return text


def _describe_error(codebase: Codebase, error: Error, longest: int) -> str:
    """Write a traceback that has each frame's variables as a comment."""
    lines = []
    for frame in error.frames:
        code = "".join(codebase.module(frame.file).lines[frame.line - 1 : frame.line]).strip()
        values = f"  # {frame.values[: longest // 2]}" if frame.values else ""
        lines += [f"{frame.file}, line {frame.line}, in {frame.function}", f"    {code}{values}"]
    return "\n".join([*lines, error.text[:longest]])


def _add_focus(excerpts: Excerpts, focus: Sequence[Focus]) -> list[Member]:
    """Add the code to change, and list the definitions that fitted."""
    members: list[Member] = []
    for place in focus:
        if place.path not in excerpts.codebase.paths:
            continue
        if place.member:
            if _add_definition(excerpts, place, place.member, is_first=not members):
                excerpts.add_imports(place.member)
                members.append(place.member)
        elif place.line:
            excerpts.add(place.path, range(place.line - LINES_AROUND, place.line + LINES_AROUND))
        else:
            _add_file(excerpts, place)
    return members


def _add_definition(excerpts: Excerpts, place: Focus, member: Member, is_first: bool) -> bool:
    """Add it whole, or as a class's outline, or, for the first, as the lines around the suspect one."""
    # The first may take most of the room. The others leave enough for the tests.
    share = 0.25 if excerpts.lines else 0.7
    if excerpts.add_whole(member, share):
        return True
    is_class = isinstance(member.node, ast.ClassDef)
    if is_class and excerpts.add_outline(member, share, set(), only_used=not place.is_wanted):
        return True
    return is_first and excerpts.add_around(member, place.line or member.lines[0], LINES_AROUND)


def _add_file(excerpts: Excerpts, place: Focus) -> None:
    """Add a whole file. One that is too long is outlined, unless some of it is shown already."""
    path = place.path
    if excerpts.add_file(path, 0.7 if place.is_wanted else 0.5):
        return
    if path in excerpts.lines and not place.is_wanted:
        return
    if not path.endswith(".py"):
        excerpts.add_start(path, 0.15)
        return
    for member in members_of(excerpts.codebase, path):
        excerpts.add_outline(member, 0.1)


def _add_tests(excerpts: Excerpts, nodes: Sequence[str]) -> list[Member]:
    """Add the tests with their fixtures and helpers, and list those that fitted."""
    codebase = excerpts.codebase
    shown: list[Member] = []
    for node in nodes:
        test = case_at(codebase, node)
        if test:
            shown += _add_test(excerpts, test, is_first=not shown)
        elif node in codebase.paths and codebase.is_test(node):
            # A file that couldn't be collected.
            excerpts.add_start(node, 0.7)
            members = (member_at(codebase, node, line) for line in sorted(excerpts.lines[node]))
            shown += filter(None, dict.fromkeys(members))
    for member in shown:
        excerpts.add_imports(member)
    return shown


def _add_test(excerpts: Excerpts, test: Member, is_first: bool) -> list[Member]:
    is_whole = excerpts.add_whole(test, 0.6 if is_first else 0.3)
    # The end of a test with a long table of cases is its body.
    if not (is_whole or (is_first and excerpts.add_around(test, test.lines[-1], LINES_AROUND))):
        return []
    shown = [test]
    for helper in support_of(excerpts.codebase, test):
        if excerpts.add_whole(helper, 0.3) or excerpts.add_outline(helper, 0.2):
            shown.append(helper)
    return shown


def _add_types(
    excerpts: Excerpts, members: Sequence[Member], test_code: Sequence[Member], is_large: bool
) -> None:
    """Outline what the code and its tests use. A small model gets only the attributes that they name."""
    used = mentioned(*(member.node for member in (*members, *test_code)))
    users = [*members, *test_code] if is_large else [*members[:1], *test_code]
    for other in types_around(excerpts.codebase, users):
        if is_large:
            excerpts.add_outline(other, 0.1, used, only_used=False)
        elif not (members and isinstance(other.node, Function)):
            excerpts.add_outline(other, 0.5, used, only_used=True)


def _add_callers(excerpts: Excerpts, members: Sequence[Member]) -> None:
    for member in members:
        for caller in itertools.islice(callers_of(excerpts.codebase, member), MOST_CALLERS):
            if excerpts.add_whole(caller, 0.2):
                excerpts.add_imports(caller)


def _list_other_files(excerpts: Excerpts, room: int) -> str:
    """List files with their public names: first those that the shown files import, then their neighbours."""
    codebase = excerpts.codebase
    shown = [path for path in excerpts.lines if path.endswith(".py")]
    imported = {other for path in shown for other in files_imported_by(codebase, path)}
    folders = {path.rpartition("/")[0] for path in shown}

    def distance(path: str) -> tuple[bool, bool, str]:
        return path not in imported, path.rpartition("/")[0] not in folders, path

    lines = []
    for path in sorted(codebase.sources, key=distance):
        if excerpts.shows_all_of(path):
            continue
        entries = entries_in(codebase.text(path))
        names = list(dict.fromkeys(entry.name for entry in entries if not entry.name.startswith("_")))
        if len(names) > MOST_NAMES_MAPPED:
            names[MOST_NAMES_MAPPED:] = ["..."]
        line = f"{path}: {', '.join(names)}" if names else path
        room -= len(line) + 1
        if room < 0:
            break
        lines.append(line)
    return "\n".join(lines)
