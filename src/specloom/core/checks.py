"""What the sandbox is asked to find out about a program, and what it answers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Outcome(StrEnum):
    PASSED = "passed"
    WRONG = "wrong"
    RAISED = "raised"
    SYNTAX = "syntax"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    OUTPUT_LIMIT = "output-limit"
    EXITED = "exited"
    CRASHED = "crashed"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    # The harness or the server failed: never a wrong answer.
    ERROR = "error"


@dataclass(frozen=True)
class Asserts:
    """Test code that runs outside the program's process and reaches it by name."""

    source: str
    # `assert a == b` lets floats differ slightly.
    tolerant: bool = False
    kind: Literal["asserts"] = "asserts"


@dataclass(frozen=True)
class RecordedCall:
    """One call in a fresh process. `(args, kwargs)` and the result are Python text, or else JSON."""

    function: str
    arguments: str
    expected: str
    rule: Literal["equal", "equal-strict", "json", "json-strict"]
    kind: Literal["call"] = "call"


@dataclass(frozen=True)
class Stdio:
    """The program runs as a script on real stdin and stdout."""

    stdin: str
    expected: str
    rule: Literal["tokens", "tokens-any-case", "lines", "text"] = "tokens"
    # Run after the program, to call a main function that it only defines.
    epilogue: str = ""
    # The program is imported, so a `__main__` guard stays shut.
    as_module: bool = False
    forgive_crash: bool = False
    # A `return` at the top level ends the program, as it does where a harness wraps it in a function.
    may_return: bool = False
    kind: Literal["stdio"] = "stdio"


@dataclass(frozen=True)
class LastPrint:
    """The object that the program prints last, against `expected`, the text of a literal."""

    expected: str
    strict: bool = False
    kind: Literal["print"] = "print"


Check = Asserts | RecordedCall | Stdio | LastPrint


@dataclass(frozen=True)
class Job:
    program: str
    checks: tuple[Check, ...]
    # Names that the program must define. The tests get these even where they shadow a builtin.
    entry_points: tuple[str, ...] = ()
    # The program's classes under test. Only their objects may answer an operator about plain data.
    classes: tuple[str, ...] = ()
    # The tests' own copy of helpers that the program could redefine.
    helpers: str = ""
    # Imports that a benchmark grants the program.
    prelude: str = ""
    # CPU seconds for each check.
    seconds: float = 3.0
    stop_at_failure: bool = False
    observe: Literal["", "trace", "calls"] = ""


@dataclass(frozen=True)
class CheckResult:
    outcome: Outcome
    # The failing statement or input.
    test: str = ""
    expected: str = ""
    got: str = ""
    # Passed only thanks to the float tolerance.
    approximate: bool = False
    trace: str = ""
    called: tuple[str, ...] = ()
    cpu_seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASSED

    @property
    def detail(self) -> str:
        difference = f"expected {self.expected}, got {self.got}" if self.expected else self.got
        return ": ".join(part for part in (self.test, difference) if part)
