"""Which definitions a failing test points at."""

import ast
from collections import defaultdict
from pathlib import PurePosixPath

from specloom.core.diagnosis import Diagnosis
from specloom.python.codebase import Codebase
from specloom.python.index import words_in
from specloom.python.members import Member, case_at, files_imported_by, member_at, support_of, used_by
from specloom.python.syntax import Function, mentioned
from specloom.strategies.changes.briefing import Focus

# Beside Ochiai's coefficient, which lies between 0 and 1 and often ties.
RAISED_THERE, ON_THE_STACK, NAMED_BY_TEST, IN_TESTS_NAME, IN_TESTS_FILE = 0.4, 0.1, 0.1, 0.15, 0.1


def suspects_of(codebase: Codebase, diagnosis: Diagnosis) -> list[Focus]:
    """The likeliest first, each with its likeliest line."""
    errors = filter(None, [diagnosis.swallowed, diagnosis.error])
    stacks = [[each for each in error.frames if _is_source(codebase, each.file)] for error in errors]
    places: dict[Member, Focus] = {}
    scores: dict[Member, float] = defaultdict(float)
    unparsed = []
    for frame in (each for stack in stacks for each in reversed(stack)):
        if member := member_at(codebase, frame.file, frame.line):
            places.setdefault(member, Focus(frame.file, member, frame.line))
        else:
            unparsed.append(Focus(frame.file, None, frame.line))
    innermost = next(iter(places), None)
    bonus = {each: RAISED_THERE if each == innermost else ON_THE_STACK for each in places}
    for suspect in (each for each in diagnosis.suspects if _is_source(codebase, each.file)):
        member = member_at(codebase, suspect.file, suspect.line)
        # A module that is imported during the test runs all its `def` lines.
        if member and isinstance(member.node, Function) and suspect.line >= member.node.body[0].lineno:
            places.setdefault(member, Focus(suspect.file, member, suspect.line))
            scores[member] = max(scores[member], suspect.score)
    test = case_at(codebase, diagnosis.node)
    tests = [test, *support_of(codebase, test)] if test else []
    # What no line of a function leads to, such as a constant that the test reads.
    for member in (
        each for one in tests for each in used_by(codebase, one) if _is_source(codebase, each.path)
    ):
        if not (isinstance(member.node, ast.ClassDef) and any(each.owner == member for each in places)):
            places.setdefault(member, Focus(member.path, member, member.lines[0]))
    file, _, name = diagnosis.node.partition("[")[0].partition("::")
    named = mentioned(*(each.node for each in tests[:1]))

    def likelihood(member: Member) -> float:
        words = words_in(member.name)
        return (
            scores[member]
            + bonus.get(member, 0)
            + NAMED_BY_TEST * (member.own_name in named)
            + IN_TESTS_NAME * len(words & words_in(name)) / max(1, len(words))
            + IN_TESTS_FILE * (PurePosixPath(member.path).stem.strip("_") in file)
        )

    found = [*unparsed[:1], *(places[each] for each in sorted(places, key=likelihood, reverse=True))]
    # A test that asks for a name which doesn't exist yet runs none of the code.
    imported = sorted(files_imported_by(codebase, file)) if not found and file in codebase.paths else []
    return found or [Focus(path) for path in imported if _is_source(codebase, path)]


def lines_of_suspect(diagnosis: Diagnosis, suspect: Focus) -> list[int]:
    """Those that the test runs, the likeliest first."""
    own = suspect.member.lines if suspect.member else ()
    ran = [each.line for each in diagnosis.suspects if each.file == suspect.path and each.line in own]
    return list(dict.fromkeys([suspect.line, *ran]))


def _is_source(codebase: Codebase, path: str) -> bool:
    return path.endswith(".py") and path in codebase.paths and not codebase.is_test(path)
