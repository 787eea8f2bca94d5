"""Questions that are worth asking: calls on which the candidates disagree. An answer becomes a test."""

import math
from collections import Counter
from dataclasses import replace

from specloom.context import Context
from specloom.core.draft import Candidate, Draft
from specloom.core.ports import Choice
from specloom.source.answers import example_from, is_offerable
from specloom.stages.ladder import Ascent, is_supported
from specloom.stages.probe import probed, weighed
from specloom.stages.verify import recheck

MAX_QUESTIONS = 3
MAX_OPTIONS = 4
# How many programs to compare, and how many more to draw at most for that.
PANEL = 3
EXTRA_SAMPLES = 5
ENOUGH_EXAMPLES = 2


def interview(draft: Draft, context: Context) -> Draft:
    if not (context.attended and draft.probes and draft.passing):
        return draft
    limit = len(draft.candidates) + EXTRA_SAMPLES
    draft = Ascent(draft, context).until(
        lambda now: len(now.passing) >= PANEL or len(now.candidates) >= limit
    )
    asked: set[int] = set()
    while draft.passing and len(asked) < MAX_QUESTIONS and (found := _best_question(draft, context, asked)):
        index, choice = found
        asked.add(index)
        if answer := context.choose(choice):
            task = replace(draft.task, examples=(*draft.task.examples, example_from(choice, answer)))
            draft = recheck(replace(draft, task=task), context)
            draft = replace(
                draft, candidates=tuple(weighed(each, draft, context) for each in draft.candidates)
            )
            if not draft.passing:
                draft = Ascent(draft, context).until(is_supported)
    return draft


def disagreements(draft: Draft) -> list[Choice]:
    """Among the programs that pass, the sharpest first, and each way of splitting them once."""
    splits = _splits(draft, draft.passing, set())
    distinct = {_pattern(draft.passing, index): index for index in reversed(splits)}
    return [_choice(draft, draft.passing, index) for index in splits if index in distinct.values()][
        :MAX_QUESTIONS
    ]


def _best_question(draft: Draft, context: Context, asked: set[int]) -> tuple[int, Choice] | None:
    panel = draft.passing
    splits = _splits(draft, panel, asked)
    if not splits and len(draft.task.examples) < ENOUGH_EXAMPLES:
        # Agreement on so little evidence proves little. The programs that failed show where the traps are.
        others = [probed(each, draft, context) for each in draft.candidates if each.failure and not each.flaw]
        panel = [*panel, *others]
        plain = [
            at
            for at, probe in enumerate(draft.probes)
            if at not in asked and not probe.edge and any(probe not in each.crashes for each in draft.passing)
        ]
        splits = [
            at
            for at in [*_splits(draft, panel, asked), *plain]
            if at in plain and _choice(draft, panel, at).options
        ]
    return (splits[0], _choice(draft, panel, splits[0])) if splits else None


def _splits(draft: Draft, panel: list[Candidate], asked: set[int]) -> list[int]:
    def merit(index: int) -> tuple[float, bool]:
        shares = [count / len(panel) for count in Counter(each.behaviour[index] for each in panel).values()]
        return (round(sum(share * math.log(share) for share in shares), 6), draft.probes[index].edge)

    open_ones = (
        at
        for at in range(len(draft.probes))
        if at not in asked and len(_choice(draft, panel, at).options) > 1
    )
    return sorted(open_ones, key=merit)


def _pattern(panel: list[Candidate], index: int) -> tuple[int, ...]:
    given = [each.behaviour[index] for each in panel]
    return tuple(map(given.index, given))


def _choice(draft: Draft, panel: list[Candidate], index: int) -> Choice:
    given = Counter(each.behaviour[index] for each in panel)
    options = [option for option, _ in given.most_common() if is_offerable(option)]
    return Choice(draft.probes[index].call, tuple(options[:MAX_OPTIONS]))
