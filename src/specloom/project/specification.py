"""Which tests of the file given with `--tests` specify the target."""

import ast
from collections import defaultdict
from functools import lru_cache

from specloom.core.checks import Pytest
from specloom.core.errors import InputError
from specloom.core.task import Example
from specloom.project.pytests import Case, Report
from specloom.project.subject import Subject
from specloom.source.indents import shifted_out
from specloom.source.syntax import Function, module_of

UNKNOWN_NAME = ("AttributeError", "ImportError", "NameError")
STARTING_PROCESSES = ("subprocess", "executable", "check_output", "check_call", "Popen")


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
    if not (exercising or subject.old):
        # A new route or command is reached through a decorator that only the reply will have.
        exercising = [case for case in ran if case.is_bad and not case.message.startswith(UNKNOWN_NAME)]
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
    name = subject.task.name
    is_class = isinstance(subject.old, ast.ClassDef) or (not subject.old and name[0].isupper())
    if not case.is_bad:
        return is_class and name in _names_used_by(case, subject)
    # It may fail on the way there: over a new parameter, in a decorator, or in another process.
    names = _names_used_by(case, subject)
    if subject.has_outside_cause(case) or case.called:
        return name in names and not subject.task.owner
    is_wrapped = bool(subject.old and subject.old.decorator_list) and not subject.task.owner
    return is_wrapped or f"{name}()" in case.message or not names.isdisjoint({name, *STARTING_PROCESSES})


def _needs(case: Case, stubs: set[str], subject: Subject) -> bool:
    called = {name.rpartition(".")[2] for name in case.called}
    return bool(stubs and stubs & (called | (_names_used_by(case, subject) if case.is_bad else set())))


def _names_used_by(case: Case, subject: Subject) -> set[str]:
    """With those that its file's helpers, fixtures and constants use, and its class's set-up."""
    helpers, names = _helpers_in(subject.source_of(case.file)), set[str]()
    waiting = [*_names_in(subject.definition_of(case)), "setUp", "setup_method"]
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            waiting += helpers.get(name, ())
    return names


@lru_cache(maxsize=4)
def _helpers_in(text: str) -> dict[str, set[str]]:
    helpers: dict[str, set[str]] = defaultdict(set)
    for node in ast.walk(module := module_of(text)):
        if isinstance(node, Function):
            helpers[node.name] |= _names_in(node)
        elif isinstance(node, ast.alias) and node.asname:
            helpers[node.asname].add(node.name)
    for node in module.body:
        for target in node.targets if isinstance(node, ast.Assign) else ():
            helpers[ast.unparse(target)] |= _names_in(node)
    return helpers


def _names_in(node: ast.AST | None) -> set[str]:
    parts = ast.walk(node) if node else ()
    return {
        getattr(each, "id", "") or getattr(each, "attr", "") or getattr(each, "arg", "") or ""
        for each in parts
    }


def _example(case: Case, subject: Subject) -> Example:
    node = subject.definition_of(case)
    text = shifted_out(subject.source_of(case.file), node) if node else case.test
    return Example(text, Pytest((case.test,)), "tests")
