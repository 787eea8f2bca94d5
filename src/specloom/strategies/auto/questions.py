"""Questions that are chosen to catch a wrong program. An answer becomes a test."""

from dataclasses import dataclass, replace

from specloom.core.checks import Evaluate
from specloom.core.draft import Draft
from specloom.core.ports import Choice
from specloom.core.task import Task
from specloom.evidence.assessment import tests_on_mutants
from specloom.evidence.disagreements import MAX_QUESTIONS, disputes
from specloom.evidence.probing import evidence_on, weighed
from specloom.runtime.context import Context
from specloom.strategies.auto.ladder import Climb, LadderSearch, is_supported
from specloom.strategies.shared.verify import recheck, with_learnt

# How many programs to compare, and how many more to draw at most for that.
PANEL = 3
EXTRA_SAMPLES = 5


@dataclass(frozen=True)
class Questions:
    """Asks the user about a few calls, if there is a user, and no reference that answers for them."""

    # For more programs to compare, and for another try after an answer.
    climb: Climb

    def __call__(self, draft: Draft, context: Context) -> Draft:
        if not (context.attended and draft.probes and draft.passing) or draft.task.reference:
            return draft
        limit = len(draft.candidates) + EXTRA_SAMPLES
        draft = LadderSearch(self.climb, draft, context).until(
            lambda now: len(now.passing) >= PANEL or len(now.candidates) >= limit
        )
        given, answered = draft.task, dict[Evaluate, bool]()
        while len(answered) < MAX_QUESTIONS and (found := _best_question(draft, given, answered, context)):
            call, choice = found
            answered[call] = bool(context.choose(choice))
            if answered[call]:
                draft = recheck(replace(draft, task=with_learnt(draft.task, context)), context)
                if not (draft := weighed(draft, context)).passing:
                    draft = LadderSearch(self.climb, draft, context).until(is_supported)
        return draft


def _best_question(
    draft: Draft, given: Task, answered: dict[Evaluate, bool], context: Context
) -> tuple[Evaluate, Choice] | None:
    """The mutants are tried on what was `given` at first, so that an answer costs no second run of them."""
    best = draft.best
    if not (
        best and best.is_passing and (evidence := evidence_on(best, replace(draft, task=given), context))
    ):
        return None
    disputed = disputes(draft)
    coverage = evidence.coverage(given.examples, tests_on_mutants(best, given, context))
    coverage = replace(coverage, disputed=disputed)
    for call, is_confirmed in answered.items():
        coverage = coverage.after(call, is_confirmed)
    found = coverage.best_question()
    return found and (found[0], disputed.get(found[0], found[1]))
