"""The user at the terminal."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from specloom.cli.display import Activity, harmless, say, show_code
from specloom.cli.review_formats import difference_lines, one_line
from specloom.core.behaviour import Change, Difference
from specloom.core.errors import InputError
from specloom.core.ports import Choice, Question
from specloom.pipeline.callbacks import Callbacks
from specloom.runtime.users import AbsentUser
from specloom.spec.answers import denial_of, example_from, in_words
from specloom.spec.requirement import MAX_REQUIREMENT_BYTES
from specloom.system.files import read_text


class TerminalUser:
    chooses = True

    def __init__(self, activity: Activity, takes_open_questions: bool = True) -> None:
        """An open question is the model's own, and has no suggested answer."""
        self._activity = activity
        self._takes_open_questions = takes_open_questions
        self.seen_diffs: set[str] = set()
        self._wants_questions = True

    def choose(self, choice: Choice) -> str:
        if choice.confirms:
            return self._confirm(choice)
        other = len(choice.options) + 1
        with self._activity.paused():
            say(f"\nWhat should this give?  {choice.text}", "bold")
            if not choice.options:
                return _own_answer(choice)
            for number, option in enumerate([*choice.options, "something else"], 1):
                say(f"  {number}) {option}")
            while (typed := _read(f"1-{other}, or Enter to skip: ").rstrip(".)")) not in (
                "",
                *map(str, range(1, other + 1)),
            ):
                say(f"Type a number from 1 to {other}. To give a value of your own, choose {other} first.")
            return _own_answer(choice) if typed == str(other) else typed and choice.options[int(typed) - 1]

    def review(self, specification: str, ask: Callable[[str], str]) -> str:
        return self._correct("This is how the model understands the requirement:", specification)

    def answer(self, question: Question, ask: Callable[[str], str]) -> str:
        if not question.suggestion:
            return self._answer_open_question(question.text)
        with self._activity.paused():
            say(f"\n{question.text}", "bold")
            say(f"Suggested: {question.suggestion}")
            typed = _read("Enter to accept, - to drop the question, or your own answer: ")
        return "" if typed == "-" else typed or question.suggestion

    def revisit(self, specification: str) -> str:
        with self._activity.paused():
            wanted = ask_yes_or_no("\nGo back and change the first round?")
        return self._correct("The requirement so far:", specification) if wanted else specification

    def agrees(self, question: str, diff: str) -> bool:
        with self._activity.paused():
            if diff and diff not in self.seen_diffs:
                show_code(diff, stderr=True, language="diff")
                self.seen_diffs.add(diff)
            return ask_yes_or_no(question)

    def intends(self, change: Change, difference: Difference | None) -> bool | None:
        if not self._wants_questions:
            return None
        with self._activity.paused():
            say(f"\n{one_line(change.target)} {'differs' if difference else 'was removed'}", "bold")
            for line in difference_lines(difference) if difference else ():
                say(f"  {line}")
            prompt = "Is that intended? y, n, Enter to skip, or q to skip the rest: "
            while (typed := _read(prompt).lower()) not in ("", "y", "yes", "n", "no", "q"):
                say("Type y or n.")
        self._wants_questions = typed != "q"
        return None if typed in ("", "q") else _is_yes(typed)

    def _answer_open_question(self, text: str) -> str:
        if not self._takes_open_questions:
            return ""
        with self._activity.paused():
            say(f"\nThe model asks: {text}", "bold")
            return _read("Your answer, or Enter to stop: ")

    def _confirm(self, choice: Choice) -> str:
        (given,) = choice.options
        with self._activity.paused():
            say(f"\n{choice.text} {in_words(given)}. Is that right?", "bold")
            while (typed := _read("y, n, or Enter to skip: ").lower()) not in ("", "y", "yes", "n", "no"):
                say("Type y or n. After n, you can give the right value.")
            return typed and (given if _is_yes(typed) else _own_answer(choice) or denial_of(choice))

    def _correct(self, heading: str, specification: str) -> str:
        with self._activity.paused():
            while True:
                say(f"\n{heading}", "bold")
                say(specification)
                typed = _read(
                    'Enter to accept, e to edit, or a correction ("Inputs: ..." replaces that line): '
                )
                if not typed:
                    return specification
                specification = (
                    _edited(specification) if typed.lower() == "e" else _amended(specification, typed)
                )


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def person_at(activity: Activity, yes: bool, json: bool = False) -> TerminalUser | None:
    """With `json`, a question of the model's goes into the result, for the script that reads it."""
    return TerminalUser(activity, takes_open_questions=not json) if has_terminal() and not yes else None


def callbacks_for(person: TerminalUser | None, activity: Activity, force: bool) -> Callbacks:
    return Callbacks(
        user=person or AbsentUser(),
        agrees=lambda question, diff: force or bool(person and person.agrees(question, diff)),
        confirms=lambda question, diff: bool(person and person.agrees(question, diff)),
        intends=lambda change, difference: person.intends(change, difference) if person else None,
        progress=activity,
    )


def ask_yes_or_no(question: str) -> bool:
    return _is_yes(_read(f"{harmless(question)} [y/N] "))


def _read(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def _own_answer(choice: Choice) -> str:
    while typed := _read("A Python value, or raises ValueError; Enter to skip: "):
        try:
            example_from(choice, typed)
            break
        except InputError as error:
            say(str(error))
    return typed


def _is_yes(typed: str) -> bool:
    return typed.lower() in ("y", "yes")


def _amended(specification: str, correction: str) -> str:
    lines = specification.split("\n")
    heading = correction.partition(":")[0].strip().lower()
    for index, line in enumerate(lines):
        if ":" in correction and line.lower().startswith(f"{heading}:"):
            return "\n".join([*lines[:index], correction[0].upper() + correction[1:], *lines[index + 1 :]])
    return f"{specification}\nCorrection: {correction}"


def _edited(specification: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "requirement.txt")
        path.write_text(specification + "\n", encoding="utf-8")
        try:
            subprocess.run([*shlex.split(editor), path], check=True, stdout=sys.stderr)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            say(f"The editor failed ({error}). Set EDITOR, or type the correction here.")
            return specification
        return read_text(path, MAX_REQUIREMENT_BYTES).strip()
