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
from specloom.evidence.mutants import mutants_of
from specloom.evidence.properties import try_property, usable_property
from specloom.evidence.references import try_reference
from specloom.evidence.strength import Coverage, Mutants, covering, union_of
from specloom.evidence.surveying import PATIENT_SECONDS, Checks, Surveyor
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
    """Each part is gathered when it is first asked for."""

    function: UnderTest
    # In place of its own inputs, where several programs are compared.
    probes: Sequence[Probe] = ()
    # The function before a change, as its reference.
    old: Surveyor | None = None

    @cached_property
    def seen(self) -> Sequence[tuple[Probe, Observation]]:
        """What the function did on each generated call."""
        function = self.function
        probes = self.probes or (function.generator().inputs() if function.calls.templates else ())
        calls = [each.call for each in probes]
        return list(zip(probes, function.surveyor.observe_telling_slow(calls) if calls else (), strict=True))

    @cached_property
    def stated(self) -> Sequence[Evaluate]:
        """The calls of the user's own examples."""
        return replace(self.function.calls, examples=calls_shown(self.function.task)).given

    @cached_property
    def is_blind(self) -> bool:
        seen = [(each.call, did) for each, did in self.seen]
        return self.function.surveyor.is_blind(seen, self.function.calls.callee.has_result)

    @cached_property
    def trials(self) -> Sequence[Trial]:
        function, surveyor, task = self.function, self.function.surveyor, self.function.task
        claims = [usable_property(each, function) for each in task.properties]
        trials = [try_property(claim, function) for claim in claims]
        others = {f"the old {function.member.name}": self.old} if self.old else {}
        if reference := task.reference:
            others[reference.text] = replace(surveyor, prelude=reference.loading, watched=reference.name)
        for text, other in others.items():
            trials.append(try_reference(text, other, function, self.seen))
        return trials

    def gather(self) -> None:
        """All but the mutants, for a caller that will close the sandbox before it reads them."""
        _ = self.trials, self.is_blind

    def coverage(
        self,
        examples: Sequence[Example],
        tests: TestsOnMutants | None = None,
        lines: Container[int] | None = None,
    ) -> Coverage:
        """With `lines`, only those are mutated."""
        function = self.function
        mutants = mutants_of(function.codebase, function.member, lines or function.member.lines)
        by_tests = tests([each.edit for each in mutants]) if tests and mutants else list[bool]
        instances = {
            call: Statements(source_of(example))
            for trial in self.trials
            if trial.origin == "property"
            for call, example in list(trial.held.items())[:: 1 + len(trial.held) // INSTANCES_FOR_MUTANTS]
            if example
        }
        calls = [each.call for each, did in self.seen if did.state in ("returned", "raised") and did.reached]
        given = [each.check for each in examples if isinstance(each.check, Statements | Doctest)]
        checks: Checks = [*given, *instances.values(), *calls]
        codes = [each.code for each in mutants]
        differences = (
            function.surveyor.survey(checks, codes, PATIENT_SECONDS).differences if codes and checks else ()
        )
        told = [
            frozenset(number for number, differing in enumerate(differences) if at in differing)
            for at in range(len(checks))
        ]
        tells = dict(zip([*instances, *calls], told[len(given) :], strict=True))
        known = {call for trial in self.trials for call in trial.held}
        is_caught = by_tests()
        tested = frozenset(at for at, each in enumerate(is_caught) if each)
        caught = union_of([*told[: len(given)], *(tells.get(each, frozenset()) for each in known), tested])
        stated = self.stated
        unconfirmed = [
            (each, did)
            for each, did in self.seen
            if each.call not in known
            and each.call not in stated
            and not (self.is_blind and did.state == "returned")
        ]
        # With no input to tell by, every mutant that was tried is taken for a fault.
        counted = frozenset(() if calls else range(max(len(differences), len(is_caught))))
        if tests and not given and not known:
            # The tests had no time for the others.
            tells = {
                call: frozenset(at for at in each if at < len(is_caught)) for call, each in tells.items()
            }
        return Coverage(unconfirmed, tells, caught, frozenset[str]().union(*map(traits_of, stated)), counted)


def evidence_on(candidate: Candidate, draft: Draft, context: Context) -> Evidence | None:
    """Set up the evidence on a candidate's main function, with the draft's probes as its inputs."""
    seeds = [call.expression for call in draft.proposed]
    functions = functions_written(candidate, draft.task, context, seeds)
    return Evidence(functions[0], draft.probes) if functions else None


def worth_keeping(trial: Trial, tells: Mapping[Evaluate, Mutants]) -> list[Example]:
    """As tests, enough of its inputs to catch the mutants that it caught."""
    tests = {call: example for call, example in trial.held.items() if example}
    return [tests[each] for each in covering(list(tests), tells, FEWEST_KEPT)]
