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
from specloom.evidence.affected import Affected
from specloom.evidence.claims import claimed_functions
from specloom.evidence.functions import (
    MOST_FUNCTIONS,
    function_changed,
    functions_in,
    functions_written,
)
from specloom.evidence.gathering import Evidence, TestsOnMutants
from specloom.evidence.mutants import caught_in, trials_of_mutants
from specloom.evidence.same_behaviour import evidence_against_old
from specloom.evidence.strength import UNCONFIRMED_SHOWN, Coverage
from specloom.runtime.context import Context
from specloom.spec.jobs import job_for

# The user is waiting for a verdict that is already settled.
SECONDS_FOR_TESTS = 1.0


@dataclass(frozen=True)
class Assessment:
    strength: Strength = field(default_factory=Strength)
    unconfirmed: tuple[str, ...] = ()


def assessed(draft: Draft, context: Context) -> Assessment:
    if not ((best := draft.best) and best.is_passing):
        return Assessment()
    coverages = (_of_change if draft.task.kind == "change" else _of_program)(best, draft, context)
    strengths = [each.strength for each in coverages]
    results = itertools.zip_longest(
        *(itertools.islice(each.results(), UNCONFIRMED_SHOWN) for each in coverages)
    )
    # Whoever has been asked has read enough.
    count = 1 if context.choices else UNCONFIRMED_SHOWN
    return Assessment(
        Strength(sum(each.caught for each in strengths), sum(each.total for each in strengths)),
        tuple(itertools.islice(filter(None, itertools.chain.from_iterable(results)), count)),
    )


def tests_on_mutants(candidate: Candidate, task: Task, context: Context) -> TestsOnMutants | None:
    """None where no test of the project was named."""
    if not any(isinstance(each.check, Pytest) for each in task.examples):
        return None
    results = context.run(job_for(task, candidate.code), "check", candidate)
    cases = [
        (node, result.cpu_seconds)
        for each, result in zip(task.examples, results, strict=True)
        if isinstance(each.check, Pytest) and result.cpu_seconds < SECONDS_FOR_TESTS
        for node in each.check.nodes
    ]

    def start(edits: Sequence[LineEdit]) -> Callable[[], Sequence[bool]]:
        job = Job(candidate.code, (trials_of_mutants(edits, cases),), seconds=SECONDS_FOR_TESTS)
        return lambda: caught_in(*context.run(job, "mutants", candidate)) if cases else []

    return start


def _of_program(best: Candidate, draft: Draft, context: Context) -> list[Coverage]:
    task = draft.task
    functions = functions_written(best, task, context, [each.expression for each in draft.proposed])
    # The claims were tried on the program's own inputs.
    shared = () if task.has_claims else draft.probes
    tests = tests_on_mutants(best, task, context)
    return [
        Evidence(each, () if at else shared).coverage(task.examples, tests)
        for at, each in enumerate(functions)
    ]


def _of_change(best: Candidate, draft: Draft, context: Context) -> list[Coverage]:
    """Only the changed lines are mutated."""
    task, codebase = draft.task, context.codebase_with(best.patch)
    claimed = {each.member: each.task.properties for each in claimed_functions(best, task, context)}
    compared = Affected(codebase).required if task.same_behaviour else []
    old = {(each.path, each.name): each for each in compared}
    tests, coverages = tests_on_mutants(best, task, context), list[Coverage]()
    for path in codebase.changed:
        lines = {line for span in codebase.new_lines(path) for line in span}
        for member in (each for each in functions_in(codebase, path) if lines.intersection(each.lines)):
            evidence = Evidence(function_changed(member, best, task, context))
            if was := old.get((path, member.name)):
                evidence = evidence_against_old(was, best, task, context)
            function = evidence.function
            function = replace(function, task=replace(function.task, properties=claimed.get(member, ())))
            if len(coverages) < MOST_FUNCTIONS:
                coverages.append(
                    replace(evidence, function=function).coverage(function.task.examples, tests, lines)
                )
    return coverages
