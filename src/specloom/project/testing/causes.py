"""Why a test can't pass in the sandbox.

Only `has_outside_cause` may excuse a failure, and it reads no message. A message can add a suspicion to
`sandbox_cause`, which words a note, refuses a test or withholds `verified`.
"""

import ast
import errno
import os
import re

from specloom.core.errors import InputError
from specloom.project.interpreters.sandbox_pools import PASSED_ON
from specloom.project.project_copy import ProjectCopy, parsed
from specloom.project.pytest_runner import Case, Report

DENIALS = (errno.EPERM, errno.EACCES, errno.EROFS, errno.ENETUNREACH)
# The same in a skip's reason, a child's output, or the error of a library that drops the number.
DENIALS_IN_WORDS = re.compile(
    r"Operation not permitted|Permission denied|Read-only file system|readonly database|out of pty"
    r"|Network is unreachable|name resolution"
)
DENIED = "The sandbox has no network, and no files or devices outside the project."
# Variables that the sandbox has its own values for.
ALWAYS_SET = {"HOME", "PATH", "TMPDIR", "TZ", "_"}
NO_SUCH_FIXTURE = "_pytest.fixtures.FixtureLookupError"
# No settings file could have prevented these.
FAULTS_OF_THE_CODE = (SyntaxError, NameError, ImportError, AttributeError)


def has_outside_cause(case: Case, project: ProjectCopy) -> bool:
    """Whether the test would fail here whatever the code."""
    # A package that the changed file imports may be the code's choice.
    lacks_package = case.raised and case.raised.missing_module and not case.raised_in_file
    return bool(lacks_package or case.failed_with(NO_SUCH_FIXTURE) or known_cause(case, project))


def sandbox_cause(case: Case, project: ProjectCopy) -> str:
    """Say what the sandbox may have denied a test that failed or was skipped, if anything shows."""
    return known_cause(case, project) or _suspected_cause(case, project)


def known_cause(case: Case, project: ProjectCopy) -> str:
    """Say what the sandbox denied a test, going by the exception and by the names in the test's source."""
    node = project.definition_of(case)
    quoted: list[str] = []
    if node:
        quoted = _quoted_names(*([node] if case.is_bad else node.decorator_list))
    cause = project.snapshot.missed_in(" ".join(quoted), case.raised)
    cause = cause or _withheld_variable({*quoted, *(error.variable for error in case.errors)})
    is_denied = any(error.errno in DENIALS or error.is_a("socket.gaierror") for error in case.errors)
    return cause or (DENIED if is_denied else "")


def refuse_if_start_is_withheld(report: Report, project: ProjectCopy, needs_every_file: bool) -> None:
    """Raise `InputError` if the tests can't start for want of a withheld file or variable.

    They can't if pytest itself stops, or if it can load no test file. With `needs_every_file`, one is enough.
    """
    failures = [case for case in report.failing if case.is_file]
    if not needs_every_file and len(failures) < len(report.cases):
        failures = []
    if report.fault and report.raised:
        text = report.error.text if report.error else report.fault
        failures.insert(0, Case("pytest", "failed", text, raised=report.raised, error=report.error))
    for case in failures:
        cause = _withheld_from_import(case, project)
        if cause:
            raise InputError(
                f"The tests can't start in the sandbox: {case.message.rstrip('.')}. {cause}"
                " Give the tests a value of their own, as in conftest.py, that is no secret."
            )


def _withheld_from_import(case: Case, project: ProjectCopy) -> str:
    """Name what an import may have missed. Code often looks for a settings file, and fails only later."""
    snapshot = project.snapshot
    if case.stopped_at_stub:
        return ""
    cause = snapshot.missed_in(raised=case.raised)
    if cause or case.failed_with(*FAULTS_OF_THE_CODE):
        return cause
    message = case.error.text if case.error else case.message
    words = {*re.findall(r"\w+", message), *(error.variable for error in case.errors)}
    cause = snapshot.missed_in(message) or _withheld_variable(words) or snapshot.withheld_setting(words)
    if cause or not (case.error and case.error.frames):
        return cause
    quoted = _quoted_names(parsed(project.source_of(case.error.frames[-1].file)))
    return snapshot.missed_in(" ".join(name for name in quoted if "." in name))


def _quoted_names(*nodes: ast.AST) -> list[str]:
    """The strings in some code that could be the name of a file or a variable."""
    values = [part.value for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant)]
    return [value for value in values if isinstance(value, str) and " " not in value]


def _suspected_cause(case: Case, project: ProjectCopy) -> str:
    """A check such as `if not os.getenv("KEY"): raise Error("Set KEY")` leaves nothing but its message."""
    cause = project.snapshot.missed_in(case.message) or _withheld_variable(
        set(re.findall(r"\w+", case.message))
    )
    return cause or (DENIED if DENIALS_IN_WORDS.search(case.message) else "")


def _withheld_variable(names: set[str]) -> str:
    variables = sorted(names.intersection(os.environ) - {*PASSED_ON, *ALWAYS_SET})
    return f"The sandbox doesn't get your variable {variables[0]}." if variables else ""
