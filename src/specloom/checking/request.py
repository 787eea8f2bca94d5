"""What a user asks `check` for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CheckRequest:
    # Each is `FILE::NAME`.
    target: str
    like: str = ""
    examples: Sequence[str] = ()
    properties: Sequence[str] = ()
    # The test file to write.
    output: Path | None = None
