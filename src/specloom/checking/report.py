"""What `check` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from specloom.core.finding import Counterexample
from specloom.core.solution import ExampleResult, Strength


@dataclass(frozen=True)
class CheckReport:
    status: Literal["verified", "unverified", "failed"]
    # Why it has that status.
    reason: str
    # Also a row for each property, for the reference, and for the project's tests of the function.
    examples: tuple[ExampleResult, ...]
    counterexample: Counterexample | None
    strength: Strength
    # What the function gives on calls that nobody has confirmed, as examples. The first would add the most.
    unconfirmed: tuple[str, ...]
    notes: tuple[str, ...]
    files: tuple[Path, ...]
    isolation: str
    seconds: float

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "reason": self.reason,
            "examples": {
                "passed": sum(example.passed for example in self.examples),
                "total": len(self.examples),
                "results": [vars(example) for example in self.examples],
            },
            "counterexample": self.counterexample and vars(self.counterexample),
            "strength": vars(self.strength),
            "unconfirmed": list(self.unconfirmed),
            "notes": list(self.notes),
            "files": [str(file) for file in self.files],
            "isolation": self.isolation,
            "seconds": self.seconds,
        }
