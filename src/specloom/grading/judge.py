"""Frozen code against a problem's hidden tests."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from specloom.core.checks import Asserts, CheckResult, Job, Outcome, UnitTests
from specloom.core.errors import SandboxError
from specloom.core.raised import Raised
from specloom.python.tidy import assemble
from specloom.sandbox.opening import open_sandbox
from specloom.sandbox.pool import SandboxPool
from specloom.suites.flaws import broken_test, flaw_of
from specloom.suites.problem import Problem, Turn
from specloom.suites.suite import Suite
from specloom.system.settings import Settings

# A test may always take this many times what the reference takes, however slow the machine.
REFERENCE_FACTOR = 4
LONGEST_REFERENCE_SECONDS = 60.0
SHARED_PROCESS = " (tests share the program's process)"
UNTESTED = "it loads, and has no test of its own"


@dataclass(frozen=True)
class Submission:
    """A whole program, a diff for a repository task, or for a tree the code of each turn."""

    program: str = ""
    turns: tuple[str, ...] | None = None
    # Each turn was written on top of the reference's earlier turns, not its own.
    on_reference: bool = False
    truncated: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    detail: str = ""
    # For a tree judged in turns.
    turn_outcomes: tuple[Outcome, ...] = ()
    # Of the dependencies that the judged turns name, how many really ran, and how many there are.
    reused: tuple[int, int] = (0, 0)
    isolation: str = ""
    # For notes and reports. The outcome never depends on it.
    raised: Raised | None = None
    sandbox_failed: bool = False
    # What is wrong with the problem itself.
    flaw: str = ""
    turn_details: tuple[str, ...] = ()
    # How many tests passed, and how many there are, where the judge counts them.
    tests: tuple[int, int] = (0, 0)
    # For a patch that resolves its task: how it behaves beside the real patch, and the call or reason.
    behaviour: str = ""
    difference: str = ""

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASSED


def sandbox_for(suite: Suite, settings: Settings) -> Callable[[int], SandboxPool]:
    """Opens a pool of a given size, here or on another machine."""
    return partial(open_sandbox, settings, secrets=(suite.path,), preload=tuple(sorted(suite.preload)))


class Judge:
    def __init__(
        self,
        sandbox: SandboxPool,
        seconds: float | None = None,
        watch_calls: bool = False,
        counts_tests: bool = False,
        is_audit: bool = False,
    ) -> None:
        """Counting tests is slower, since a wrong program doesn't stop at its first failure."""
        self._sandbox = sandbox
        self._seconds = seconds
        self._watch_calls = watch_calls
        self._counts_tests, self._is_audit = counts_tests, is_audit
        self._reference_seconds: dict[tuple[str, str], float] = {}
        self._faults: dict[str, tuple[str, str]] = {}
        self._totals: dict[str, int] = {}

    def judge(self, problem: Problem, submission: Submission) -> Verdict:
        try:
            if submission.turns is None:
                verdict = self._judge_turn(problem, problem.turns[-1], submission.program)
            else:
                verdict = self._judge_turns(problem, submission.turns, submission.on_reference)
            # Where a reference may fail, passes must go too, or only they would be left to score.
            if not verdict.passed or self._tries_reference(problem):
                verdict = self._with_faults(problem, verdict)
        except SandboxError as error:
            verdict = Verdict(Outcome.ERROR, str(error), sandbox_failed=True)
        isolation = self._sandbox.isolation + SHARED_PROCESS * _shares_process(problem)
        verdict = replace(verdict, isolation=isolation, flaw=verdict.flaw or problem.flaw)
        if submission.truncated and verdict.outcome is Outcome.EMPTY:
            return replace(
                verdict, outcome=Outcome.TRUNCATED, detail="the reply was cut off at the output cap"
            )
        return verdict

    def faults_of(self, problem: Problem) -> tuple[str, str]:
        """What is wrong with the problem, and why no program can be judged, where either is so."""
        if problem.id not in self._faults:
            flaw = flaw_of(problem)
            broken = broken_test(problem) if flaw else self._reference_fault(problem)
            self._faults[problem.id] = (broken or flaw, broken)
        return self._faults[problem.id]

    def _tries_reference(self, problem: Problem) -> bool:
        """Worth a further run for a reward, and for tests that reach for the network or the system."""
        return not self._is_audit and (self._counts_tests or _shares_process(problem))

    def _reference_fault(self, problem: Problem) -> str:
        if not self._tries_reference(problem):
            return ""
        fault = ""
        # Twice over, since some tests are flaky.
        for program in problem.references * 2:
            if (verdict := self._judge_turn(problem, problem.turns[-1], program)).passed:
                self._totals[problem.id] = verdict.tests[1]
                return ""
            fault = f"its own reference fails here: {verdict.detail}"
        return fault

    def _with_faults(self, problem: Problem, verdict: Verdict) -> Verdict:
        """The blame may be the test's."""
        flaw, broken = self.faults_of(problem)
        if broken:
            return Verdict(Outcome.ERROR, broken, raised=verdict.raised, flaw=broken)
        if self._counts_tests and not verdict.passed:
            passed, reached = verdict.tests
            verdict = replace(verdict, tests=(passed, max(reached, self._total(problem), passed + 1)))
        return replace(verdict, flaw=flaw)

    def _total(self, problem: Problem) -> int:
        """A program that dies early reaches few tests. With no reference, one that raises counts them."""
        tests = problem.tests
        if len(tests.checks) != 1:
            return len(tests.checks)
        if problem.id not in self._totals:
            names = filter(str.isidentifier, (*tests.entry_points, *tests.classes))
            program = "".join(f"def {name}(*_, **__): raise Exception\n" for name in names) or "pass"
            job = replace(tests, program=program, counts_tests=True)
            self._totals[problem.id] = _counted(self._sandbox.run(job))[1]
        return self._totals[problem.id]

    def _judge_turns(self, problem: Problem, codes: tuple[str, ...], on_reference: bool) -> Verdict:
        """Every turn is judged, even after a failure, for the final function's own accuracy."""
        history = [turn.reference or "" for turn in problem.turns] if on_reference else codes
        verdicts = [
            self._judge_turn(problem, turn, code, history[:index])
            for index, (turn, code) in enumerate(zip(problem.turns, codes, strict=True))
        ]
        failures = [
            (turn, each) for turn, each in zip(problem.turns, verdicts, strict=True) if not each.passed
        ]
        failures.sort(key=lambda failure: failure[1].outcome is not Outcome.ERROR)
        return Verdict(
            failures[0][1].outcome if failures else Outcome.PASSED,
            f"in {failures[0][0].name}: {failures[0][1].detail}" if failures else "",
            tuple(each.outcome for each in verdicts),
            (sum(each.reused[0] for each in verdicts), sum(each.reused[1] for each in verdicts)),
            raised=failures[0][1].raised if failures else None,
            turn_details=tuple(each.detail for each in verdicts),
        )

    def _judge_turn(self, problem: Problem, turn: Turn, code: str, earlier: Sequence[str] = ()) -> Verdict:
        """Judge the code of one turn, on top of the code of the `earlier` turns."""
        assert turn.tests
        if not code.strip():
            return Verdict(Outcome.EMPTY, "no code", reused=(0, len(turn.uses)))
        if not turn.tests.checks and turn is problem.turns[-1]:
            return Verdict(Outcome.WRONG, "none of its tests can be rebuilt, so nothing passes")
        job = _job_for(turn, code, earlier)
        job = replace(job, seconds=self._seconds or job.seconds, counts_tests=self._counts_tests)
        results = self._sandbox.run(job)
        if results[-1].outcome is Outcome.TIMEOUT:
            scaled = round(REFERENCE_FACTOR * self._time_reference(problem, turn), 1)
            results = self._sandbox.run(replace(job, seconds=scaled)) if scaled > job.seconds else results
        first = next((each for each in results if not each.passed), results[-1])
        detail = first.detail if not first.passed else "" if turn.tests.checks else UNTESTED
        reused = self._reused(turn, job)
        return Verdict(first.outcome, detail, reused=reused, raised=first.raised, tests=_counted(results))

    def _reused(self, turn: Turn, job: Job) -> tuple[int, int]:
        """In a run of its own, since watching slows a program and must not change its verdict."""
        if not (self._watch_calls and turn.uses):
            return (0, 0)
        called = {
            name for result in self._sandbox.run(replace(job, observe="calls")) for name in result.called
        }
        return (len(called & {*turn.uses}), len(turn.uses))

    def _time_reference(self, problem: Problem, turn: Turn) -> float:
        key = (problem.id, turn.name)
        if key not in self._reference_seconds and problem.references:
            job = _job_for(turn, problem.references[0])
            results = self._sandbox.run(replace(job, seconds=LONGEST_REFERENCE_SECONDS))
            self._reference_seconds[key] = (
                max(each.cpu_seconds for each in results) if results[-1].passed else 0.0
            )
        return self._reference_seconds.get(key, 0.0)


def _job_for(turn: Turn, code: str, earlier: Sequence[str] = ()) -> Job:
    """Put a turn's code, after that of the `earlier` turns, into the job that runs the turn's tests."""
    tests = turn.tests_for(code) if turn.tests_for else turn.tests
    assert tests
    return replace(
        tests,
        program=assemble(*earlier, code),
        # A helper with no test must at least load.
        checks=tests.checks or (Asserts("pass"),),
        stop_at_failure=True,
    )


def _shares_process(problem: Problem) -> bool:
    return any(isinstance(check, UnitTests) for check in problem.tests.checks)


def _counted(results: Sequence[CheckResult]) -> tuple[int, int]:
    counts = [json.loads(each.output) if each.output else (each.passed, 1) for each in results]
    return max(0, sum(passed for passed, _ in counts)), sum(total for _, total in counts)


def isolation_of(isolations: Iterable[str]) -> str:
    """Machines of a cluster, or the parts of a resumed run, may differ."""
    return ", ".join(sorted(set(filter(None, isolations)))) or "unknown"
