"""The frozen state that passes from stage to stage."""

from dataclasses import dataclass, replace

from specloom.core.checks import CheckResult, Evaluate, Outcome
from specloom.core.task import Task


@dataclass(frozen=True)
class Plan:
    steps: str
    # One for each of the first examples, as far as they came out right.
    walkthroughs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Probe:
    """A call whose right result nobody has given."""

    call: Evaluate
    # An empty, zero or negative argument, which a right program may well not accept.
    edge: bool = False


@dataclass(frozen=True)
class Omission:
    """A part of a reply that is not in what would be delivered."""

    # A sentence for the user.
    text: str
    # The code may not work without it, so it can't be called verified.
    needed: bool = False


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
    # Why the final run failed: a test of the project, say, or an example in another time zone.
    broken: CheckResult | None = None
    plan: Plan | None = None
    # The rung of the ladder that it came from.
    rung: str = ""
    # What was changed without the model.
    auto_fixes: str = ""
    # What it gives for each of the draft's probes, and those on which it crashes or hangs.
    behaviour: tuple[str, ...] = ()
    crashes: tuple[Probe, ...] = ()
    # It only looks the examples up.
    hard_coded: bool = False
    omissions: tuple[Omission, ...] = ()
    # The final run, where it passed or could confirm nothing.
    final: CheckResult | None = None

    @property
    def passed(self) -> int:
        return sum(result.passed for result in self.results)

    @property
    def failure(self) -> CheckResult | None:
        return self.flaw or next((result for result in self.results if not result.passed), self.broken)

    def with_final(self, result: CheckResult) -> "Candidate":
        is_fault = result.outcome not in (Outcome.PASSED, Outcome.ERROR)
        return replace(self, broken=result if is_fault else None, final=None if is_fault else result)

    @property
    def rank(self) -> tuple[bool, bool, int, int, bool, bool]:
        ran = sum(result.outcome in (Outcome.PASSED, Outcome.WRONG) for result in self.results)
        may_be_right = not (self.broken and self.broken.conclusive)
        return (bool(self.added), self.flaw is None, self.passed, ran, self.broken is None, may_be_right)


@dataclass(frozen=True)
class Draft:
    task: Task
    # What clarifying added to the requirement.
    refinement: str = ""
    plans: tuple[Plan, ...] = ()
    probes: tuple[Probe, ...] = ()
    candidates: tuple[Candidate, ...] = ()

    @property
    def best(self) -> Candidate | None:
        """The earliest of those that did best on the examples, and then on the probes."""

        def merit(each: Candidate) -> tuple[object, ...]:
            plain_crashes = sum(not probe.edge for probe in each.crashes)
            return (
                *each.rank,
                not each.hard_coded,
                not any(omission.needed for omission in each.omissions),
                -plain_crashes,
                self.support(each),
                -len(each.crashes),
                not each.auto_fixes,
            )

        return max(self.candidates, key=merit, default=None)

    @property
    def signature(self) -> str:
        """The line with which the best program begins the task's function, if it takes only one."""
        lines = self.best.added.split("\n") if self.best else []
        return next(
            (each for each in lines if each.startswith(f"def {self.task.name}(") and each.endswith(":")), ""
        )

    @property
    def passing(self) -> list[Candidate]:
        return [each for each in self.candidates if each.failure is None and not each.hard_coded]

    def support(self, candidate: Candidate) -> int:
        """How many passing candidates, itself among them, give the same on every ordinary probe."""

        def ordinary(each: Candidate) -> list[str]:
            edges = {index for index, probe in enumerate(self.probes) if probe.edge}
            return [given for index, given in enumerate(each.behaviour) if index not in edges]

        return (
            sum(ordinary(each) == ordinary(candidate) for each in self.passing) if candidate.behaviour else 0
        )

    @property
    def solved(self) -> bool:
        return self.best is not None and self.best.failure is None

    def with_candidate(self, candidate: Candidate) -> "Draft":
        return replace(self, candidates=(*self.candidates, candidate))
