"""Each strategy is a short list of stages, and an ablation is a shorter one."""

from specloom.stages.asking import Stage
from specloom.stages.clarify import paraphrase, question
from specloom.stages.debug import repair, repair_most_promising
from specloom.stages.decompose import BottomUp, write_checked
from specloom.stages.implement import resample, write
from specloom.stages.interview import interview
from specloom.stages.ladder import climb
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
        "auto": [climb, *unless_skipped("questions", interview)],
        "chatcoder": [*clarify, write],
        "codeflow": [BottomUp([write_checked])],
        "lpw": lpw,
        "slpw": slpw,
        "full": [*clarify, BottomUp(lpw)],
    }
    return strategies[strategy]
