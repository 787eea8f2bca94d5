"""Questions that are worth asking: calls on which the candidates disagree. An answer becomes a test."""

from dataclasses import dataclass, replace

from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.core.ports import Choice
from specloom.runtime.context import Context
from specloom.spec.answers import example_from
from specloom.strategies.auto.ladder import Climb, LadderSearch, is_supported
from specloom.strategies.evidence.disagreements import MAX_QUESTIONS, choice_on, splitting_probes
from specloom.strategies.evidence.probing import probed, weighed
from specloom.strategies.shared.verify import recheck

# How many programs to compare, and how many more to draw at most for that.
PANEL = 3
EXTRA_SAMPLES = 5
ENOUGH_EXAMPLES = 2


@dataclass(frozen=True)
class Questions:
    """Asks the user about a few calls, if there is a user."""

    # For more programs to compare, and for another try after an answer.
    climb: Climb

    def __call__(self, draft: Draft, context: Context) -> Draft:
        if not (context.attended and draft.probes and draft.passing):
            return draft
        limit = len(draft.candidates) + EXTRA_SAMPLES
        draft = LadderSearch(self.climb, draft, context).until(
            lambda now: len(now.passing) >= PANEL or len(now.candidates) >= limit
        )
        asked: set[int] = set()
        while (
            draft.passing and len(asked) < MAX_QUESTIONS and (found := _best_question(draft, context, asked))
        ):
            index, choice = found
            asked.add(index)
            if answer := context.choose(choice):
                task = replace(draft.task, examples=(*draft.task.examples, example_from(choice, answer)))
                draft = recheck(replace(draft, task=task), context)
                draft = replace(
                    draft, candidates=tuple(weighed(each, draft, context) for each in draft.candidates)
                )
                if not draft.passing:
                    draft = LadderSearch(self.climb, draft, context).until(is_supported)
        return draft


def _best_question(draft: Draft, context: Context, asked: set[int]) -> tuple[int, Choice] | None:
    panel = draft.passing
    splits = splitting_probes(draft, panel, asked)
    if not splits and len(draft.task.examples) < ENOUGH_EXAMPLES:
        # Agreement on so little evidence proves little. The programs that failed show where the traps are.
        others = [probed(each, draft, context) for each in draft.candidates if each.failure and not each.flaw]
        panel = [*panel, *others]
        plain = [
            at
            for at, probe in enumerate(draft.probes)
            if at not in asked
            and not probe.edge
            and any(not each.found(Source.PROBE)[at].is_against for each in draft.passing)
        ]
        splits = [
            at
            for at in [*splitting_probes(draft, panel, asked), *plain]
            if at in plain and choice_on(draft, panel, at).options
        ]
    return (splits[0], choice_on(draft, panel, splits[0])) if splits else None
