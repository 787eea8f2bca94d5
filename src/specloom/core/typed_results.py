"""Reading the answers that come out of the sandbox as JSON into their types."""

import json
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter, ValidationError

from specloom.core.checks import Check, CheckResult
from specloom.core.raised import Raised

# The field that answers each kind of check.
FIELDS = {"survey": "surveyed", "diagnose": "diagnoses", "trials": "trial_passes"}


def with_typed_answer(check: Check, result: CheckResult) -> CheckResult:
    """Move the JSON in a result's `output` to the field for it. Nonsense is dropped.

    A survey comes from the sandbox in that form, and the first journals hold all of these answers so.
    """
    if not (result.output and check.kind in FIELDS):
        return result
    field = FIELDS[check.kind]
    try:
        answer = json.loads(result.output)
        read = _result_reader().validate_python({"outcome": result.outcome, field: answer})
    except (ValueError, TypeError, RecursionError):
        return replace(result, output="")
    return replace(result, output="", **{field: getattr(read, field)})


def read_raised(description: str) -> Raised | None:
    """Read what a process says of an exception. Gives None where there was none, or it sent nonsense."""
    try:
        return _raised_reader().validate_json(description) if description else None
    except ValidationError:
        return None


@cache
def _raised_reader() -> TypeAdapter[Raised]:
    return TypeAdapter(Raised)


@cache
def _result_reader() -> TypeAdapter[CheckResult]:
    return TypeAdapter(CheckResult)
