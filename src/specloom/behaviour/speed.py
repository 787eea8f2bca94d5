"""Timing the two versions of each changed function: on the tests' calls, and on small and large inputs."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from specloom.behaviour.comparison import VersionComparison
from specloom.behaviour.ledger import CallTrial
from specloom.behaviour.mismatches import is_compound
from specloom.behaviour.observations import Observed, Recipe, Tree, key_of
from specloom.behaviour.plans import LoneRequest, Order
from specloom.behaviour.showing import literal_in
from specloom.behaviour.statements import OLD, SIDES
from specloom.behaviour.subjects import CallSubject
from specloom.core.behaviour import Timing
from specloom.core.checks import Evaluate
from specloom.inputs.enlarging import ladders_from
from specloom.python.syntax import parse_expression

# Each side runs so many times, in turn with the other, and times each group of calls in so many processes.
TURNS, REPEATS = 2, 3
# In CPU seconds: for the old code on a large input, and for any call that is timed.
LONGEST_SECONDS, PATIENT_SECONDS = 0.2, 3.0
SECONDS_FOR_A_RUN = 120.0
MOST_FUNCTIONS, MOST_SMALL, MOST_LADDER_STARTS = 8, 60, 2
# How to make so many times as much of a value that can't be written out.
GROWTHS = {
    "DataFrame": "it.iloc[list(range(len(it))) * {}].reset_index(drop=True)",
    "Series": "it.iloc[list(range(len(it))) * {}].reset_index(drop=True)",
    "ndarray": "it.repeat({}, axis=0)",
    "list": "it * {}",
}
FACTORS = (4, 16, 64, 256, 1024, 4096)


@dataclass(frozen=True)
class _Group:
    """Calls whose times are added up. Each is a start's number and a recipe."""

    what: str
    calls: Sequence[tuple[int, Recipe]]
    is_largest: bool


def time_versions(comparison: VersionComparison) -> list[Timing]:
    """Time calls on which the two versions agree. The large ones are compared first, as any other call is."""
    subjects = [subject for subject in comparison.subjects.all if subject.edit]
    subjects = (subjects or [subject for subject in comparison.subjects.all if subject.uses])[:MOST_FUNCTIONS]
    small = {subject: _agreeing_calls(comparison, subject) for subject in subjects}
    large = _find_large_calls(comparison, small)
    requests = defaultdict(list)
    for number, recipe in large:
        requests[number].append(LoneRequest(recipe))
    comparison.settle([Order(number, comparison.starts[number], own) for number, own in requests.items()])
    if any(
        trial.state == "differs"
        for trials in comparison.trials.by_subject.values()
        for trial in trials
        if not trial.is_doubtful
    ):
        return []

    groups = []
    for subject, trials in small.items():
        own_calls = [
            (trial.number, trial.first.recipe)
            for trial in trials
            if trial.start.is_real and not trial.first.recipe
        ]
        varied = [(trial.number, trial.first.recipe) for trial in trials[:: 1 + len(trials) // MOST_SMALL]]
        grown = [call for call in large if comparison.starts[call[0]].subject is subject]
        sorts = {"small inputs": varied, "the calls that your tests make": own_calls, "large inputs": grown}
        filled = [(sort, calls) for sort, calls in sorts.items() if calls]
        for sort, calls in filled:
            groups.append(_Group(f"{subject.new.declaration.name} on {sort}", calls, sort == filled[-1][0]))
    return _time_groups(comparison, groups) if groups else []


def _agreeing_calls(comparison: VersionComparison, subject: CallSubject) -> list[CallTrial]:
    """Leave out those with an earlier call, which could fill a cache before the clock starts."""
    trials = [trial for trial in comparison.trials.by_subject[subject] if trial.state == "agrees"]
    return [
        trial
        for trial in trials
        if trial.first.ended == "returned" and not trial.is_doubtful and not trial.has_earlier_call
    ]


def _find_large_calls(
    comparison: VersionComparison, small: Mapping[CallSubject, Sequence[CallTrial]]
) -> list[tuple[int, Recipe]]:
    """Take from each ladder of ever larger calls the last that the old code answers in time."""
    ladders: list[tuple[int, list[Recipe]]] = []
    for trials in small.values():
        unvaried = [trial for trial in trials if not trial.first.recipe]
        unvaried.sort(key=lambda trial: (not trial.start.is_real, -trial.size))
        for trial in unvaried[:MOST_LADDER_STARTS]:
            ladders += [
                (trial.number, ladder) for ladder in _ladders_for(comparison.trials.given[trial.number])
            ]
    orders = []
    for number, ladder in ladders:
        timing = {"recipes": ladder, "repeats": 1, "limit": LONGEST_SECONDS, "is_rising": True}
        orders.append(Order(number, comparison.starts[number], timing=timing))
    rows = comparison.run_side(OLD, orders, SECONDS_FOR_A_RUN).rows if orders else {}
    large = []
    for number, ladder in ladders:
        answered = [recipe for recipe in ladder if key_of(recipe) in rows[number]]
        answered = [recipe for recipe in answered if rows[number][key_of(recipe)].ended == "returned"]
        large += [(number, recipe) for recipe in answered[-1:]]
    return large


def _ladders_for(given: Mapping[str, Tree]) -> Iterator[list[Recipe]]:
    """Let a start's collections and texts grow, or else its numbers."""
    plain = {name: repr(literal_in(tree)) for name, tree in given.items() if literal_in(tree) is not ...}
    growths = {
        name: GROWTHS[tree[0]]
        for name, tree in given.items()
        if name not in plain and is_compound(tree) and tree[0] in GROWTHS
    }
    if growths:
        yield [[([name], code.format(factor), 0) for name, code in growths.items()] for factor in FACTORS]
        return
    for ladder in ladders_from(Evaluate(f"f({', '.join(plain.values())})")):
        recipes = []
        for call in ladder:
            node = parse_expression(call.expression)
            assert isinstance(node, ast.Call)
            recipes.append(
                [([name], ast.unparse(value), 0) for name, value in zip(plain, node.args, strict=True)]
            )
        yield recipes


def _time_groups(comparison: VersionComparison, groups: Sequence[_Group]) -> list[Timing]:
    """Each repeat is a fresh process, so a cache gains only what it would within one run of a program."""
    recipes: dict[int, dict[str, Recipe]] = defaultdict(dict)
    for group in groups:
        for number, recipe in group.calls:
            recipes[number][key_of(recipe)] = recipe
    orders = []
    for number, own in recipes.items():
        timing = {
            "recipes": list(own.values()),
            "repeats": REPEATS,
            "limit": PATIENT_SECONDS,
            "is_rising": False,
        }
        orders.append(Order(number, comparison.starts[number], timing=timing))

    # For each side, every observation of each call.
    seen: list[dict[tuple[int, str], list[Observed]]] = [defaultdict(list), defaultdict(list)]
    for _, side in itertools.product(range(TURNS), SIDES):
        for number, rows in comparison.run_side(side, orders, SECONDS_FOR_A_RUN).rows.items():
            for key, row in rows.items():
                seen[side][number, key] += [row, *row.repeats]

    def is_whole(call: tuple[int, str]) -> bool:
        return all([row.ended for row in own[call]] == ["returned"] * TURNS * REPEATS for own in seen)

    timings = []
    for group in groups:
        # A call that fails in some process counts in none.
        calls = list(
            filter(is_whole, dict.fromkeys((number, key_of(recipe)) for number, recipe in group.calls))
        )
        old, new = (
            tuple(sum(own[call][index].seconds for call in calls) for index in range(TURNS * REPEATS))
            for own in seen
        )
        if calls:
            timings.append(Timing(group.what, old, new, group.is_largest))
    return timings
