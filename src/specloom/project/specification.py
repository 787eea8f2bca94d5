"""Which tests of the file given with `--tests` specify the target."""

import ast
from collections.abc import Sequence

from specloom.core.checks import Pytest
from specloom.core.errors import InputError
from specloom.core.task import Example
from specloom.project.pytests import Case, Report
from specloom.project.subject import Subject
from specloom.source.indents import shifted_out


def specifying_tests(subject: Subject, file: str, before: Report) -> list[Example]:
    """From a run before the change. Shortest first, since a prompt has room for few."""
    unread = before.cases.get(file)
    if before.fault or (unread and unread.is_bad):
        cause = unread.message if unread and unread.is_bad else before.fault
        # Something calls the target as it is imported, so only the whole file can be run.
        if subject.is_unwritten and (
            "NotImplementedError" in cause or (unread and subject.name in unread.called)
        ):
            return [Example(subject.source_of(file), Pytest((file,)), "tests")]
        missed = subject.snapshot.missed_in(cause)
        raise InputError(f"pytest can't run {file} in the sandbox: {cause}. {missed or 'Fix that first.'}")
    ran = [case for case in before.cases.values() if case.outcome != "skipped"]
    exercising = [case for case in ran if _exercises(case, subject)]
    for case in exercising:
        if case.is_bad and (missed := subject.snapshot.missed_in(case.message)):
            raise InputError(
                f"{case.node} can't pass: {case.message}. {missed} Rename it, if it is no secret."
            )
    if not exercising:
        skipped = len(before.cases) - len(ran)
        raise InputError(
            f"No test in {file} calls {subject.task.name} from {subject.target.path}. Check the names."
            + f" pytest skipped or deselected {skipped}." * bool(skipped)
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


def _exercises(case: Case, subject: Subject) -> bool:
    if subject.name in case.called:
        return True
    names = _names_in(subject.definition_of(case))
    is_class = isinstance(subject.old, ast.ClassDef) or (not subject.old and subject.task.name[0].isupper())
    if not case.is_bad:
        return is_class and subject.task.name in names
    # It may fail on the way there: over a new parameter, in a decorator, or in another process.
    is_wrapped = bool(subject.old and subject.old.decorator_list) and not subject.task.owner
    is_hidden = is_wrapped or (is_class and subject.task.name in subject.source_of(case.file))
    starts_processes = "subprocess" in subject.source_of(case.file)
    if subject.has_outside_cause(case) or case.called:
        return subject.task.name in names and not subject.task.owner
    return subject.task.name in names or is_hidden or starts_processes


def _needs(case: Case, stubs: set[str], subject: Subject) -> bool:
    called = {name.rpartition(".")[2] for name in case.called}
    return not stubs.isdisjoint([*called, *(_names_in(subject.definition_of(case)) if case.is_bad else ())])


def _names_in(node: ast.AST | None) -> Sequence[str]:
    parts = ast.walk(node) if node else ()
    return [getattr(each, "id", "") or getattr(each, "attr", "") for each in parts]


def _example(case: Case, subject: Subject) -> Example:
    node = subject.definition_of(case)
    text = shifted_out(subject.source_of(case.file), node) if node else case.test
    return Example(text, Pytest((case.test,)), "tests")
