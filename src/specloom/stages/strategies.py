"""Each strategy is a short list of stages, and an ablation is a shorter one."""

from collections.abc import Sequence

from specloom.context import BudgetSpentError, Context
from specloom.core.draft import Draft
from specloom.core.task import Task
from specloom.stages.asking import Stage
from specloom.stages.clarify import paraphrase, question
from specloom.stages.debug import repair, repair_most_promising
from specloom.stages.decompose import BottomUp, write_checked
from specloom.stages.implement import resample, write
from specloom.stages.plan import plan, sample_plans, write_from_plans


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
        "auto": [write, resample],
        "chatcoder": [*clarify, write],
        "codeflow": [BottomUp([write_checked])],
        "lpw": lpw,
        "slpw": slpw,
        "full": [*clarify, BottomUp(lpw)],
    }
    return strategies[strategy]


def run_stages(stages: Sequence[Stage], task: Task, context: Context) -> Draft:
    """Ends with the best draft so far when the budget does."""
    draft = Draft(task)
    for stage in stages:
        try:
            draft = stage(draft, context)
        except BudgetSpentError as spent:
            context.note_spent(getattr(stage, "__name__", "stage"), spent)
    return draft
