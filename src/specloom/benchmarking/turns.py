"""The turn protocols: which tasks a problem is put to a strategy as, and what each builds on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from specloom.benchmarking.scope import Scope
from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.ports import Scorer
from specloom.core.task import Part, Task
from specloom.grading.judge import Submission
from specloom.python.tidy import assemble
from specloom.replies.steps import as_comment
from specloom.runtime.context import Context
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.running import run_stages
from specloom.suites.problem import Problem

# For all of a problem's steps in one reply.
LONGEST_SINGLE_TURN = 512
# Steps are judged by the last value printed. That is part of the task, so every strategy that chats is told.
JUDGING_RULE = "Print only the value that is asked for, with no label."


@dataclass
class Work:
    """What the strategy produced, with no knowledge of the hidden tests."""

    submission: Submission = field(default_factory=Submission)
    tasks: list[Task] = field(default_factory=list)
    bests: list[Candidate | None] = field(default_factory=list)

    @property
    def passed_visible(self) -> bool | None:
        if not any(task.examples for task in self.tasks):
            return None
        return all(best is not None and best.is_passing for best in self.bests)


def work_on(problem: Problem, scope: Scope, stages: Sequence[Stage], context: Context) -> Work:
    work = Work()

    def fill(task: Task) -> Candidate | None:
        """None where there is nothing to run: no reply, no code in it, or only a piece."""
        best = run_stages(stages, task, context).best
        work.tasks.append(task)
        work.bests.append(best)
        return None if best is None or _fault(best) in (Outcome.EMPTY, Outcome.TRUNCATED) else best

    tasks = [turn.task() for turn in problem.turns]
    if problem.shape == "tree" and scope.turns == "multi":
        codes: list[str] = []
        for index, task in enumerate(tasks):
            references = [turn.reference or "" for turn in problem.turns[:index]]
            history = assemble(*(references if scope.history == "reference" else codes), "")
            best = fill(replace(task, preamble=history))
            codes.append(best.added if best else "")
        submission = Submission(turns=tuple(codes), on_reference=scope.history == "reference")
    elif problem.shape == "steps":
        program = problem.prompt
        *leading, last = tasks if scope.turns == "multi" else [_as_one_step(tasks)]
        for task in [*leading, replace(last, background=JUDGING_RULE)]:
            earlier = tuple(each.requirement for each in work.tasks)
            best = fill(replace(task, preamble=program, earlier=earlier))
            program = best.code if best else program
        submission = Submission(program if best else "")
    else:
        best = fill(_as_one_request(tasks))
        submission = Submission(best.code if best else "")
    truncated = any(best and _fault(best) is Outcome.TRUNCATED for best in work.bests)
    work.submission = replace(submission, truncated=truncated)
    return work


def _fault(candidate: Candidate) -> Outcome | None:
    return candidate.flaw.outcome if candidate.flaw else None


def _as_one_step(tasks: list[Task]) -> Task:
    tokens = min(LONGEST_SINGLE_TURN, sum(task.max_tokens or 0 for task in tasks))
    return Task(" ".join(task.requirement for task in tasks), "step", max_tokens=tokens)


def _as_one_request(tasks: list[Task]) -> Task:
    return replace(
        tasks[-1], parts=tuple(Part(task.name, task.requirement, task.uses) for task in tasks[:-1])
    )


def prompt_perplexity(steps: Sequence[Task], scorer: Scorer) -> float:
    """Over the tokens of the turns alone, each given all the text before it."""
    scores = [
        scorer.negative_log_likelihood(f"{step.preamble.rstrip()}\n\n", as_comment(step.requirement))
        for step in steps
    ]
    return math.exp(sum(loss for loss, _ in scores) / sum(count for _, count in scores))
