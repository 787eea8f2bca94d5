"""Each strategy is a short list of stages, and an ablation is a shorter one."""

from specloom.strategies.auto.ladder import climb
from specloom.strategies.auto.questions import interview
from specloom.strategies.papers.chatcoder import paraphrase, question
from specloom.strategies.papers.codeflow import BottomUp, write_checked
from specloom.strategies.papers.lpw_plan import plan, sample_plans, write_from_plans
from specloom.strategies.papers.lpw_repair import repair, repair_most_promising
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.writing import resample, write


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
