"""The evidence on one function: what it does on generated inputs, and how many mutants all that catches."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace

from specloom.core.cached import cached_property
from specloom.core.candidate import Candidate
from specloom.core.checks import Doctest, Evaluate, Statements
from specloom.core.diagnosis import LineEdit
from specloom.core.draft import Draft
from specloom.core.observation import Observation
from specloom.core.probe import Probe
from specloom.core.task import Example
from specloom.evidence.functions import functions_written
from specloom.evidence.kill_matrix import KillMatrix, Mutants, pick_killers
from specloom.evidence.mutants import mutants_of
from specloom.evidence.properties import try_property, usable_property
from specloom.evidence.references import try_reference
from specloom.evidence.surveying import PATIENT_SECONDS, Checks
from specloom.evidence.trial import Trial
from specloom.evidence.under_test import UnderTest, calls_shown
from specloom.inputs.traits import traits_of
from specloom.runtime.context import Context
from specloom.spec.examples.parser import source_of

# Of a property's inputs, how many each mutant is tried on. Of those and a reference's, how many become tests.
INSTANCES_FOR_MUTANTS, FEWEST_KEPT = 40, 5
# Starts a project's tests on some mutants. Its result waits for whether each one that was tried is caught.
TestsOnMutants = Callable[[Sequence[LineEdit]], Callable[[], Sequence[bool]]]


@dataclass(frozen=True)
class Evidence:
    """What can be found out about one function. Each part is gathered when it is first asked for."""

    function: UnderTest
    # In place of its own inputs, where several programs are compared.
    probes: Sequence[Probe] = ()

    @cached_property
    def seen(self) -> Sequence[tuple[Probe, Observation]]:
        """What the function did on each generated call."""
        probes = self.probes
        if not probes and self.function.calls.templates:
            probes = self.function.generator().inputs()
        if not probes:
            return []
        observations = self.function.surveyor.observe_telling_slow([probe.call for probe in probes])
        return list(zip(probes, observations, strict=True))

    @cached_property
    def stated(self) -> Sequence[Evaluate]:
        """The calls of the user's own examples."""
        return replace(self.function.calls, examples=calls_shown(self.function.task)).given

    @cached_property
    def is_blind(self) -> bool:
        """Whether no call shows what the function does, as when it only prints."""
        seen = [(probe.call, observation) for probe, observation in self.seen]
        return self.function.surveyor.is_blind(seen, self.function.calls.callee.has_result)

    @cached_property
    def trials(self) -> Sequence[Trial]:
        """One for each property, and then for the reference."""
        function = self.function
        claims = [usable_property(typed, function) for typed in function.task.properties]
        trials = [try_property(claim, function) for claim in claims]
        if function.task.reference:
            trials.append(try_reference(function.task.reference, function, self.seen))
        return trials

    def try_mutants(
        self,
        examples: Sequence[Example],
        tests: TestsOnMutants | None = None,
        lines: Container[int] | None = None,
    ) -> KillMatrix:
        """Run mutants of the function on the examples, the tests and the generated inputs.

        With `lines`, only those are mutated.
        """
        function = self.function
        mutants = mutants_of(function.codebase, function.member, lines or function.member.lines)
        wait_for_tests = tests([mutant.edit for mutant in mutants]) if tests and mutants else list[bool]
        given = [example.check for example in examples if isinstance(example.check, Statements | Doctest)]
        instances = self._instances_of_properties()
        calls = [
            probe.call
            for probe, observation in self.seen
            if observation.state in ("returned", "raised") and observation.reached
        ]
        checks: Checks = [*given, *instances.values(), *calls]
        differences: Sequence[frozenset[int]] = ()
        if mutants and checks:
            codes = [mutant.code for mutant in mutants]
            differences = function.surveyor.survey(checks, codes, PATIENT_SECONDS).differences
        kills = [_killed_by_check(number, differences) for number in range(len(checks))]
        killed_by = dict(zip([*instances, *calls], kills[len(given) :], strict=True))

        confirmed = {call for trial in self.trials for call in trial.held}
        fails_a_test = wait_for_tests()
        caught = frozenset(number for number, fails in enumerate(fails_a_test) if fails)
        caught = caught.union(*kills[: len(given)], *(killed_by.get(call, ()) for call in confirmed))
        if tests and not given and not confirmed:
            # The tests are all the evidence, so the mutants that they had no time for don't count.
            tested = frozenset(range(len(fails_a_test)))
            killed_by = {call: killed & tested for call, killed in killed_by.items()}
        # With no input to tell by, every mutant that was tried is taken for a fault.
        counted = frozenset(() if calls else range(max(len(differences), len(fails_a_test))))
        traits = frozenset[str]().union(*map(traits_of, self.stated))
        return KillMatrix(self._unconfirmed({*confirmed, *self.stated}), killed_by, caught, traits, counted)

    def _instances_of_properties(self) -> dict[Evaluate, Statements]:
        """Take a spread of the inputs on which each property held, each as a check."""
        instances = {}
        for trial in self.trials:
            step = 1 + len(trial.held) // INSTANCES_FOR_MUTANTS
            for call, example in list(trial.held.items())[::step]:
                if example and trial.origin == "property":
                    instances[call] = Statements(source_of(example))
        return instances

    def _unconfirmed(self, confirmed: Container[Evaluate]) -> list[tuple[Probe, Observation]]:
        return [
            (probe, observation)
            for probe, observation in self.seen
            if probe.call not in confirmed and not (self.is_blind and observation.state == "returned")
        ]


def evidence_on(candidate: Candidate, draft: Draft, context: Context) -> Evidence | None:
    """Set up the evidence on a candidate's main function, with the draft's probes as its inputs."""
    seeds = [call.expression for call in draft.proposed]
    functions = functions_written(candidate, draft.task, context, seeds)
    return Evidence(functions[0], draft.probes) if functions else None


def pick_tests(trial: Trial, killed_by: Mapping[Evaluate, Mutants]) -> list[Example]:
    """Pick enough of a trial's inputs, as tests, to catch the mutants that the whole trial caught."""
    tests = {call: example for call, example in trial.held.items() if example}
    return [tests[call] for call in pick_killers(list(tests), killed_by, FEWEST_KEPT)]


def _killed_by_check(check: int, differences: Sequence[frozenset[int]]) -> Mutants:
    return frozenset(mutant for mutant, checks in enumerate(differences) if check in checks)
