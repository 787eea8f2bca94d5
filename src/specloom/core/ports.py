"""The things outside that a strategy reaches through its context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from specloom.core.checks import CheckResult, Evaluate, Job
from specloom.core.exchange import ModelInfo, Reply, Request
from specloom.core.patch import Patch

# What is under way, how much of it is done, and the total if known.
Progress = Callable[[str, int, int | None], None]
Watch = Callable[[str], None]


def no_progress(label: str, done: int, total: int | None) -> None:
    pass


class Model(Protocol):
    """Called from several threads at once. Raises `ModelError` when it can't answer."""

    @property
    def info(self) -> ModelInfo: ...

    def complete(self, request: Request) -> Reply: ...


@runtime_checkable
class Streamer(Protocol):
    def stream(self, request: Request, watch: Watch) -> Reply:
        """As `complete`, showing each piece as it comes. An exception from `watch` cancels the rest."""


@runtime_checkable
class Batcher(Streamer, Protocol):
    def prepare(self, requests: Sequence[Request]) -> None:
        """These are about to be sent side by side, so what they share can be read once."""


class CachingModel(Model, Batcher, Protocol):
    """Any model once it is behind the cache, which stands in for what the model itself can't do."""

    @property
    def requests_under_way(self) -> int:
        """How many the model is answering now, for all attempts together."""

    def holds(self, request: Request) -> bool: ...


@runtime_checkable
class Scorer(Protocol):
    def negative_log_likelihood(self, before: str, text: str) -> tuple[float, int]:
        """The negative log-likelihood of `text` after `before`, and its number of tokens."""


class Sandbox(Protocol):
    def run(self, job: Job) -> tuple[CheckResult, ...]: ...


@runtime_checkable
class Patcher(Protocol):
    """A sandbox that holds a project."""

    def patch_for(self, program: str) -> Patch:
        """The task's file with the program in it. Empty where it can't go there."""


@dataclass(frozen=True)
class Question:
    text: str
    suggestion: str


@dataclass(frozen=True)
class Choice:
    """What should this call give? An option is a Python value, or `raises` and an exception's name."""

    call: Evaluate
    options: tuple[str, ...]
    # Asked as a yes or a no: is the one option right? The answer may then also be `not` and that option.
    confirms: bool = False

    @property
    def text(self) -> str:
        return "; ".join([*self.call.setup.splitlines(), self.call.expression])


class User(Protocol):
    # Whether `choose` can bring an answer.
    chooses: bool

    def choose(self, choice: Choice) -> str:
        """One of the options, something else in the same form, or nothing to skip it."""

    def review(self, specification: str, ask: Callable[[str], str]) -> str:
        """Return the specification, corrected. `ask` puts a prompt to the user's own model, if any."""

    def answer(self, question: Question, ask: Callable[[str], str]) -> str: ...

    def revisit(self, specification: str) -> str:
        """A last chance to fix the specification, after the questions."""
