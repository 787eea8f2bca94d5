"""Asking whether each difference is intended."""

import pytest

from specloom.core.behaviour import Difference
from specloom.core.review import ReviewedChange
from specloom.pipeline.review.answers import ask_about

CHANGES = [
    ReviewedChange(f"fees.py::{name}", "differs", (Difference(f"{name}()", "1", "2"),)) for name in "abc"
]


def answering_then_interrupted(*answers):
    waiting = list(answers)

    def intends(change, difference):
        if not waiting:
            raise KeyboardInterrupt
        return waiting.pop(0)

    return intends


def test_ctrl_c_keeps_the_answers_so_far():
    answers = ask_about(CHANGES, answering_then_interrupted(False))
    assert [(answer.target, answer.is_intended) for answer in answers] == [("fees.py::a", False)]


def test_ctrl_c_before_any_answer_stops_the_review():
    with pytest.raises(KeyboardInterrupt):
        ask_about(CHANGES, answering_then_interrupted())
