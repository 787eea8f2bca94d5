"""Asking the user whether each difference is intended, and keeping the answers as tests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.behaviour import Difference
from specloom.core.review import ReviewedChange
from specloom.pipeline.callbacks import Intends
from specloom.pipeline.review.suites import Suites, failure_in, passes_in
from specloom.project.deliverable import style_for
from specloom.project.testfile import as_function_body
from specloom.python.syntax import parse

MOST_QUESTIONS_A_DEFINITION = 3
HEADER = '"""What you answered in `specloom review`."""\n'


@dataclass(frozen=True)
class Answer:
    target: str
    # None where the question was about removing the definition.
    difference: Difference | None
    is_intended: bool

    @property
    def body(self) -> str:
        """The body of a test of what the user wants. Empty if none can be written."""
        if not self.difference:
            return ""
        return self.difference.test_of_new if self.is_intended else self.difference.test_of_old


def ask_about(changes: Sequence[ReviewedChange], intends: Intends) -> list[Answer]:
    """Ctrl-C skips the remaining questions once there is an answer to lose."""
    answers: list[Answer] = []
    for change in changes:
        if change.behaviour not in ("differs", "removed"):
            continue
        shown: Sequence[Difference | None] = change.differences[:MOST_QUESTIONS_A_DEFINITION]
        for difference in shown or [None]:
            try:
                is_intended = intends(change, difference)
            except KeyboardInterrupt:
                if not answers:
                    raise
                return answers
            if is_intended is not None:
                answers.append(Answer(change.target, difference, is_intended))
    return answers


def with_answers(changes: Sequence[ReviewedChange], answers: Sequence[Answer]) -> list[ReviewedChange]:
    """One "no" outweighs any number of "yes" about the same definition."""
    answered = []
    for change in changes:
        given = [answer.is_intended for answer in answers if answer.target == change.target]
        answered.append(replace(change, is_intended=all(given)) if given else change)
    return answered


def write_tests(answers: Sequence[Answer], output: Path, suites: Suites) -> tuple[str, list[str]]:
    """Make the text of a test file, and a note on each answer that it lacks. With no test, it is empty.

    The project's pytest checks the text. The test of a "yes" must pass on the new code alone, and that of a
    "no" on the old code alone.
    """
    tests = {}
    for number, answer in enumerate(answers, 1):
        name = re.sub(r"\W+", "_", answer.target.partition("::")[2]).strip("_").lower()
        if answer.body and parse(_text_of({"test": answer})):
            tests[f"test_{name}_{'now' if answer.is_intended else 'as_before'}_{number}"] = answer
    path, text = output.resolve(), ""
    while tests and not text:
        text = style_for(suites.trees.project, path).test_file(path, _text_of(tests))
        sound = _check(tests, path, text, suites)
        if sound != tests:
            tests, text = sound, ""

    notes = []
    for answer in answers:
        if answer not in tests.values():
            subject = answer.difference.call if answer.difference else answer.target
            cause = "its test didn't hold under pytest" if answer.body else "it can't be written as code"
            notes.append(
                f"Your {'yes' if answer.is_intended else 'no'} to {subject} has no test, since {cause}."
            )
    if not all(answer.is_intended for answer in tests.values()):
        notes.append(f"The test of each no fails until the code is mended. Try: specloom fix {output}")
    return text, notes


def _check(tests: dict[str, Answer], path: Path, text: str, suites: Suites) -> dict[str, Answer]:
    """Keep the tests that tell the two versions apart as their answers say."""
    trees = suites.trees
    file, added = trees.project.relative(path), {path: text.encode()}
    old, new = suites.rerun_both({**trees.with_old(trees.old_contents), **added}, added, [file])
    sound = {}
    for name, answer in tests.items():
        right, wrong = (new, old) if answer.is_intended else (old, new)
        if passes_in(right, f"{file}::{name}") and failure_in(wrong, f"{file}::{name}"):
            sound[name] = answer
    return sound


def _text_of(tests: dict[str, Answer]) -> str:
    functions = [
        f"def {name}():\n{as_function_body(answer.body).rstrip()}\n" for name, answer in tests.items()
    ]
    return "\n\n".join([HEADER, *functions])
