"""The frozen state that passes from stage to stage."""

from dataclasses import dataclass, replace

from specloom.core.checks import CheckResult, Outcome
from specloom.core.task import Task


@dataclass(frozen=True)
class Plan:
    steps: str
    # One for each of the first examples, as far as they came out right.
    walkthroughs: tuple[str, ...] = ()
    verified: bool = False


@dataclass(frozen=True)
class Candidate:
    # The whole program: exactly the text that was checked.
    code: str
    # The part of it that is new, without the task's preamble.
    added: str = ""
    # One for each of the task's examples.
    results: tuple[CheckResult, ...] = ()
    # Why the program can't even be run.
    flaw: CheckResult | None = None
    plan: Plan | None = None

    @property
    def passed(self) -> int:
        return sum(result.passed for result in self.results)

    @property
    def failure(self) -> CheckResult | None:
        return self.flaw or next((result for result in self.results if not result.passed), None)

    @property
    def rank(self) -> tuple[bool, bool, int, int]:
        ran = sum(result.outcome in (Outcome.PASSED, Outcome.WRONG) for result in self.results)
        return (bool(self.added), self.flaw is None, self.passed, ran)


@dataclass(frozen=True)
class Draft:
    task: Task
    # What clarifying added to the requirement.
    refinement: str = ""
    plans: tuple[Plan, ...] = ()
    candidates: tuple[Candidate, ...] = ()

    @property
    def best(self) -> Candidate | None:
        """The earliest of the candidates that did best."""
        return max(self.candidates, key=lambda candidate: candidate.rank, default=None)

    @property
    def solved(self) -> bool:
        return self.best is not None and self.best.failure is None

    def with_candidate(self, candidate: Candidate) -> "Draft":
        return replace(self, candidates=(*self.candidates, candidate))
