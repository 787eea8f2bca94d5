"""One attempt at one problem: the strategy writes, the code is frozen, and only then is it judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from specloom.benchmarking.scope import Scope
from specloom.benchmarking.summary import AttemptResult, attempt_name
from specloom.benchmarking.turns import prompt_perplexity, work_on
from specloom.core.checks import Outcome
from specloom.core.errors import ModelError, ModelRefusedError, SandboxError, SpecloomError, WindowError
from specloom.core.events import Event
from specloom.core.options import Options
from specloom.core.ports import Scorer, User
from specloom.grading.judge import Judge, Submission, Verdict
from specloom.grading.samples import row_for
from specloom.method import Method
from specloom.runtime.context import Context
from specloom.runtime.users import AbsentUser, OracleUser, SimulatedUser
from specloom.sandbox.pool import SandboxPool
from specloom.suites.problem import Problem
from specloom.system.settings import Settings
from specloom.workers.work_spec import LOST

VERDICTS_KEPT = 1000


@dataclass(frozen=True)
class Assignment:
    problem: Problem
    sample: int
    # What the journal holds of an earlier try at it.
    past: Sequence[Event] = ()

    @property
    def name(self) -> str:
        return attempt_name(self.problem.id, self.sample)


@dataclass(frozen=True)
class Finished:
    result: AttemptResult
    # Of the server or the sandbox, where that is why the result is an `error`.
    failure: Exception | None = None
    # From a worker that can't write them itself.
    events: Sequence[Event] = ()


class AnyAttempts(Protocol):
    def make(self, assignment: Assignment, record: Callable[[Event], None]) -> Finished: ...


class Attempts:
    """All that a run's attempts at functions and programs have in common."""

    def __init__(self, scope: Scope, settings: Settings, method: Method, sandbox: SandboxPool) -> None:
        self.scope, self.settings, self.method, self.sandbox = scope, settings, method, sandbox
        self._judge = Judge(sandbox, settings.timeout, watch_calls=True)
        self._verdicts: dict[tuple[str, Submission], Verdict] = {}

    def context_for(self, assignment: Assignment, *listeners: Callable[[Event], None]) -> Context:
        problem = assignment.problem
        return replace(self.method, options=self._options(problem)).context(
            self.sandbox, *listeners, user=self._user(problem), past=assignment.past, sample=assignment.sample
        )

    def make(self, assignment: Assignment, record: Callable[[Event], None]) -> Finished:
        problem, context = assignment.problem, self.context_for(assignment, record)
        try:
            found, failure = self._write_and_judge(problem, context), None
        except (ModelError, SandboxError) as error:
            found, failure = {"outcome": Outcome.ERROR, "detail": str(error)}, error
        found = {"isolation": self.sandbox.isolation, "turns": len(problem.turns), **found}
        return Finished(describe_attempt(assignment, context, found), failure)

    def _verdict(self, problem: Problem, submission: Submission) -> Verdict:
        """A problem's samples follow each other and are often alike, so a few verdicts are worth keeping."""
        if not (verdict := self._verdicts.get((problem.id, submission))):
            verdict = self._judge.judge(problem, submission)
            if len(self._verdicts) >= VERDICTS_KEPT:
                self._verdicts = {}
            if verdict.outcome is not Outcome.ERROR:
                self._verdicts[problem.id, submission] = verdict
        return verdict

    def _user(self, problem: Problem) -> User:
        if self.scope.user == "oracle":
            return OracleUser(replace(problem.tests, program=problem.references[0]), self.sandbox)
        return SimulatedUser(problem.references[0]) if self.scope.user == "simulated" else AbsentUser()

    def _options(self, problem: Problem) -> Options:
        options = self.method.options
        if self.settings.temperature is None and problem.temperature is not None:
            options = replace(options, temperature=problem.temperature)
        return replace(options, top_p=options.top_p or problem.top_p)

    def _write_and_judge(self, problem: Problem, context: Context) -> dict[str, Any]:
        work = work_on(problem, self.scope, self.method.stages, context)
        verdict = self._verdict(problem, work.submission)
        found: dict[str, Any] = {
            "outcome": verdict.outcome,
            "detail": verdict.detail,
            "raised": verdict.raised,
            "isolation": verdict.isolation,
            "flaw": verdict.flaw,
        }
        found |= {"code": row_for(problem, work.submission), "passed_visible": work.passed_visible}
        if best := work.bests[-1]:
            found["rung"] = f"{best.rung}, auto-fixed" if best.auto_fixes else best.rung
        if problem.shape == "tree":
            found |= {
                "levels": problem.levels,
                "turn_outcomes": [*verdict.turn_outcomes],
                "turn_details": [*verdict.turn_details],
                "reused": [*verdict.reused],
            }
        if problem.shape == "steps" and isinstance(scorer := self.method.model.inner, Scorer):
            found["perplexity"] = prompt_perplexity(work.tasks, scorer)
        return found


def describe_attempt(
    assignment: Assignment, context: Context | None, found: Mapping[str, Any]
) -> AttemptResult:
    """Join what was `found` of an attempt with what it cost. One that never began has no context."""
    problem = assignment.problem
    result = AttemptResult(problem.id, problem.group, assignment.sample, **found)
    if not context:
        return result
    return replace(
        result,
        calls=context.cost.calls,
        prompt_tokens=context.cost.prompt_tokens,
        completion_tokens=context.cost.completion_tokens,
        reasoning_tokens=context.cost.reasoning_tokens,
        cost=context.cost.dollars,
        seconds=round(context.cost.seconds, 3),
        fallbacks=context.fallbacks,
        warnings=context.warnings,
        questions=len(context.choices),
        unanswered=sum(not answer for _, answer in context.choices),
    )


def make_in_actor(attempts: AnyAttempts, assignment: Assignment) -> Finished:
    """Make an attempt in a worker that can't write to the run folder, and so returns its events too."""
    events: list[Event] = []
    finished = attempts.make(assignment, events.append)
    # A subclass may take other arguments than it is unpickled with.
    kinds = (WindowError, ModelRefusedError, SpecloomError)
    failure = next(
        (kind(str(finished.failure)) for kind in kinds if isinstance(finished.failure, kind)), None
    )
    return Finished(finished.result, failure, events)


def lost(assignment: Assignment) -> Finished:
    problem = assignment.problem
    return Finished(
        AttemptResult(problem.id, problem.group, assignment.sample, Outcome.ERROR, LOST), SpecloomError(LOST)
    )
