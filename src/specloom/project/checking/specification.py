"""Which tests of the file given with `--tests` specify the target."""

import ast

from specloom.core.advice import advice
from specloom.core.checks import Pytest
from specloom.core.errors import InputError
from specloom.core.task import Example
from specloom.project.checking.causes import has_outside_cause, sandbox_cause
from specloom.project.checking.mentions import mentions_target, names_used_by
from specloom.project.pytest_runner import Case, Report
from specloom.project.subject import Subject
from specloom.python.indents import shifted_out

REMEDY = advice("Move that test to another file, or give examples with {examples}.")
UNKNOWN_NAME = (AttributeError, ImportError, NameError)
STARTING_PROCESSES = ("subprocess", "executable", "check_output", "check_call", "Popen")


def specifying_tests(subject: Subject, file: str, before: Report) -> list[Example]:
    """From a run before the change. Shortest first, since a prompt has room for few."""
    if before.lacks_pytest:
        raise InputError(
            f"{file} can't be run, since the project's interpreter has no pytest. Install it there."
        )
    unread = before.cases.get(file)
    if before.fault or (unread and unread.is_bad):
        cause, raised = (
            (unread.message, unread.raised) if unread and unread.is_bad else (before.fault, before.raised)
        )
        # Something calls the target as it is imported, so only the whole file can be run.
        if subject.is_unwritten and (
            (raised and raised.stopped_at_stub) or (unread and subject.name in unread.called)
        ):
            return [Example(subject.source_of(file), Pytest((file,)), "tests")]
        missed = subject.snapshot.missed_in(cause, raised)
        raise InputError(f"pytest can't run {file} in the sandbox: {cause}. {missed or 'Fix that first.'}")
    ran = [case for case in before.cases.values() if case.outcome != "skipped"]
    # With the target unwritten, a test that passes for some parameters is unlikely to need it.
    passing = {case.test for case in ran if not case.is_bad} if subject.is_unwritten else set()
    exercising = [case for case in ran if _exercises(case, subject, case.test in passing)]
    if not (exercising or subject.old):
        # A new route or command is reached through a decorator that only the reply will have.
        exercising = [case for case in ran if case.is_bad and not case.failed_with(*UNKNOWN_NAME)]
    for case in exercising:
        is_blocked = subject.name not in case.called or subject.snapshot.missed_in(raised=case.raised)
        if case.is_bad and is_blocked and (cause := sandbox_cause(case, subject)):
            raise InputError(f"{case.node} can't pass in the sandbox: {case.message}. {cause} " + REMEDY)
    if not exercising:
        skipped = len(before.cases) - len(ran)
        raise InputError(
            f"No test in {file} calls {subject.task.name} from {subject.target.path}. Check the names."
            + f" Left out, as skipped, deselected or expected to fail: {skipped}." * bool(skipped)
        )
    # These can't pass yet, so the search leaves them to the final run.
    stubs = {name.rpartition(".")[2] for name in subject.plan_for(subject.before).definitions} - {
        subject.task.name
    }
    waiting = {case.test for case in exercising if _needs(case, stubs, subject)}
    tests = {case.test: case for case in exercising if case.test not in waiting}
    examples = [
        _example(case, subject) for case in (tests or {each.test: each for each in exercising}).values()
    ]
    return sorted(examples, key=lambda each: (len(each.text), each.label))


def _exercises(case: Case, subject: Subject, partly_passes: bool) -> bool:
    if subject.name in case.called:
        return True
    name = subject.task.name
    is_class = isinstance(subject.old, ast.ClassDef) or (not subject.old and name[0].isupper())
    if not case.is_bad:
        return is_class and name in names_used_by(case, subject)
    # It may fail on the way there: over a new parameter, in a decorator, or in another process.
    names = names_used_by(case, subject)
    if has_outside_cause(case, subject) or case.called:
        return not subject.task.owner and mentions_target(case, subject)
    if subject.is_unwritten and case.stopped_at_stub and name in subject.source_of(case.file):
        return True
    is_wrapped = bool(subject.old and subject.old.decorator_list) and not subject.task.owner
    is_hidden = is_wrapped or not names.isdisjoint(STARTING_PROCESSES)
    is_miscalled = any(each.miscalled == name for each in case.errors)
    return name in names or is_miscalled or (is_hidden and not partly_passes)


def _needs(case: Case, stubs: set[str], subject: Subject) -> bool:
    called = {name.rpartition(".")[2] for name in case.called}
    return bool(stubs and stubs & (called | (names_used_by(case, subject) if case.is_bad else set())))


def _example(case: Case, subject: Subject) -> Example:
    node = subject.definition_of(case)
    text = shifted_out(subject.source_of(case.file), node) if node else case.test
    return Example(text, Pytest((case.test,)), "tests")
