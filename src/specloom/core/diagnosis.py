"""What running a failing test shows of the fault, before any model is asked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str
    # Its variables, as in `a=1, b=[2]`.
    values: str = ""


@dataclass(frozen=True)
class Error:
    text: str
    # Those in the project, outermost first.
    frames: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class Suspect:
    file: str
    line: int
    # Ochiai's coefficient: 1 for a line that every failing test runs and no passing one does.
    score: float


@dataclass(frozen=True)
class Diagnosis:
    """Of one failing test. The other failing tests help to rank its lines."""

    # The case that fails, or a file that can't be collected.
    node: str
    error: Error
    # An exception that left the project's code and didn't reach the test, as under a CLI runner.
    swallowed: Error | None = None
    # The lines that it runs outside the tests, the likeliest first.
    suspects: tuple[Suspect, ...] = ()
    # With their seconds: its cases and those that pass on the same lines, and then the other failing ones.
    cases: tuple[tuple[str, float], ...] = ()
    other_cases: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class LineEdit:
    """`count` lines of a file, from number `line` on, give way to `lines`."""

    file: str
    line: int
    count: int
    lines: tuple[str, ...]
