"""Why a test can't pass in the sandbox.

Only `has_outside_cause` may excuse a failure, and it reads no message. A message can add a suspicion to
`sandbox_cause`, which words a note, refuses a test or withholds `verified`.
"""

import ast
import errno
import os
import re

from specloom.project.footprint import Footprint
from specloom.project.interpreters.sandbox_pools import PASSED_ON
from specloom.project.pytest_runner import Case

DENIALS = (errno.EPERM, errno.EACCES, errno.EROFS, errno.ENETUNREACH)
# The same in a skip's reason, a child's output, or the error of a library that drops the number.
DENIALS_IN_WORDS = re.compile(
    r"Operation not permitted|Permission denied|Read-only file system|readonly database|out of pty"
    r"|Network is unreachable|name resolution"
)
DENIED = "The sandbox has no network, and no files or devices outside the project."
# Variables that the sandbox has its own values for.
ALWAYS_SET = {"HOME", "PATH", "TMPDIR", "TZ", "_"}


def has_outside_cause(case: Case, subject: Footprint) -> bool:
    """It would fail here whatever the code."""
    # A package that the changed file imports may be the code's choice.
    lacks_package = case.raised and case.raised.missing_module and not case.raised_in_file
    lacks_fixture = case.failed_with("_pytest.fixtures.FixtureLookupError")
    return bool(lacks_package or lacks_fixture or known_cause(case, subject))


def sandbox_cause(case: Case, subject: Footprint) -> str:
    """A sentence on what the sandbox may have denied a test that failed or was skipped, if anything shows."""
    return known_cause(case, subject) or _suspected_cause(case, subject)


def known_cause(case: Case, subject: Footprint) -> str:
    """From the exception, and the names in the test's source."""
    node = subject.definition_of(case)
    parts = [] if not node else [node] if case.is_bad else node.decorator_list
    texts = [each.value for part in parts for each in ast.walk(part) if isinstance(each, ast.Constant)]
    quoted = [each for each in texts if isinstance(each, str) and " " not in each]
    is_denied = any(each.errno in DENIALS or each.is_a("socket.gaierror") for each in case.errors)
    return (
        subject.snapshot.missed_in(" ".join(quoted), case.raised)
        or _withheld_variable({*quoted, *(each.variable for each in case.errors)})
        or DENIED * is_denied
    )


def _suspected_cause(case: Case, subject: Footprint) -> str:
    """A check such as `if not os.getenv("KEY"): raise Error("Set KEY")` leaves nothing but its message."""
    return (
        subject.snapshot.missed_in(case.message)
        or _withheld_variable(set(re.findall(r"\w+", case.message)))
        or DENIED * bool(DENIALS_IN_WORDS.search(case.message))
    )


def _withheld_variable(names: set[str]) -> str:
    variables = sorted(names.intersection(os.environ) - {*PASSED_ON, *ALWAYS_SET})
    return f"The sandbox doesn't get your variable {variables[0]}." if variables else ""
