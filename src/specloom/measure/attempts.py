"""One attempt at one problem: the strategy writes, the code is frozen, and only then is it judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from specloom.config import Settings
from specloom.context import Context, Ports
from specloom.core.checks import Outcome
from specloom.core.errors import ModelError, SandboxError
from specloom.core.events import Event
from specloom.core.options import Options
from specloom.core.ports import Model, Scorer, User
from specloom.measure.grading import notes_on
from specloom.measure.judging import Judge, Verdict
from specloom.measure.problem import Problem
from specloom.measure.samples import row_for
from specloom.measure.scope import Scope
from specloom.measure.suite import Suite
from specloom.measure.summary import AttemptResult, BenchResult, score
from specloom.measure.turns import prompt_perplexity, work_on
from specloom.sandbox.pool import SandboxPool
from specloom.session import Method
from specloom.users import AbsentUser, OracleUser, SimulatedUser


@dataclass(frozen=True)
class Attempts:
    """All that a run's attempts have in common."""

    suite: Suite
    scope: Scope
    settings: Settings
    method: Method
    sandbox: SandboxPool
    user_model: Model | None

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.sandbox, self.settings.timeout, watch_calls=True)

    def for_manifest(self) -> dict[str, Any]:
        """Not which problems or how many samples: a run may grow."""
        return {
            "suite": self.suite.name if self.suite.name != str(self.suite.path) else self.suite.path.name,
            "data": self.suite.fingerprint(),
            "protocol": self.suite.protocol,
            "timeout": self.settings.timeout,
            **self.method.for_manifest(),
            "temperature": self.settings.temperature,
            "turns": self.scope.turns,
            "history": self.scope.history,
            "user": self.scope.user,
            "user_model": self.user_model.info.name if self.user_model else None,
        }

    def make(
        self, identifier: str, sample: int, record: Callable[[Event], None], past: Sequence[Event]
    ) -> tuple[AttemptResult, Exception | None]:
        """The result, and the failure of the server or the sandbox if that is why it is an `error`."""
        problem = self.suite[identifier]
        ports = Ports(
            self.method.model, self.sandbox, self._user(problem), self.user_model, self.method.stronger_model
        )
        context = Context(ports, self._options(problem), record, past, sample)
        try:
            found, failure = self._write_and_judge(problem, context), None
        except (ModelError, SandboxError) as error:
            found, failure = {"outcome": Outcome.ERROR, "detail": str(error)}, error
        result = AttemptResult(
            identifier,
            problem.group,
            sample,
            calls=context.cost.calls,
            prompt_tokens=context.cost.prompt_tokens,
            completion_tokens=context.cost.completion_tokens,
            seconds=round(context.cost.seconds, 3),
            fallbacks=sorted({note.stage for note in context.notes if note.topic == "fallback"}),
            warnings=context.warnings,
            questions=len(context.choices),
            **found,
        )
        return result, failure

    def _user(self, problem: Problem) -> User:
        if self.scope.user == "oracle" and (tests := problem.turns[-1].tests):
            return OracleUser(replace(tests, program=problem.references[0]), self.sandbox)
        return SimulatedUser(problem.references[0]) if self.scope.user == "simulated" else AbsentUser()

    def _options(self, problem: Problem) -> Options:
        options = self.method.options
        if self.settings.temperature is None and problem.temperature is not None:
            options = replace(options, temperature=problem.temperature)
        return replace(options, top_p=problem.top_p)

    def _write_and_judge(self, problem: Problem, context: Context) -> dict[str, Any]:
        work = work_on(problem, self.scope, self.method.stages, context)
        verdict = self._judge.judge(problem, work.submission)
        found: dict[str, Any] = {"outcome": verdict.outcome, "detail": verdict.detail}
        found |= {"code": row_for(problem, work.submission), "passed_visible": work.passed_visible}
        if best := work.bests[-1]:
            found["rung"] = f"{best.rung}, mended" if best.mended else best.rung
        if problem.shape == "tree":
            found |= {
                "levels": problem.levels,
                "turn_outcomes": [*verdict.turn_outcomes],
                "reused": [*verdict.reused],
            }
        if problem.shape == "steps" and isinstance(scorer := self.method.model.inner, Scorer):
            found["perplexity"] = prompt_perplexity(work.tasks, scorer)
        return found

    def summarise(self, results: Sequence[AttemptResult], run: Path) -> BenchResult:
        notes = [self.suite.note, *notes_on([Verdict(each.outcome, each.detail) for each in results])]
        notes += [warning for each in results for warning in each.warnings]
        if reason := self.method.model.info.reason:
            notes.append(f"This is the default model: {reason}.")
        if self.scope.user == "simulated":
            notes.append(
                "A simulated user who saw the reference answered questions: that is extra information."
            )
        if self.scope.user == "oracle":
            notes.append("The reference answered questions about calls: that is extra information.")
        if self.scope.history == "reference":
            notes.append("Each turn was written on the reference's earlier turns.")
        if self.scope.samples > 1 and not self._options(self.suite[results[0].id]).temperature:
            notes.append(
                "At temperature 0 a problem's samples are alike. For pass@k, pass --temperature 0.8."
            )
        return BenchResult(
            suite=self.suite.name,
            model=self.method.model.info.name,
            strategy=self.method.strategy,
            protocol=self.suite.protocol,
            isolation=self.sandbox.isolation,
            turns=self.scope.turns,
            user=self.scope.user,
            run=run,
            notes=tuple(dict.fromkeys(filter(None, notes))),
            **score(results, self.scope.samples),
        )
