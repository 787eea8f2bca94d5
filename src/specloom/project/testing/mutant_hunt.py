"""Finding out whether some small fault in the code that a test runs makes that test fail."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from specloom.core.checks import Checkpoint
from specloom.core.diagnosis import LineEdit
from specloom.evidence.mutants import emptied, mutants_of
from specloom.project.patched_project import PatchedProject
from specloom.project.pytest_runner import Case, PytestPlan, files_of_tests
from specloom.project.reach import entries_within
from specloom.python.codebase import Codebase
from specloom.python.members import Member, case_at, files_imported_by, members_of
from specloom.python.syntax import Function, mentioned

MOST_FILES, MOST_MUTANTS_FOR_A_TEST = 200, 60
SECONDS_FOR_ALL = 300.0


def functions_near(nodes: Sequence[str], codebase: Codebase) -> dict[Checkpoint, Member]:
    """Give the project's functions by their entries. Of a large project, take what the tests import first."""
    files = list(dict.fromkeys(node.partition("::")[0] for node in nodes))
    for path in files:
        if len(files) < MOST_FILES:
            files += sorted(files_imported_by(codebase, path).difference(files))
    paths = [path for path in dict.fromkeys([*files, *codebase.sources]) if not codebase.is_test(path)]
    return by_entry(member for path in paths[:MOST_FILES] for member in members_of(codebase, path))


def by_entry(members: Iterable[Member]) -> dict[Checkpoint, Member]:
    """Pick out the functions, each by the checkpoint at its top."""
    functions = {}
    for member in members:
        if isinstance(member.node, Function):
            functions[entries_within(member.path, member.node)[0]] = member
    return functions


def hunt_mutants(
    tests: Mapping[str, Sequence[Case]],
    functions: Mapping[Checkpoint, Member],
    patched: PatchedProject,
    tries_emptied: bool = False,
) -> dict[str, bool]:
    """Say whether each test catches a mutant. One is left out if there was no time, or it can't run alone.

    A function with no other mutant is emptied. With `tries_emptied`, every function is, first of all.
    """
    codebase = patched.codebase
    mutants: dict[Member, list[LineEdit]] = {}
    numbers: dict[LineEdit, int] = {}
    trials_by_test = {}
    for node, cases in tests.items():
        run = _functions_run_by(node, cases, functions, codebase)
        for member in run:
            if member not in mutants:
                edits = [mutant.edit for mutant in mutants_of(codebase, member, member.lines)]
                if tries_emptied or not edits:
                    edits.insert(0, emptied(codebase, member))
                mutants[member] = edits
        own = itertools.islice(itertools.chain(*(mutants[member] for member in run)), MOST_MUTANTS_FOR_A_TEST)
        trials_by_test[node] = [numbers.setdefault(edit, len(numbers)) for edit in own]

    catches = {node: False for node, trials in trials_by_test.items() if not trials}
    hunters = [node for node in tests if node not in catches]
    if not hunters:
        return catches
    # By itself, any test may have to do the set-up that only the first did.
    slowest = max(case.seconds for cases in tests.values() for case in cases)
    plan = PytestPlan(
        trials=list(numbers),
        cases=[(node, slowest + 0.2) for node in hunters],
        trials_by_test=trials_by_test,
        quick_seconds=SECONDS_FOR_ALL,
    )
    report = patched.project.runner.run(patched.files, plan, files_of_tests(hunters))
    for node, caught in zip(hunters, report.trial_passes, strict=False):
        if caught >= 0:
            catches[node] = bool(caught)
    return catches


def _functions_run_by(
    node: str, cases: Sequence[Case], functions: Mapping[Checkpoint, Member], codebase: Codebase
) -> list[Member]:
    """List the functions that a test ran. Those that it names come first."""
    reached = {checkpoint for case in cases for checkpoint in case.reached}
    test = case_at(codebase, node)
    names = mentioned(test.node) if test else set()
    run = [member for entry, member in functions.items() if entry in reached]
    return sorted(run, key=lambda member: member.own_name not in names)
