"""Which tests a change must make pass, from how they ran before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from specloom.core.advice import advice
from specloom.core.checks import Pytest
from specloom.core.errors import InputError
from specloom.core.task import Example
from specloom.core.wording import listed
from specloom.project.changes.opening import OpenProject
from specloom.project.checking.causes import known_cause
from specloom.project.pytest_runner import ALL_TESTS, Case, as_argument

# A test that fails one time in two is missed once in 65,000 times, and one in ten, once in five.
REPEATS, MOST_REPEATED, SECONDS_FOR_REPEATS = 8, 12, 4.0
HASH_SEEDS = ("0", "1")
USAGE_ERROR = 4


@dataclass(frozen=True)
class Targets:
    examples: Sequence[Example] = ()
    # Failing tests that no change is asked to mend.
    left_out: Sequence[str] = ()
    # Why passing the examples won't be all that the user asked for.
    doubt: str = ""
    notes: Sequence[str] = ()
    # None of them fails on the old code.
    pass_already: bool = False


def failing_tests(project: OpenProject) -> Targets:
    """For `fix`. Raises `InputError` where there is none to mend."""
    if whole := _unstarted(project):
        return whole
    cases = project.before.cases.values()
    bad = [case for case in cases if case.is_bad]
    blocked = {case.test: cause for case in bad if (cause := _outside_cause(case, project))}
    unsteady = _passing_sometimes([case for case in bad if case.test not in blocked], project)
    steady = [case for case in bad if case.test not in {*blocked, *unsteady}]
    notes = [f"Flaky, or dependent on other tests, and so not fixed: {listed(unsteady)}."] * bool(unsteady)
    causes = [f"{test} can't pass in the sandbox. {cause}" for test, cause in blocked.items()][:1]
    if not steady:
        raise InputError(" ".join([_why_nothing_to_fix(project), *notes, *causes, *project.notes]))
    doubt = (
        causes[0] + advice(" {allow_failing} leaves that test out") if causes and project.selection else ""
    )
    return Targets(_examples(steady, project), [*blocked, *unsteady], doubt, notes)


def _why_nothing_to_fix(project: OpenProject) -> str:
    outcomes = [case.outcome for case in project.before.cases.values()]
    if any(case.is_bad for case in project.before.cases.values()):
        return "No test fails steadily."
    if outcomes:
        return f"No test fails, so there is nothing to fix: {outcomes.count('passed'):,} passed."
    if project.selection:
        return f"pytest finds no test in {listed(project.selection)}. Name tests, or nothing to run them all."
    return "pytest finds no test, so there is nothing to fix. Name a test file, or write a test that fails."


def specifying_tests(project: OpenProject) -> Targets:
    """For `edit`: all that were named, whether or not they pass yet."""
    if not project.selection:
        return Targets(pass_already=True)
    if whole := _unstarted(project):
        return whole
    ran = [case for case in project.before.cases.values() if case.outcome != "skipped"]
    if not ran:
        raise InputError(f"pytest runs no test in {listed(project.selection)}. Check the names.")
    bad = [case for case in ran if case.is_bad]
    for case in bad:
        if cause := known_cause(case, project.change):
            raise InputError(f"{case.node} can't pass in the sandbox: {case.message}. {cause} Leave it out.")
    passing = tuple(
        sorted({_as_named(case, project) for case in ran} - {_as_named(case, project) for case in bad})
    )
    rest = [Example(f"{len(passing):,} tests that passed before too", Pytest(passing), "tests")] * bool(
        passing
    )
    return Targets([*_examples(bad, project), *rest], pass_already=not bad)


def _unstarted(project: OpenProject) -> Targets | None:
    """A `conftest.py` that imports broken code stops pytest before any test."""
    before = project.before
    if not before.fault or any(case.is_bad for case in before.cases.values()):
        return None
    missing = before.raised.missing_package if before.raised else ""
    if before.raised and (not missing or project.change.codebase.file_of(missing) or project.named):
        return Targets([Example("the tests, which pytest couldn't load", Pytest((ALL_TESTS,)), "tests")])
    if before.status == USAGE_ERROR and not before.raised:
        raise InputError(f"pytest refused its arguments: {before.last_words}. Check the names of the tests.")
    missed = project.change.snapshot.missed_in(before.fault, before.raised)
    raise InputError(f"The tests can't run in the sandbox: {before.fault}. {missed or 'Fix that first.'}")


def _examples(bad: Sequence[Case], project: OpenProject) -> list[Example]:
    """The shortest test first, since it points at least code."""

    def length(case: Case) -> int:
        node = project.change.definition_of(case)
        return (node.end_lineno or 0) - node.lineno if node else 0

    nodes = dict.fromkeys(_as_named(case, project) for case in sorted(bad, key=length))
    return [Example(node, Pytest((node,)), "tests") for node in nodes]


def _as_named(case: Case, project: OpenProject) -> str:
    """A test stands for all its cases, unless the user named this one."""
    return case.node if as_argument(case.node) in project.selection else case.test


def _outside_cause(case: Case, project: OpenProject) -> str:
    missing = case.raised.missing_package if case.raised else ""
    if missing and not project.change.codebase.file_of(missing, case.file):
        return f"It needs {missing}. Install that, or have `specloom edit` write it."
    if case.failed_with("_pytest.fixtures.FixtureLookupError"):
        return "It needs a fixture that doesn't exist. Install its plug-in."
    return known_cause(case, project.change)


def _passing_sometimes(bad: Sequence[Case], project: OpenProject) -> list[str]:
    """The tests with a failing case that passes when it is run again."""
    repeated = [case for case in bad if "::" in case.node and not case.has_hung][:MOST_REPEATED]
    trials = [{"file": "", "cases": [(case.node, case.seconds)]} for case in repeated] * REPEATS
    plan = replace(
        project.change.plan_for({}),
        interrupts=False,
        trials=trials,
        quick_seconds=SECONDS_FOR_REPEATS / len(HASH_SEEDS),
    )
    files, passed = sorted({as_argument(case.file) for case in repeated}), set()
    for seed in HASH_SEEDS if repeated else ():
        tried = project.runner.run({}, plan, files, {"PYTHONHASHSEED": seed}).tried
        passed |= {case.node for case, count in zip(repeated * REPEATS, tried, strict=False) if count}
    return sorted({case.test for case in bad if case.node in passed})
