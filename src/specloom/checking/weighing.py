"""Gathering the evidence on a function: what the user gave, then its strength, then their answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from specloom.checking.opening import OpenFunction
from specloom.core.checks import CheckResult, Evaluate, Statements
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.ports import Progress, User
from specloom.core.task import Example
from specloom.inputs.calls import Calls
from specloom.inputs.generator import Generator, Input
from specloom.inputs.traits import traits_of
from specloom.project.pytest_runner import in_background
from specloom.spec.answers import example_from
from specloom.spec.examples.parser import source_of
from specloom.spec.properties import Property
from specloom.strategies.evidence.disagreements import MAX_QUESTIONS
from specloom.strategies.evidence.mutants import mutants_of
from specloom.strategies.evidence.properties import try_property
from specloom.strategies.evidence.references import Reference, try_reference
from specloom.strategies.evidence.strength import Coverage, covering, union_of
from specloom.strategies.evidence.surveying import PATIENT_SECONDS, Checks
from specloom.strategies.evidence.trial import Trial
from specloom.strategies.shared.verify import job_of

# Of a property's inputs, how many each mutant is tried on. Of those and a reference's, how many become tests.
INSTANCES_FOR_MUTANTS, FEWEST_KEPT = 40, 5


@dataclass
class Weighing:
    function: OpenFunction
    progress: Progress
    examples: dict[Example, CheckResult] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    # What the function did on each generated call.
    seen: Sequence[tuple[Input, Observation]] = ()
    is_blind: bool = False
    coverage: Coverage | None = None
    # The inputs of the properties and the reference that are worth a test.
    kept: list[Example] = field(default_factory=list)

    @property
    def counterexample(self) -> Counterexample | None:
        failed = (
            Counterexample(each.text, result.expected, result.got)
            for each, result in self.examples.items()
            if not result.passed
        )
        return next(failed, None) or next(filter(None, (each.counterexample for each in self.trials)), None)

    @property
    def tests(self) -> tuple[Example, ...]:
        return (*self.examples, *filter(None, (each.failing for each in self.trials)), *self.kept)

    def try_examples(self, examples: Sequence[Example]) -> None:
        function = self.function
        job = job_of(function.task, function.subject.target.text, [each.check for each in examples])
        self.examples.update(zip(examples, function.run(job) if examples else (), strict=True))

    def try_inputs(self, calls: Calls, claims: Sequence[Property], reference: Reference | None) -> None:
        self.progress("Trying inputs", 0, None)
        surveyor, generator, has_result = (
            self.function.surveyor,
            Generator(calls.strategy),
            calls.callee.has_result,
        )
        self.trials += [
            try_property(each, Generator(partial(calls.instances, each)), surveyor) for each in claims
        ]
        if calls.templates:
            inputs = generator.inputs()
            self.seen = list(zip(inputs, surveyor.observe([each.call for each in inputs]), strict=True))
            self.is_blind = surveyor.is_blind([(each.call, did) for each, did in self.seen], has_result)
        if reference:
            self.trials.append(try_reference(reference, generator, self.seen, surveyor, has_result))

    def try_mutants(self, stated: Sequence[Evaluate]) -> None:
        """`stated` are the calls of the examples."""
        self.progress("Trying mutants", 0, None)
        function = self.function
        mutants = mutants_of(function.codebase, function.member)
        by_tests = in_background(
            partial(function.own_tests.result().catching, [each.edit for each in mutants])
        )
        instances = {
            call: Statements(source_of(example))
            for trial in self.trials
            if trial.origin == "property"
            for call, example in list(trial.held.items())[:: 1 + len(trial.held) // INSTANCES_FOR_MUTANTS]
            if example
        }
        calls = [each.call for each, did in self.seen if did.state in ("returned", "raised") and did.reached]
        given: Checks = [each.check for each in self.examples]  # type: ignore[misc]
        checks: Checks = [*given, *instances.values(), *calls]
        surveyed = function.surveyor.survey(checks, [each.code for each in mutants], PATIENT_SECONDS)
        told = [
            frozenset(number for number, differing in enumerate(surveyed.differences) if at in differing)
            for at in range(len(checks))
        ]
        tells = dict(zip([*instances, *calls], told[len(given) :], strict=True))
        known = {call: example for trial in self.trials for call, example in trial.held.items()}
        caught = union_of(
            [*told[: len(given)], *(tells.get(each, frozenset()) for each in known), by_tests.result()]
        )
        self._keep(tells)
        answered = {*known, *stated}
        unconfirmed = [
            (each, did)
            for each, did in self.seen
            if each.call not in answered and not (self.is_blind and did.state == "returned")
        ]
        self.coverage = Coverage(unconfirmed, tells, caught, frozenset[str]().union(*map(traits_of, stated)))

    def ask(self, user: User) -> None:
        """Until an answer shows that the function is wrong."""
        for _ in range(MAX_QUESTIONS):
            if self.counterexample or not (self.coverage and (found := self.coverage.best_question())):
                return
            call, choice = found
            if answer := user.choose(choice):
                self.try_examples([example_from(choice, answer)])
            self.coverage = self.coverage.after(call, choice, is_confirmed=bool(answer))

    def _keep(self, tells: dict[Evaluate, frozenset[int]]) -> None:
        for trial in self.trials:
            tests = {call: example for call, example in trial.held.items() if example}
            self.kept += [tests[each] for each in covering(list(tests), tells, FEWEST_KEPT)]
