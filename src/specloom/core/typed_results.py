"""Reading an answer that came as JSON into the field of its result."""

import json
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter

from specloom.core.checks import Check, CheckResult
from specloom.core.logged_call import LoggedCall

# The field that answers each kind of check.
FIELDS = {"survey": "surveyed", "diagnose": "diagnoses", "trials": "trial_passes", "call-log": "logged_calls"}


def with_typed_answer(check: Check, result: CheckResult) -> CheckResult:
    """Move the JSON in a result's `output` to the field for it. Nonsense is dropped.

    A survey comes from the sandbox in that form, and the first journals hold all of these answers so.
    """
    if not (result.output and check.kind in FIELDS):
        return result
    field = FIELDS[check.kind]
    try:
        answer = json.loads(result.output)
        if check.kind == "call-log":
            answer = [LoggedCall(*row) for row in answer]
        read = _reader().validate_python({"outcome": result.outcome, field: answer})
    except (ValueError, TypeError, RecursionError):
        return replace(result, output="")
    return replace(result, output="", **{field: getattr(read, field)})


@cache
def _reader() -> TypeAdapter[CheckResult]:
    return TypeAdapter(CheckResult)
