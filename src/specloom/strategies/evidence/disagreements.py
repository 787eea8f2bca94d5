"""Calls on which candidates give different results."""

import math
from collections import Counter

from specloom.core.candidate import Candidate
from specloom.core.draft import Draft
from specloom.core.ports import Choice
from specloom.spec.answers import is_offerable

MAX_QUESTIONS = 3
MAX_OPTIONS = 4


def disagreements(draft: Draft) -> list[Choice]:
    """Among the programs that pass, the sharpest first, and each way of splitting them once."""
    splits = splitting_probes(draft, draft.passing, set())
    distinct = {_pattern(draft.passing, index): index for index in reversed(splits)}
    return [choice_on(draft, draft.passing, index) for index in splits if index in distinct.values()][
        :MAX_QUESTIONS
    ]


def splitting_probes(draft: Draft, panel: list[Candidate], asked: set[int]) -> list[int]:
    def merit(index: int) -> tuple[float, bool]:
        shares = [count / len(panel) for count in Counter(each.behaviour[index] for each in panel).values()]
        return (round(sum(share * math.log(share) for share in shares), 6), draft.probes[index].edge)

    open_ones = (
        at
        for at in range(len(draft.probes))
        if at not in asked and len(choice_on(draft, panel, at).options) > 1
    )
    return sorted(open_ones, key=merit)


def _pattern(panel: list[Candidate], index: int) -> tuple[int, ...]:
    given = [each.behaviour[index] for each in panel]
    return tuple(map(given.index, given))


def choice_on(draft: Draft, panel: list[Candidate], index: int) -> Choice:
    given = Counter(each.behaviour[index] for each in panel)
    options = [option for option, _ in given.most_common() if is_offerable(option)]
    return Choice(draft.probes[index].call, tuple(options[:MAX_OPTIONS]))
