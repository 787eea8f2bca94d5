"""`fix`: one failing test at a time, by the cheapest means first."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Job, Pytest
from specloom.core.diagnosis import Diagnosis
from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.core.task import Task
from specloom.python.syntax import Function
from specloom.runtime.context import Context
from specloom.strategies.changes.attempts import (
    NOTHING,
    Assignment,
    Attempts,
    Candidates,
    climb,
    diagnoses_of,
    failing_tests,
    is_large,
    samples,
)
from specloom.strategies.changes.briefing import Focus
from specloom.strategies.changes.rewriting import rewrite
from specloom.strategies.changes.searching import search
from specloom.strategies.changes.suspects import suspects_of

# For a small model, and for a large one.
REPAIRS = (1, 3)
# A small model is shown one at a time.
MOST_SUSPECTS, SUSPECTS_IN_TURN = 16, 3
MOST_GIVEN_UP = 3


@dataclass(frozen=True)
class Fix:
    assignment: Assignment
    skip: Collection[str] = ()
    # As a baseline: the same prompt alone, `most_tries` times or as often as the budget allows.
    is_plain: bool = False
    most_tries: int | None = None

    def __call__(self, draft: Draft, context: Context) -> Draft:
        base: Candidate | None = NOTHING
        given_up = set[tuple[str, str]]()
        while base and not draft.passing:
            faults, base = self._faults(base, draft.task, context), None
            for attempts in faults[: 1 if self.is_plain else None]:
                # Tests that point at the same code most likely share their fault.
                if (place := _likeliest(attempts)) not in given_up and len(given_up) < MOST_GIVEN_UP:
                    with context.within_allowance():
                        draft, base = self._mend(draft, attempts)
                    if base:
                        break
                    given_up.add(place)
        return draft

    def _faults(self, base: Candidate, task: Task, context: Context) -> list[Attempts]:
        """For each of the first failing tests. The others' likeliest suspects follow its own."""
        tests, codebase = failing_tests(base, task), self.assignment.codebase.with_patch(base.patch)
        suspects = {each: suspects_of(codebase, each) for each in diagnoses_of(base, tests, context)}
        faults = []
        for diagnosis, own in suspects.items():
            others = [each for each in suspects if each is not diagnosis]
            focus = [
                *own[:SUSPECTS_IN_TURN],
                *(one for each in others for one in suspects[each][:2]),
                *own[SUSPECTS_IN_TURN:],
            ]
            shown = [diagnosis.node, *tests]
            faults.append(
                Attempts(
                    self.assignment, task, context, base, focus[:MOST_SUSPECTS], shown, [diagnosis, *others]
                )
            )
        return faults

    def _mend(self, draft: Draft, attempts: Attempts) -> tuple[Draft, Candidate | None]:
        """Also gives the candidate to go on from, if one passes more tests."""

        def is_enough(candidate: Candidate) -> bool:
            return candidate.is_passing or (_advances(candidate, attempts.base) and not self.is_plain)

        for name, candidates in self._rungs(attempts, attempts.diagnoses[0]):
            known = len(draft.candidates)
            draft = climb(draft, attempts.context, name, candidates, is_enough, self.is_plain)
            if found := next(filter(is_enough, draft.candidates[known:]), None):
                return draft, found
        return draft, None

    def _rungs(self, attempts: Attempts, diagnosis: Diagnosis) -> list[tuple[str, Candidates]]:
        context = attempts.context
        each_alone = (
            []
            if is_large(context)
            else [_alone(attempts, each) for each in attempts.focus[:SUSPECTS_IN_TURN]]
        )
        briefed = each_alone or [attempts]
        if self.is_plain:
            return [("samples", samples(briefed[:1], "repair", self.most_tries, first_is_greedy=True))]
        prefilled = [each for each in each_alone if each.only and context.model.continues_reply]
        rungs = [
            ("search", search(attempts, diagnosis)),
            ("repair", _repairs(briefed[0], diagnosis, REPAIRS[is_large(context)])),
            *(("rewrite", rewrite(each, diagnosis, only_lines=True)) for each in prefilled),
            *(("rewrite", rewrite(each, diagnosis, only_lines=False)) for each in prefilled[:1]),
            ("samples", samples(briefed, "repair", None, first_is_greedy=False)),
        ]
        return [each for each in rungs if each[0] not in self.skip]


def _likeliest(attempts: Attempts) -> tuple[str, str]:
    return next(((each.path, each.member.name if each.member else "") for each in attempts.focus), ("", ""))


def _alone(attempts: Attempts, suspect: Focus) -> Attempts:
    member = suspect.member
    only = (
        f"Write `{member.name}` again, without the fault."
        if member and isinstance(member.node, Function)
        else ""
    )
    return replace(attempts, focus=[suspect], only=only)


def _repairs(attempts: Attempts, diagnosis: Diagnosis, rounds: int) -> Candidates:
    """From the second on, with what went wrong and a trace. One that can't be applied costs no round."""
    setback, trace = "", ""
    for _ in range(2 * rounds):
        candidate, attempts = attempts.ask("repair", trace + setback)
        yield (candidate := attempts.checked(candidate))
        if not (rounds := rounds - (not candidate.flaw)):
            return
        setback = attempts.setback(candidate, is_undone=True)
        trace = trace or ("" if candidate.flaw else _trace(attempts, diagnosis))


def _trace(attempts: Attempts, diagnosis: Diagnosis) -> str:
    if not (files := attempts.briefing.asked.files) or not diagnosis.cases:
        return ""
    job = Job(attempts.base.code, (Pytest((diagnosis.node,)),), entry_points=(files[0],), observe="trace")
    (result,) = attempts.context.run(job, "observe", attempts.base)
    return (
        f"In that test, the lines of {files[0]} run as follows:\n{result.trace}\n\n" if result.trace else ""
    )


def _advances(candidate: Candidate, base: Candidate) -> bool:
    """It passes more tests than `base`, and all that `base` does, and has some left to pass."""
    new = [each.passed for each in candidate.found(Source.EXAMPLE)]
    old = [each.passed for each in base.found(Source.EXAMPLE)] or [False] * len(new)
    keeps = all(now >= before for now, before in zip(new, old, strict=False))
    return keeps and sum(old) < sum(new) < len(new) and not candidate.against(Source.HARD_CODING)
