"""Each strategy is a short list of stages, and an ablation is a shorter one."""

from collections.abc import Sequence
from dataclasses import replace

from specloom.budget import BudgetSpentError
from specloom.context import Context
from specloom.core.draft import Draft
from specloom.core.task import Task
from specloom.stages.asking import Stage
from specloom.stages.clarify import paraphrase, question
from specloom.stages.debug import repair, repair_most_promising
from specloom.stages.decompose import BottomUp, write_checked
from specloom.stages.implement import resample, write
from specloom.stages.interview import interview
from specloom.stages.ladder import climb
from specloom.stages.plan import plan, sample_plans, write_from_plans
from specloom.stages.verify import recheck

# Of a budget that the user set, so that some is left to escalate with.
FIRST_MODELS_SHARE = 0.5


def stages_of(strategy: str, skip: frozenset[str] = frozenset()) -> list[Stage]:
    def unless_skipped(name: str, stage: Stage) -> list[Stage]:
        return [] if name in skip else [stage]

    clarify = unless_skipped("paraphrase", paraphrase) + unless_skipped("questions", question)
    lpw = [*unless_skipped("plan", plan), write_from_plans, *unless_skipped("repair", repair)]
    slpw = [
        *unless_skipped("plan", sample_plans),
        write_from_plans,
        *unless_skipped("repair", repair_most_promising),
    ]
    strategies: dict[str, list[Stage]] = {
        "direct": [write],
        "best-of-n": [write, resample],
        "auto": [climb, *unless_skipped("questions", interview)],
        "chatcoder": [*clarify, write],
        "codeflow": [BottomUp([write_checked])],
        "lpw": lpw,
        "slpw": slpw,
        "full": [*clarify, BottomUp(lpw)],
    }
    return strategies[strategy]


def escalating(stages: Sequence[Stage]) -> Stage:
    """The same stages again with the stronger model, only for what the first one leaves unsolved."""

    def escalate(draft: Draft, context: Context) -> Draft:
        with context.while_affordable("escalate", FIRST_MODELS_SHARE):
            draft = run_stages(stages, draft.task, context)
        if draft.solved and not (draft.best and draft.best.lookup):
            return draft
        with context.escalated():
            context.note("step", "escalate", f"handed over to {context.model.name}")
            stronger = run_stages(stages, draft.task, context)
        found = [replace(each, rung="escalate") for each in stronger.candidates]
        earlier = [replace(each, behaviour=(), crashes=()) for each in draft.candidates if each.failure]
        return recheck(replace(stronger, candidates=(*found, *earlier)), context)

    return escalate


def run_stages(stages: Sequence[Stage], task: Task, context: Context) -> Draft:
    """Ends with the best draft so far when the budget does."""
    draft = Draft(task)
    context.pose(task)
    for stage in stages:
        try:
            draft = stage(draft, context)
        except BudgetSpentError as spent:
            context.note("budget", getattr(stage, "__name__", "stage"), str(spent))
    return draft
