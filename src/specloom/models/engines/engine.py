"""What runs a GGUF file for the embedded model."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from specloom.core.advice import advice
from specloom.core.errors import WindowError
from specloom.core.exchange import Request


@dataclass(frozen=True)
class Piece:
    """What one token adds to a reply, with the counts so far."""

    text: str
    prompt_tokens: int
    completion_tokens: int
    end: Literal["stop", "limit"] | None = None


class Engine(Protocol):
    """Called from several threads at once. It samples by the temperature and `top_p`, and nothing else."""

    # One attempt draws this many samples at once. More add little speed, and more to cancel.
    batch: int
    # How many samples barely slow a lone one down.
    spare_batch: int

    def load(self) -> int:
        """Start, unless it runs already. Returns the window that it really has."""

    def prepare(self, requests: Sequence[Request]) -> None:
        """These are about to be sent side by side."""

    def generate(self, request: Request) -> Generator[Piece, None, None]:
        """Up to the piece that has an `end`. Closing this cancels the rest."""

    def close(self) -> None: ...


def too_long(prompt_tokens: int, window: int, wanted_window: int) -> WindowError:
    # An engine holds the window to the length that the model was trained on.
    remedy = "Choose another model" if window < wanted_window else advice("Raise {window}")
    return WindowError(
        f"The prompt has {prompt_tokens:,} tokens and the window holds {window:,}. "
        + remedy
        + ", or shorten the requirement."
    )
