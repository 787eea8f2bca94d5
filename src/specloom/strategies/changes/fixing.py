"""`fix`: one failing test at a time, by the cheapest means first."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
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
    diagnosis_of,
    failing_tests,
)
from specloom.strategies.changes.briefing import Focus, briefing_for, room_in
from specloom.strategies.changes.rewriting import rewrite
from specloom.strategies.changes.searching import search
from specloom.strategies.changes.suspects import suspects_of
from specloom.strategies.shared.writing import most_samples

# For a small model, and for a large one.
MOST_SUSPECTS, REPAIRS = (1, 16), (1, 3)
MOST_REPEATS = 4


@dataclass(frozen=True)
class Fix:
    assignment: Assignment
    skip: Collection[str] = ()
    # As a baseline: the same prompt alone, `most_tries` times or as often as the budget allows.
    is_plain: bool = False
    most_tries: int | None = None

    def __call__(self, draft: Draft, context: Context) -> Draft:
        base: Candidate | None = NOTHING
        while base and not draft.passing:
            with context.within_allowance():
                draft, base = self._next_test(draft, base, context)
        return draft

    def _next_test(self, draft: Draft, base: Candidate, context: Context) -> tuple[Draft, Candidate | None]:
        """Also gives the candidate to go on from, if one mends that test and leaves others failing."""
        diagnosis = diagnosis_of(base, failing_tests(base, draft.task), context)
        suspects = suspects_of(self.assignment.codebase.with_patch(base.patch), diagnosis)
        for name, candidates in self._rungs(draft.task, base, diagnosis, suspects, context):
            repeats = 0
            with context.while_affordable(name), closing(candidates):
                for candidate in candidates:
                    is_seen = any(
                        (each.patch, each.flaw) == (candidate.patch, candidate.flaw)
                        for each in draft.candidates
                    )
                    draft = draft.with_candidate(candidate := replace(candidate, rung=name))
                    if candidate.is_passing or (_advances(candidate, base) and not self.is_plain):
                        return draft, candidate
                    if (repeats := repeats + 1 if is_seen else 0) >= MOST_REPEATS and not self.is_plain:
                        context.note("step", name, "it only repeats itself, so it was dropped")
                        break
        return draft, None

    def _rungs(
        self, task: Task, base: Candidate, diagnosis: Diagnosis, suspects: Sequence[Focus], context: Context
    ) -> Iterator[tuple[str, Candidates]]:
        is_large, codebase = (
            context.policy.model_class == "large",
            self.assignment.codebase.with_patch(base.patch),
        )
        tests, room = (
            [diagnosis.node, *failing_tests(base, task)[1:]],
            room_in(context) - len(self.assignment.attachments),
        )

        def about(focus: Sequence[Focus]) -> Attempts:
            briefing = briefing_for(codebase, focus, tests, diagnosis, "", room, is_large)
            return Attempts(self.assignment, task, context, base, briefing)

        attempts, top = about(suspects[: MOST_SUSPECTS[is_large]]), suspects[0] if suspects else None
        is_one_function = not is_large and top and top.member and isinstance(top.member.node, Function)
        only, path = (
            (f"Write `{top.member.name}` again, without the fault.", top.path)
            if is_one_function and top and top.member
            else ("", "")
        )
        count = self.most_tries or most_samples(context)
        samples = [attempts.request(only, fresh=bool(number) or not self.is_plain) for number in range(count)]
        rungs = [("samples", attempts.sample(samples, "repair", path))]
        if self.is_plain:
            return iter(rungs)
        if is_one_function and context.model.continues_reply:
            rewrites = [(each, True) for each in suspects[:2]] + [(suspects[0], False)]
            rungs[:0] = [
                ("rewrite", rewrite(about([each]), diagnosis, each, only_lines))
                for each, only_lines in rewrites
            ]
        repairs = _repairs(attempts, diagnosis, only, path, REPAIRS[is_large])
        rungs[:0] = [("search", search(attempts, diagnosis, suspects)), ("repair", repairs)]
        return (each for each in rungs if each[0] not in self.skip)


def _repairs(attempts: Attempts, diagnosis: Diagnosis, only: str, path: str, rounds: int) -> Candidates:
    """From the second on, with what went wrong and a trace. One that can't be applied costs no round."""
    setback, trace = "", ""
    for _ in range(2 * rounds):
        yield (candidate := attempts.ask(attempts.request(only, f"{trace}{setback}"), "repair", path))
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
