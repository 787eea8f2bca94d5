"""All that a solver may know. There is no spare field, so a hidden test has nowhere to travel."""

from dataclasses import dataclass
from typing import Literal

from specloom.core.checks import Check, Pytest
from specloom.core.patch import Patch

Origin = Literal[
    "argument", "requirement", "assert", "suite", "model", "answer", "tests", "property", "reference"
]
LEARNT = ("answer", "property", "reference")
REFERENCE_ALIAS = "__reference__"
MOST_EXAMPLES_SHOWN = 8
MOST_TEST_CHARACTERS_SHOWN = 1200


@dataclass(frozen=True)
class Example:
    # As it is shown to people and models.
    text: str
    check: Check
    # `requirement`: in its text, so a prompt shows it already. `assert`: in the code around a stub.
    origin: Origin

    @property
    def label(self) -> str:
        is_one_test = isinstance(self.check, Pytest) and len(self.check.nodes) == 1
        return self.check.nodes[0] if isinstance(self.check, Pytest) and is_one_test else self.text


@dataclass(frozen=True)
class Part:
    """One function of a tree."""

    name: str
    statement: str
    uses: tuple[str, ...] = ()
    signature: str = ""


@dataclass(frozen=True)
class Reference:
    """A function that the code must agree with."""

    # As the user named it.
    text: str
    name: str
    # Statements that bind it, or its class, to `REFERENCE_ALIAS`.
    loading: str
    # Its definition, whose constants and annotations make inputs. No model is shown it.
    source: str


@dataclass(frozen=True)
class Task:
    requirement: str
    # `function`: define `name`. `program`: read stdin and print. `step`: add statements to `preamble`.
    # `change`: edit a project's files.
    kind: Literal["function", "program", "step", "change"] = "function"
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
    # In a project: an outline of what exists, the names that it gives, and the class of a method.
    surroundings: str = ""
    known: tuple[str, ...] = ()
    owner: str = ""
    # A program that passes the examples goes on to the final run, as in `solve`.
    has_final_run: bool = False
    # The steps or turns that came before this one, in words.
    earlier: tuple[str, ...] = ()
    # The output cap, where a protocol fixes one.
    max_tokens: int | None = None
    # Those of the file that the code goes into. Examples use their names as that file does.
    imports: tuple[str, ...] = ()
    # What the user claims of every input: properties as they were typed, and a reference.
    properties: tuple[str, ...] = ()
    reference: Reference | None = None
    # For a change: the old code is the reference, and the new code may have to be faster than it.
    same_behaviour: bool = False
    faster: bool = False
    # For a change: the only files that it may touch, from the project's root. With none, any source file.
    files: tuple[str, ...] = ()
    # For a change: what every try is built on, such as a file of stubs.
    start: Patch = Patch()  # noqa: RUF009  (it is frozen)
    # For a change: it is to make failing tests pass, or to write every stub of its one file.
    mends_tests: bool = False
    fills_stubs: bool = False
    # For a function that is checked as it stands: its file, from the project's root.
    path: str = ""
    # For such a function: some of the calls that the project's tests make of it, as code.
    tested_calls: tuple[str, ...] = ()

    @property
    def qualified_name(self) -> str:
        """With its class, for a method."""
        return ".".join(filter(None, [self.owner, self.name]))

    @property
    def top_name(self) -> str:
        """The name that a caller imports: the function's own, or that of its outermost class."""
        return self.qualified_name.partition(".")[0]

    @property
    def has_claims(self) -> bool:
        return bool(self.properties or self.reference or self.same_behaviour)

    @property
    def wants_tests(self) -> bool:
        """Whether it is a whole change that nothing checks, so the model is to bring its own tests."""
        has_evidence = bool(self.examples or self.has_claims or self.mends_tests or self.fills_stubs)
        return self.kind == "change" and self.has_final_run and not has_evidence

    @property
    def in_words(self) -> str:
        return "\n".join(
            [
                self.requirement,
                *(
                    example.label
                    for example in self.examples[:MOST_EXAMPLES_SHOWN]
                    if example.origin != "requirement"
                ),
            ]
        )

    @property
    def shown_examples(self) -> list[Example]:
        """For a prompt. Those in the requirement's text are there already, and whole tests are long."""
        shown, room = [], MOST_TEST_CHARACTERS_SHOWN
        # One that was learnt from an earlier try says most about the next.
        learnt = [example for example in self.examples[MOST_EXAMPLES_SHOWN:] if example.origin in LEARNT]
        for example in (*self.examples[:MOST_EXAMPLES_SHOWN], *learnt[-MOST_EXAMPLES_SHOWN:]):
            if example.origin != "requirement" and (example.origin != "tests" or len(example.text) <= room):
                shown.append(example)
                room -= len(example.text)
        return shown
