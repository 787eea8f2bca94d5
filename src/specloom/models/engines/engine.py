"""What runs a GGUF file for the embedded model."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from specloom.core.advice import advice
from specloom.core.errors import WindowError
from specloom.core.exchange import Request
from specloom.models.engines.chat_format import ChatFormat

SHUT_DOWN = "The embedded engine was shut down."


@dataclass(frozen=True)
class EngineSettings:
    window: int
    # How many run side by side.
    attempts: int = 1
    # The most tokens of reasoning before a reply.
    reasoning_room: int = 0
    # For how long the model stays loaded after this command, on an engine that is slow to start.
    keep_seconds: float = 0


@dataclass(frozen=True)
class Piece:
    """What one token adds to a reply, with the counts so far."""

    text: str
    prompt_tokens: int
    completion_tokens: int
    end: Literal["stop", "limit"] | None = None


@dataclass(frozen=True)
class Loaded:
    """What is known of a model once its engine has started."""

    # The one that it really has, which may be less than was asked for.
    window: int
    chat: ChatFormat


class Engine(Protocol):
    """Called from several threads at once. It samples by the temperature and `top_p`, and nothing else."""

    # One attempt draws this many samples at once. More add little speed, and more to cancel.
    batch: int
    # How many samples barely slow a lone one down.
    spare_batch: int

    def load(self) -> Loaded:
        """Start, unless it runs already."""

    def prepare(self, prompts: Sequence[str]) -> None:
        """Several requests that begin with each of these are about to be sent side by side."""

    def generate(self, chat: str, request: Request) -> Generator[Piece, None, None]:
        """Continue the text of a chat and then the request's prefix, up to the piece that has an `end`.

        The model chooses the prefix's last token again (see `last_token`), which still counts as prompt.
        Closing this cancels the rest.
        """

    def close(self) -> None: ...


def too_long(prompt_tokens: int, window: int, wanted_window: int) -> WindowError:
    # An engine holds the window to the length that the model was trained on.
    remedy = "Choose another model" if window < wanted_window else advice("Raise {window}")
    return WindowError(
        f"The prompt has {prompt_tokens:,} tokens and the window holds {window:,}. "
        + remedy
        + ", or shorten the requirement."
    )
