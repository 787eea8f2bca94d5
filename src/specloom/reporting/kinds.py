"""CodeFlowBench's three kinds of error: by rule where the outcome shows it, or else by a model."""

import re

from specloom.benchmarking.summary import AttemptResult
from specloom.core.checks import Outcome
from specloom.core.exchange import Message, Request
from specloom.core.options import Options
from specloom.core.ports import Model
from specloom.prompts import render
from specloom.replies.segments import without_reasoning

REASONING, GLOBALIZATION, INSTRUCTIONS = KINDS = (
    "incomplete reasoning",
    "insufficient globalization",
    "instruction misinterpretation",
)
LONGEST_SHOWN = 2500


def is_labelable(attempt: AttemptResult) -> bool:
    """A program that ran and failed."""
    return attempt.outcome in (Outcome.WRONG, Outcome.RAISED, Outcome.TIMEOUT, Outcome.MEMORY)


def kind_by_rule(attempt: AttemptResult) -> str:
    if not is_labelable(attempt):
        return ""
    if attempt.outcome is Outcome.RAISED and attempt.raised:
        if attempt.raised.miscalled:
            return INSTRUCTIONS
        if attempt.raised.is_a(NameError, ImportError):
            return GLOBALIZATION
    # In a tree, the last turn shows no example, so passing the visible ones says nothing of it.
    passed_easy_cases = attempt.passed_visible and not attempt.levels
    return REASONING if passed_easy_cases or attempt.outcome in (Outcome.TIMEOUT, Outcome.MEMORY) else ""


def kind_by_model(requirement: str, code: str, failure: str, model: Model) -> str:
    prompt = render(
        "error_kind", requirement=requirement[-LONGEST_SHOWN:], code=code[-LONGEST_SHOWN:], failure=failure
    )
    start = "The kind is number" if model.info.continues_reply else ""
    request = Request(
        (Message("user", prompt),), prefix=start, max_tokens=Options().output_cap(model.info, 6)
    )
    number = re.search(r"\b[123]\b", without_reasoning(model.complete(request).text))
    return KINDS[int(number[0]) - 1] if number else ""
