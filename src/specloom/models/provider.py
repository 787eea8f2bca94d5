"""What a built-in provider is given, and what it returns. A plug-in's is given only the name."""

from dataclasses import dataclass
from typing import Protocol

from specloom.core.ports import Model, Progress
from specloom.system.settings import EngineName


@dataclass(frozen=True)
class ModelChoice:
    provider: str
    # What follows the slash.
    name: str
    base_url: str | None
    window: int | None
    # How many run side by side.
    attempts: int
    progress: Progress
    prefill: bool
    engine: EngineName


class OpenModel(Model, Protocol):
    def close(self) -> None: ...
