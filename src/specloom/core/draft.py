"""The frozen state that passes from stage to stage."""

from dataclasses import dataclass, replace

from specloom.core.cached import cached_property
from specloom.core.candidate import Candidate, Plan
from specloom.core.checks import Evaluate
from specloom.core.finding import Source
from specloom.core.probe import Probe
from specloom.core.task import Task


@dataclass(frozen=True)
class PartInHand:
    """The one file or definition that is being written, of a change that is built in parts."""

    path: str
    # Empty for all of the change to the file.
    name: str
    # The task of the whole change. The draft's own has only the checks that this part can pass.
    whole: Task
    is_last: bool


@dataclass(frozen=True)
class Draft:
    task: Task
    # What clarifying added to the requirement.
    refinement: str = ""
    plans: tuple[Plan, ...] = ()
    # Calls that the model made up, for want of an example to show what the arguments look like.
    proposed: tuple[Evaluate, ...] = ()
    probes: tuple[Probe, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    # For a change: the try that the next builds on, the failing test to mend first, and the part to write.
    built_on: Candidate | None = None
    failing_test: str = ""
    part: PartInHand | None = None

    @property
    def base(self) -> Candidate:
        """What the next reply for a change is applied to."""
        return self.built_on or Candidate(self.task.start, "")

    @cached_property
    def best(self) -> Candidate | None:
        """The earliest of those that did best on the examples, and then on the probes."""

        def merit(candidate: Candidate) -> tuple[object, ...]:
            return (
                *candidate.rank,
                not candidate.against(Source.HARD_CODING),
                not candidate.against(Source.OMISSION),
                not candidate.is_lead,
                all(finding.passed for finding in candidate.found(Source.APPLIED)),
                candidate.passed(Source.OWN_PROOF),
                candidate.passed(Source.OWN_PROOF) and candidate.passed(Source.REACH),
                len(candidate.found(Source.OWN_TEST)),
                -sum(crash.conclusive for crash in candidate.crashes),
                self.support(candidate),
                -len(candidate.crashes),
                not candidate.auto_fixes,
            )

        return max(self.candidates, key=merit, default=None)

    @property
    def signature(self) -> str:
        """The line with which the best program begins the task's function, if it takes only one."""
        for line in self.best.added.split("\n") if self.best else ():
            if line.startswith(f"def {self.task.name}(") and line.endswith(":"):
                return line
        return ""

    @property
    def passing(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.is_passing]

    def support(self, candidate: Candidate) -> int:
        """Count the passing candidates, this one among them, that give the same on every ordinary probe."""
        if not candidate.behaviour:
            return 0
        edges = {index for index, probe in enumerate(self.probes) if probe.is_edge}

        def ordinary_results(other: Candidate) -> list[str]:
            return [result for index, result in enumerate(other.behaviour) if index not in edges]

        return sum(ordinary_results(other) == ordinary_results(candidate) for other in self.passing)

    @property
    def solved(self) -> bool:
        return self.best is not None and self.best.failure is None

    def with_candidate(self, candidate: Candidate) -> "Draft":
        return replace(self, candidates=(*self.candidates, candidate))

    def without_leads(self) -> "Draft":
        """Leave out what only a search has found, which must not keep the model from its own try."""
        if not any(candidate.is_lead for candidate in self.candidates):
            return self
        own = tuple(candidate for candidate in self.candidates if not candidate.is_lead)
        return replace(self, candidates=own)

    def with_replaced(self, old: Candidate, new: Candidate) -> "Draft":
        return replace(self, candidates=tuple(new if other is old else other for other in self.candidates))
