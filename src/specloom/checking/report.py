"""What `check` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specloom.core.finding import Counterexample
from specloom.core.solution import ExampleResult, Status, Strength, evidence_json


@dataclass(frozen=True)
class CheckReport:
    status: Status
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
            **evidence_json(self.examples, self.counterexample, self.strength, self.unconfirmed),
            "notes": list(self.notes),
            "files": [str(file) for file in self.files],
            "isolation": self.isolation,
            "seconds": self.seconds,
        }
