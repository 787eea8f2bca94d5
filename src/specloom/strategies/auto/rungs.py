"""The ways of getting another candidate, and the order that suits each class of model."""

import itertools
from collections.abc import Callable, Generator
from dataclasses import replace

from specloom.core.draft import Candidate, Draft, Plan
from specloom.runtime.context import Context
from specloom.strategies.papers.codeflow import BottomUp, write_checked
from specloom.strategies.papers.lpw_plan import propose_plan
from specloom.strategies.papers.lpw_repair import repaired_at_once
from specloom.strategies.shared.writing import PrefillVariant, draw, most_samples, write_candidate

Candidates = Generator[Candidate, None, None]
Rung = Callable[[Draft, Context], Candidates]
REPAIRS = 2
# The starts that paid best for their tokens on the tuning suites, between plain samples that solve others.
PREFILL_VARIANTS = (
    PrefillVariant("result ="),
    PrefillVariant("if", "Think of the edge cases first."),
    PrefillVariant(),
    PrefillVariant("# Use", "Look for a simpler way than the obvious one."),
    PrefillVariant(),
    PrefillVariant(),
)


def samples(draft: Draft, context: Context) -> Candidates:
    variants = (PrefillVariant(),) if "nudges" in context.options.skip else PREFILL_VARIANTS
    return draw(draft, context, [*itertools.islice(itertools.cycle(variants), most_samples(context))])


def repair(draft: Draft, context: Context) -> Candidates:
    latest = draft.best
    for _ in range(REPAIRS):
        if latest and latest.failure and latest.added:
            yield (latest := repaired_at_once(latest, draft, context))


def plan(draft: Draft, context: Context) -> Candidates:
    if not draft.solved and (steps := propose_plan(draft, context)):
        yield (planned := write_candidate(draft, context, Plan(steps)))
        if planned.failure and "repair" not in context.options.skip:
            yield repaired_at_once(planned, draft, context)


def decompose(draft: Draft, context: Context) -> Candidates:
    if not draft.solved:
        yield from BottomUp([write_checked], falls_back=False)(
            replace(draft, candidates=()), context
        ).candidates


LADDERS: dict[str, tuple[Rung, ...]] = {"small": (samples,), "large": (repair, plan, decompose, samples)}


def ladder_for(context: Context) -> list[Rung]:
    # A base model can only be sampled.
    rungs = LADDERS["small" if context.options.completion else context.policy.model_class]
    return [rung for rung in rungs if rung.__name__ not in context.options.skip]
