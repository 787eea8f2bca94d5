"""Which definitions a failing test points at."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from specloom.core.diagnosis import Diagnosis, Frame, Suspect
from specloom.python.codebase import Codebase
from specloom.python.index import words_in
from specloom.python.members import Member, case_at, files_imported_by, member_at, support_of, used_by
from specloom.python.syntax import Function, mentioned

# Beside Ochiai's coefficient, which lies between 0 and 1 and often ties.
RAISED_THERE, ON_THE_STACK, NAMED_BY_TEST, IN_TESTS_NAME, IN_TESTS_FILE = 0.4, 0.1, 0.1, 0.15, 0.1


@dataclass(frozen=True)
class Focus:
    """Code that is likely to need the change."""

    path: str
    # None for the whole file.
    member: Member | None = None
    line: int = 0


def suspects_of(codebase: Codebase, diagnosis: Diagnosis) -> list[Focus]:
    """List the definitions that may be at fault, the likeliest first, each with its likeliest line."""
    places: dict[Member, Focus] = {}
    scores: dict[Member, float] = defaultdict(float)

    unparsed = []
    for frame in _frames_from_innermost(codebase, diagnosis):
        member = member_at(codebase, frame.file, frame.line)
        if member is None:
            unparsed.append(Focus(frame.file, None, frame.line))
        elif member not in places:
            scores[member] = ON_THE_STACK if places else RAISED_THERE
            places[member] = Focus(frame.file, member, frame.line)

    for member, suspect in _likeliest_lines_run(codebase, diagnosis).items():
        places.setdefault(member, Focus(suspect.file, member, suspect.line))
        scores[member] += suspect.score

    # What no line of a function leads to, such as a constant that the test reads.
    test = case_at(codebase, diagnosis.node)
    for member in _used_by_test(codebase, test) if test else ():
        has_suspect_member = any(other.owner == member for other in places)
        if not has_suspect_member:
            places.setdefault(member, Focus(member.path, member, member.lines[0]))

    test_file, _, test_name = diagnosis.node.partition("[")[0].partition("::")
    named_by_test = mentioned(test.node) if test else set()
    for member in places:
        if member.own_name in named_by_test:
            scores[member] += NAMED_BY_TEST
        words = words_in(member.name)
        scores[member] += IN_TESTS_NAME * len(words & words_in(test_name)) / max(1, len(words))
        if PurePosixPath(member.path).stem.strip("_") in test_file:
            scores[member] += IN_TESTS_FILE

    ranked = sorted(places, key=lambda member: -scores[member])
    found = [*unparsed[:1], *(places[member] for member in ranked)]
    if found or test_file not in codebase.paths:
        return found
    # A test that asks for a name which doesn't exist yet runs none of the code.
    imported = sorted(files_imported_by(codebase, test_file))
    return [Focus(path) for path in imported if _is_source(codebase, path)]


def lines_of_suspect(diagnosis: Diagnosis, suspect: Focus) -> list[int]:
    """List the lines of a suspect that the test runs, the likeliest first."""
    own_lines = suspect.member.lines if suspect.member else ()
    ran = [
        other.line for other in diagnosis.suspects if other.file == suspect.path and other.line in own_lines
    ]
    return list(dict.fromkeys([suspect.line, *ran]))


def _frames_from_innermost(codebase: Codebase, diagnosis: Diagnosis) -> Iterator[Frame]:
    """Give the frames in source files. A swallowed exception is nearer the fault, so it goes first."""
    for error in filter(None, [diagnosis.swallowed, diagnosis.error]):
        for frame in reversed(error.frames):
            if _is_source(codebase, frame.file):
                yield frame


def _likeliest_lines_run(codebase: Codebase, diagnosis: Diagnosis) -> dict[Member, Suspect]:
    """Find the functions that the test runs, each with its most suspect line."""
    likeliest: dict[Member, Suspect] = {}
    for suspect in diagnosis.suspects:
        member = (
            member_at(codebase, suspect.file, suspect.line) if _is_source(codebase, suspect.file) else None
        )
        # A module that is imported during the test runs all its `def` lines.
        if member and isinstance(member.node, Function) and suspect.line >= member.node.body[0].lineno:
            likeliest.setdefault(member, suspect)
    return likeliest


def _used_by_test(codebase: Codebase, test: Member) -> Iterator[Member]:
    for user in (test, *support_of(codebase, test)):
        for member in used_by(codebase, user):
            if _is_source(codebase, member.path):
                yield member


def _is_source(codebase: Codebase, path: str) -> bool:
    return path.endswith(".py") and path in codebase.paths and not codebase.is_test(path)
