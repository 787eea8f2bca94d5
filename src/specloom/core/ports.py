"""The things outside that a strategy reaches through its context."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from specloom.core.checks import CheckResult, Job
from specloom.core.exchange import ModelInfo, Reply, Request

# What is under way, how much of it is done, and the total if known.
Progress = Callable[[str, int, int | None], None]


def no_progress(label: str, done: int, total: int | None) -> None:
    pass


class Model(Protocol):
    """Called from several threads at once. Raises `ModelError` when it can't answer."""

    @property
    def info(self) -> ModelInfo: ...

    def complete(self, request: Request) -> Reply: ...


@runtime_checkable
class Scorer(Protocol):
    def surprise(self, before: str, text: str) -> tuple[float, int]:
        """The negative log-likelihood of `text` after `before`, and its number of tokens."""


class Sandbox(Protocol):
    def run(self, job: Job) -> tuple[CheckResult, ...]: ...


@dataclass(frozen=True)
class Question:
    text: str
    suggestion: str


class User(Protocol):
    def review(self, specification: str, ask: Callable[[str], str]) -> str:
        """Return the specification, corrected. `ask` puts a prompt to the user's own model, if any."""

    def answer(self, question: Question, ask: Callable[[str], str]) -> str: ...

    def revisit(self, specification: str) -> str:
        """A last chance to fix the specification, after the questions."""
