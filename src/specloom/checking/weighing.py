"""Gathering the evidence on a function: what the user gave, then its strength, then their answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from specloom.checking.opening import OpenFunction
from specloom.core.checks import CheckResult
from specloom.core.diagnosis import LineEdit
from specloom.core.finding import Counterexample
from specloom.core.ports import User
from specloom.core.task import Example
from specloom.evidence.disagreements import MAX_QUESTIONS
from specloom.evidence.gathering import Evidence, worth_keeping
from specloom.evidence.strength import Coverage
from specloom.spec.answers import example_from
from specloom.spec.jobs import job_of
from specloom.workers.threads import in_background


@dataclass
class Weighing:
    function: OpenFunction
    evidence: Evidence
    examples: dict[Example, CheckResult] = field(default_factory=dict)
    coverage: Coverage | None = None

    @property
    def counterexample(self) -> Counterexample | None:
        failed = (
            Counterexample(each.text, result.expected, result.got)
            for each, result in self.examples.items()
            if not result.passed
        )
        found = (each.counterexample for each in self.evidence.trials)
        return next(failed, None) or next(filter(None, found), None)

    @property
    def tests(self) -> tuple[Example, ...]:
        trials, coverage = self.evidence.trials, self.coverage
        kept = [each for trial in trials for each in worth_keeping(trial, coverage.tells)] if coverage else []
        return (*self.examples, *filter(None, (each.failing for each in trials)), *kept)

    def try_examples(self, examples: Sequence[Example]) -> None:
        function = self.function
        job = job_of(function.task, function.subject.target.text, [each.check for each in examples])
        self.examples.update(zip(examples, function.run(job) if examples else (), strict=True))

    def try_mutants(self) -> None:
        tests = self.function.own_tests.result()

        def start(edits: Sequence[LineEdit]) -> Callable[[], Sequence[bool]]:
            return in_background(partial(tests.catching, edits)).result

        self.coverage = self.evidence.coverage(list(self.examples), start if tests.passing else None)

    def ask(self, user: User) -> None:
        """Until an answer shows that the function is wrong."""
        for _ in range(MAX_QUESTIONS):
            if self.counterexample or not (self.coverage and (found := self.coverage.best_question())):
                return
            call, choice = found
            if answer := user.choose(choice):
                self.try_examples([example_from(choice, answer)])
            self.coverage = self.coverage.after(call, is_confirmed=bool(answer))
