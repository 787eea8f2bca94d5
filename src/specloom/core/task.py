"""All that a solver may know. There is no spare field, so a hidden test has nowhere to travel."""

from dataclasses import dataclass
from typing import Literal

from specloom.core.checks import Check

Origin = Literal["argument", "requirement", "assert", "suite", "model"]


@dataclass(frozen=True)
class Example:
    # As it is shown to people and models.
    text: str
    check: Check
    # `requirement`: in its text, so a prompt shows it already. `assert`: in the code around a stub.
    origin: Origin


@dataclass(frozen=True)
class Part:
    """One function of a tree."""

    name: str
    statement: str
    uses: tuple[str, ...] = ()
    signature: str = ""


@dataclass(frozen=True)
class Task:
    requirement: str
    # `function`: define `name`. `program`: read stdin and print. `step`: add statements to `preamble`.
    kind: Literal["function", "program", "step"] = "function"
    name: str = ""
    # The definition's header, with the docstring where the requirement came as a stub.
    stub: str = ""
    # Code that comes first in the program: imports, given helpers, earlier turns.
    preamble: str = ""
    examples: tuple[Example, ...] = ()
    # What the larger program is for, where this task is one turn of it.
    background: str = ""
    # Functions of the preamble that must be reused.
    uses: tuple[str, ...] = ()
    # Helpers to write in the same reply, bottom-up.
    parts: tuple[Part, ...] = ()
    # The output cap, where a protocol fixes one.
    max_tokens: int | None = None
