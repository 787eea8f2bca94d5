"""The settings that a stage may read."""

from dataclasses import dataclass
from typing import Literal

from specloom.core.exchange import ModelInfo

# A hosted model may reason at length before it answers, and that counts against the cap.
HOSTED_OUTPUT_CAP = 8192


@dataclass(frozen=True)
class Options:
    temperature: float = 0.0
    # For every try after the first.
    resample_temperature: float = 0.8
    top_p: float | None = None
    rounds: int = 12
    skip: frozenset[str] = frozenset()
    # Continue raw text, as for a base model, rather than chat.
    completion: bool = False
    # Which ladder `auto` climbs. None leaves it to the model's size.
    model_class: Literal["small", "large"] | None = None
    max_output: int | None = None
    max_calls: int | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None

    def output_cap(self, model: ModelInfo, wanted: int) -> int:
        return self.max_output or (wanted if model.local or self.completion else HOSTED_OUTPUT_CAP)
