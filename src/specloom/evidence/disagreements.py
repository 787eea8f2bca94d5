"""Calls on which the programs that pass give different results."""

from collections import Counter

from specloom.core.checks import Evaluate
from specloom.core.draft import Draft
from specloom.core.ports import Choice
from specloom.spec.answers import is_offerable

MAX_QUESTIONS = 3
MAX_OPTIONS = 4


def disputes(draft: Draft) -> dict[Evaluate, Choice]:
    """In the order of the probes. The best program's result is the first option."""
    panel = sorted(
        (each for each in draft.passing if each.behaviour), key=lambda each: each is not draft.best
    )
    found = {}
    for probe, *results in zip(draft.probes, *(each.behaviour for each in panel), strict=False):
        options = dict.fromkeys([*results[:1], *(each for each, _ in Counter(results).most_common())])
        if len(options) > 1 and len(offered := list(filter(is_offerable, options))) > 1:
            found[probe.call] = Choice(probe.call, tuple(offered[:MAX_OPTIONS]))
    return found


def disagreements(draft: Draft) -> list[Choice]:
    """The shortest call for each way in which they split."""
    found, distinct = disputes(draft), dict[tuple[int, ...], Choice]()
    for at, probe in enumerate(draft.probes):
        if probe.call in found:
            results = [each.behaviour[at] for each in draft.passing if each.behaviour]
            distinct.setdefault(tuple(map(results.index, results)), found[probe.call])
    return list(distinct.values())[:MAX_QUESTIONS]
