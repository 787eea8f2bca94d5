"""How much the evidence on a finished draft proves, and which results nobody has confirmed."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Job, Pytest
from specloom.core.diagnosis import LineEdit
from specloom.core.draft import Draft
from specloom.core.solution import Strength
from specloom.core.task import Task
from specloom.evidence.claims import claimed_functions
from specloom.evidence.functions import (
    MOST_FUNCTIONS,
    function_changed,
    functions_in,
    functions_written,
)
from specloom.evidence.gathering import Evidence, TestsOnMutants
from specloom.evidence.kill_matrix import UNCONFIRMED_SHOWN, KillMatrix
from specloom.evidence.mutants import caught_in, trials_of_mutants
from specloom.evidence.own_tests import with_own_tests
from specloom.evidence.properties import why_no_input
from specloom.evidence.trial import NO_EFFECT
from specloom.runtime.context import Context
from specloom.spec.answers import choice_of
from specloom.spec.jobs import job_for

# For the project's tests on all the mutants. After a change, the user is waiting for a verdict that is
# already settled. Under `check`, the strength is what they came for.
SECONDS_FOR_TESTS, SECONDS_FOR_TESTS_OF_A_CHECK = 1.0, 20.0
# A changed function may wait or run for long on a generated call, which mustn't hold the verdict up.
PATIENCE = 0.2


@dataclass(frozen=True)
class Assessment:
    strength: Strength = field(default_factory=Strength)
    unconfirmed: tuple[str, ...] = ()
    # Where the generated inputs fell short.
    notes: tuple[str, ...] = ()


def assess(draft: Draft, context: Context) -> Assessment:
    """Count the mutants that the evidence catches, and choose the results that most need confirming."""
    best = draft.best
    # Where the old code says what is right, there is no result to confirm and no evidence to measure.
    if not (best and best.is_passing) or draft.task.same_behaviour:
        return Assessment()
    notes: list[str] = []
    if draft.task.kind == "change":
        matrices = _cover_change(best, draft, context)
    else:
        gathered = _evidence_on_program(best, draft, context)
        tests = tests_on_mutants(best, draft.task, context)
        matrices = [evidence.try_mutants(draft.task.examples, tests) for evidence in gathered]
        if draft.task.path and gathered:
            notes = _notes_on_inputs(gathered[0])

    caught = sum(matrix.strength.caught for matrix in matrices)
    total = sum(matrix.strength.total for matrix in matrices)
    # Each function's best result comes before any function's second.
    results = [itertools.islice(matrix.results(), UNCONFIRMED_SHOWN) for matrix in matrices]
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*results)))
    # Whoever has been asked has read enough.
    count = 1 if context.choices else UNCONFIRMED_SHOWN
    return Assessment(Strength(caught, total), tuple(itertools.islice(in_turn, count)), tuple(notes))


def tests_on_mutants(candidate: Candidate, task: Task, context: Context) -> TestsOnMutants | None:
    """Give a way to run the task's tests on mutants, or None where it has no test of the project."""
    if not any(isinstance(example.check, Pytest) for example in task.examples):
        return None
    seconds = SECONDS_FOR_TESTS_OF_A_CHECK if task.path else SECONDS_FOR_TESTS
    results = context.run(job_for(task, candidate.code), "check", candidate)
    cases: list[tuple[str, float]] = []
    for example, result in zip(task.examples, results, strict=True):
        if isinstance(example.check, Pytest) and result.cpu_seconds < seconds:
            cases += [(node, result.cpu_seconds) for node in example.check.nodes]

    def start(edits: Sequence[LineEdit]) -> Callable[[], Sequence[bool]]:
        job = Job(candidate.code, (trials_of_mutants(edits, cases),), seconds=seconds)
        return lambda: caught_in(*context.run(job, "mutants", candidate)) if cases else []

    return start


def _evidence_on_program(best: Candidate, draft: Draft, context: Context) -> list[Evidence]:
    seeds = [call.expression for call in draft.proposed]
    functions = functions_written(best, draft.task, context, seeds)
    # The probes are calls of the first function. Claims were tried on the program's own inputs instead.
    probes = () if draft.task.has_claims else draft.probes
    return [Evidence(function, () if index else probes) for index, function in enumerate(functions)]


def _notes_on_inputs(evidence: Evidence) -> list[str]:
    function = evidence.function
    if not function.calls.templates:
        return [f"No input could be generated: {why_no_input(function.calls.unknown)}"]
    notes = []
    if evidence.is_blind:
        notes.append(f"{function.member.name} {NO_EFFECT}, so no result can be confirmed.")
    untried = sum(observation.state == "untried" for _, observation in evidence.seen)
    if untried:
        notes.append(f"{untried} of {len(evidence.seen)} inputs were not tried, for lack of time or memory.")
    blocked = [observation.result for _, observation in evidence.seen if observation.state == "blocked"]
    if blocked:
        notes.append(
            f"{blocked[0]} stopped {len(blocked)} of {len(evidence.seen)} inputs, which need a fixture."
        )
    for probe, observation in evidence.seen:
        if observation.varies:
            notes.append(f"{choice_of(probe.call, '').text} gives another result each time.")
            break
    return notes


def _cover_change(best: Candidate, draft: Draft, context: Context) -> list[KillMatrix]:
    """Mutate the changed lines of the first few changed functions."""
    task, codebase = with_own_tests(draft.task, best), context.codebase_with(best.patch)
    properties = {
        claimed.member: claimed.task.properties for claimed in claimed_functions(best, task, context)
    }
    tests = tests_on_mutants(best, task, context)
    matrices: list[KillMatrix] = []
    for path in codebase.changed:
        lines = {line for span in codebase.new_lines(path) for line in span}
        for member in functions_in(codebase, path):
            if lines.isdisjoint(member.lines) or len(matrices) == MOST_FUNCTIONS:
                continue
            function = function_changed(member, best, task, context)
            # A function with a property was surveyed for that already.
            evidence = Evidence(function if member in properties else replace(function, patience=PATIENCE))
            own_task = replace(evidence.function.task, properties=properties.get(member, ()))
            evidence = replace(evidence, function=replace(evidence.function, task=own_task))
            matrices.append(evidence.try_mutants(own_task.examples, tests, lines))
    return matrices
