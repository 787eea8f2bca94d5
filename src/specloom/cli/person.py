"""The user at the terminal."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from specloom.cli.display import Activity, say
from specloom.core.ports import Question
from specloom.files import read_text
from specloom.source.requirement import MAX_REQUIREMENT_BYTES


class TerminalUser:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity

    def review(self, specification: str, ask: Callable[[str], str]) -> str:
        return self._correct("This is how the model understands the requirement:", specification)

    def answer(self, question: Question, ask: Callable[[str], str]) -> str:
        with self._activity.paused():
            say(f"\n{question.text}", "bold")
            say(f"Suggested: {question.suggestion}")
            typed = _read("Enter to accept, - to drop the question, or your own answer: ")
        return "" if typed == "-" else typed or question.suggestion

    def revisit(self, specification: str) -> str:
        with self._activity.paused():
            wanted = _is_yes(_read("\nGo back and change the first round? [y/N] "))
        return self._correct("The requirement so far:", specification) if wanted else specification

    def may_replace(self, path: Path) -> bool:
        with self._activity.paused():
            return _is_yes(_read(f"{path} exists. Replace it? [y/N] "))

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


def _read(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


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
