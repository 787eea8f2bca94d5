"""Opening the judge that a suite needs: one for programs, or one for patches to a repository."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from specloom.grading.judge import Judge, Submission, Verdict, sandbox_for
from specloom.sandbox.pool import SandboxPool
from specloom.suites.problem import Problem
from specloom.suites.suite import Suite
from specloom.system.settings import Settings


class AnyJudge(Protocol):
    def judge(self, problem: Problem, submission: Submission) -> Verdict: ...


def judge_for(suite: Suite, settings: Settings) -> Callable[[int, ExitStack], AnyJudge]:
    """Give a function that opens a judge for some number of cores, here or on another machine."""
    if suite.has_changes:
        # Imported here, since it takes a while and a suite of functions needs none of it.
        from specloom.grading.repositories.patch_judge import open_patch_judge, with_checked_repo

        return partial(open_patch_judge, with_checked_repo(settings))
    return partial(_open_program_judge, sandbox_for(suite, settings), settings.timeout)


def _open_program_judge(
    open_pool: Callable[[int], SandboxPool], seconds: float | None, cores: int, stack: ExitStack
) -> Judge:
    return Judge(stack.enter_context(open_pool(cores)), seconds)
