"""A problem with its answer key. A solver is only ever given a turn's `Task`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from specloom.core.checks import Job
from specloom.core.task import Task


@dataclass(frozen=True)
class Turn:
    # Built on demand, since grading never needs it.
    task: Callable[[], Task]
    # The hidden tests, with the program left blank. None where nothing is judged until the end.
    tests: Job | None
    name: str = ""
    uses: tuple[str, ...] = ()
    reference: str | None = None


@dataclass(frozen=True)
class Problem:
    id: str
    # `single`: one request. `tree`: a function a turn, each judged. `steps`: statements, judged at the end.
    shape: Literal["single", "tree", "steps"]
    turns: tuple[Turn, ...]
    # What a `completion` continues, and what the first of several steps follows.
    prompt: str = ""
    # Whole programs that are known to be right.
    references: tuple[str, ...] = ()
    # Where a problem has several cases, each is a `Problem`, and they share the id before the colon.
    case: int | None = None
    # The published protocol's sampling.
    temperature: float | None = None
    top_p: float | None = None
    # What is known to be wrong with it.
    flaw: str = ""
    # What its source says of it, such as a rating.
    labels: Mapping[str, object] = field(default_factory=dict)

    @property
    def group(self) -> str:
        return self.id if self.case is None else self.id.rpartition(":")[0]

    @property
    def levels(self) -> list[int]:
        """Each turn's height in the tree, from 1. The files' own numbers run in opposite directions."""
        heights: dict[str, int] = {}
        levels = []
        for turn in self.turns:
            heights[turn.name] = 1 + max((heights.get(name, 0) for name in turn.uses), default=0)
            levels.append(heights[turn.name])
        return levels
