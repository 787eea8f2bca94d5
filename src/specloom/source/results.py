"""The expected result that fills a cell, a comment or the rest of a line: a value, or an exception."""

import re

from specloom.core.task import Example, Origin
from specloom.source.bug_reports import is_called_wrong
from specloom.source.examples import ERROR_NAME, RAISES, equality, raising
from specloom.source.values import MAX_EXAMPLE_CHARACTERS, MISLEADING, as_code, leading_value

ERROR = re.compile(rf"{RAISES}|(?P<bare>{ERROR_NAME})(?=[ \t]*+(?:$|[:(.,#]))", re.MULTILINE)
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


def stated_error(text: str) -> str | None:
    found = ERROR.match(text := text.strip())
    if not found or is_called_wrong("", "", text[found.end() :].partition(":")[0]):
        return None
    return found["error"] or found["bare"]


def with_result(expression: str, result: str, origin: Origin, setup: str = "") -> Example | None:
    if error := stated_error(result):
        return raising(expression, error, origin, setup)
    return equality(expression, value, origin, setup) if (value := stated_value(result)) else None
