"""The expected result that fills a cell, a comment or the rest of a line: a value, or an exception."""

import re

from specloom.core.task import Example, Origin
from specloom.spec.examples.bug_reports import is_called_wrong
from specloom.spec.examples.expected_errors import ERROR_NAME, ExpectedError, read_error
from specloom.spec.examples.parser import RAISES, equality, raising
from specloom.spec.examples.values import (
    MAX_EXAMPLE_CHARACTERS,
    MISLEADING,
    as_code,
    leading_value,
    without_strings,
)

ERROR = re.compile(rf"{RAISES}|(?P<bare>{ERROR_NAME})(?=[ \t]*+(?:$|[:(.,#]|or ))", re.MULTILINE)
# After anything else, such as a unit or a noun, the value is only part of what was meant.
REMARK = re.compile(
    r"[.,;]?[ \t]*+(?:$|[(#—–✓✅]|//|--? +[^\W\d]|(?i:as|because|since|explanation)\b)", re.MULTILINE
)


def stated_value(text: str) -> str | None:
    """The value that `text` states, with at most a remark after it."""
    text = as_code(text[:MAX_EXAMPLE_CHARACTERS].strip())
    value = leading_value(text)
    if not value or not text.startswith(value) or MISLEADING.match(text):
        return None
    rest = text[len(value) :]
    return value if REMARK.match(rest) and not is_called_wrong("", "", rest) else None


def stated_error(text: str) -> ExpectedError | None:
    found = ERROR.match(text := text.strip())
    if not found or is_called_wrong("", "", without_strings(text[found.end() :]).partition(":")[0]):
        return None
    return read_error(text[found.start("error" if found["error"] else "bare") :])


def with_result(expression: str, result: str, origin: Origin, setup: str = "") -> Example | None:
    if error := stated_error(result):
        return raising(expression, error, origin, setup)
    return equality(expression, value, origin, setup) if (value := stated_value(result)) else None
