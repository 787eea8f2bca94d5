"""Who answers a strategy's questions when no person does."""

from collections.abc import Callable
from dataclasses import replace

from specloom.core.checks import Job, Outcome
from specloom.core.ports import Choice, Question, Sandbox
from specloom.prompts import render
from specloom.replies.outlines import without_quotes
from specloom.replies.segments import without_reasoning
from specloom.spec.answers import is_offerable


class AbsentUser:
    """Takes the model's assumptions."""

    chooses = False

    def choose(self, choice: Choice) -> str:
        return ""

    def review(self, specification: str, ask: Callable[[str], str]) -> str:
        return specification

    def answer(self, question: Question, ask: Callable[[str], str]) -> str:
        return question.suggestion

    def revisit(self, specification: str) -> str:
        return specification


class OracleUser(AbsentUser):
    """Answers what a call should give by running the reference, and skips a call that it can't take."""

    chooses = True

    def __init__(self, reference: Job, sandbox: Sandbox) -> None:
        self._reference = reference
        self._sandbox = sandbox

    def choose(self, choice: Choice) -> str:
        (result,) = self._sandbox.run(replace(self._reference, checks=(choice.call,)))
        on_purpose = result.outcome is Outcome.RAISED and result.raised_on_purpose
        return result.behaviour if (result.passed or on_purpose) and is_offerable(result.behaviour) else ""


class SimulatedUser(AbsentUser):
    """A model that sees the reference solution, never the tests, and answers in words."""

    def __init__(self, reference: str) -> None:
        self._reference = reference

    def review(self, specification: str, ask: Callable[[str], str]) -> str:
        remarks = self._in_words(
            ask(render("user_review", reference=self._reference, specification=specification))
        )
        satisfied = not remarks or remarks.strip('"*').lower().startswith("nothing")
        return specification if satisfied else f"{specification}\nCorrection: {remarks}"

    def answer(self, question: Question, ask: Callable[[str], str]) -> str:
        reply = ask(render("user_answer", reference=self._reference, question=question))
        return self._in_words(reply) or question.suggestion

    def _in_words(self, reply: str) -> str:
        """Whatever the model was told, it may quote the reference. Those lines never reach the solver."""
        return without_quotes(without_reasoning(reply), self._reference)
