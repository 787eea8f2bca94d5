"""`edit`: the change in one reply or in parts, and then repairs of what fails."""

from collections.abc import Collection
from dataclasses import dataclass

from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.runtime.context import Context
from specloom.strategies.changes.attempts import Assignment, Candidates, climb, is_large, samples
from specloom.strategies.changes.building import built_in_parts, parts_for
from specloom.strategies.changes.editor import Editor
from specloom.strategies.shared.verify import caught_up

# For a small model, and for a large one.
REPAIRS = (1, 4)
CONTRADICTION = " If that test contradicts the request, say so and give no code."


@dataclass(frozen=True)
class Edit:
    assignment: Assignment
    skip: Collection[str] = ()
    # As a baseline: the same prompt alone, `most_tries` times or as often as the budget allows.
    is_plain: bool = False
    most_tries: int | None = None

    def __call__(self, draft: Draft, context: Context) -> Draft:
        editor = Editor(self.assignment, draft.task, context)

        def tried(rung: str, candidates: Candidates) -> Draft:
            if draft.passing or rung in self.skip:
                return draft
            found = climb(draft, context, rung, candidates, lambda each: each.is_passing, self.is_plain)
            if not self.is_plain:
                editor.task = (found := caught_up(found, context)).task
            return found

        if self.is_plain:
            with context.within_allowance():
                return tried(
                    "write",
                    samples([editor.on_top_of(editor.start)], "write", self.most_tries, first_is_greedy=True),
                )
        parts = [] if "decompose" in self.skip else parts_for(editor)
        if not parts:
            draft = tried("write", _first_try(editor))
        if parts or any(_is_flawed_by(each, Outcome.TRUNCATED) for each in draft.candidates):
            draft = tried("decompose", built_in_parts(editor, parts))
        with context.within_allowance():
            if draft.best:
                draft = tried("repair", _repairs(editor, draft.best))
            # The model has seen the old test that its change breaks, and has nothing to add.
            if (
                draft.best
                and draft.best.against(Source.FINAL_RUN)
                and _is_flawed_by(draft.candidates[-1], Outcome.EMPTY)
            ):
                return draft
            return tried(
                "samples", samples([editor.on_top_of(editor.start)], "write", None, first_is_greedy=False)
            )


def _first_try(editor: Editor) -> Candidates:
    yield editor.checked(editor.ask(editor.on_top_of(editor.start), "write"))


def _repairs(editor: Editor, latest: Candidate) -> Candidates:
    """Each on top of the best that applied. One that can't be applied costs no round."""
    base, rounds = editor.start if latest.flaw else latest, REPAIRS[is_large(editor.context)]
    for _ in range(2 * rounds):
        attempts = editor.on_top_of(base, diagnoses=base is not editor.start)
        breaks_old_test = bool(base.against(Source.FINAL_RUN) and not attempts.only)
        told = [base] * (base is not editor.start) + [latest] * bool(latest.flaw)
        setback = " ".join(attempts.setback(each, is_undone=False) for each in told)
        yield (
            latest := editor.checked(
                editor.ask(attempts, "repair", setback + CONTRADICTION * breaks_old_test)
            )
        )
        rounds -= not latest.flaw
        if not rounds or (breaks_old_test and _is_flawed_by(latest, Outcome.EMPTY)):
            return
        base = base if latest.flaw or latest.rank < base.rank else latest


def _is_flawed_by(candidate: Candidate, outcome: Outcome) -> bool:
    return bool(candidate.flaw and candidate.flaw.outcome is outcome)
