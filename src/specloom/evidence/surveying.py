"""Watching one function on many inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from specloom.core.checks import CheckResult, Doctest, Evaluate, Job, Statements, Survey
from specloom.core.observation import Observation, Surveyed
from specloom.core.task import Task
from specloom.spec.jobs import job_of

Checks = Sequence[Statements | Doctest | Evaluate]
# For each of many inputs, and for one that is known to be slow or is to be called a hang.
QUICK_SECONDS, PATIENT_SECONDS = 0.05, 3.0
SECONDS_FOR_THE_SLOW, SECONDS_FOR_A_SURVEY = 0.5, 60.0


@dataclass(frozen=True)
class Surveyor:
    """Runs many checks on one function in one job, and reports what the function did in each."""

    task: Task
    code: str
    run: Callable[[Job], tuple[CheckResult, ...]]
    # The function's, where a change may have several.
    file: str = ""
    # What the time limits of a whole survey are multiplied by.
    patience: float = 1.0
    # See `Survey`.
    is_thorough: bool = False

    def observe(self, checks: Checks, seconds: float = QUICK_SECONDS) -> Sequence[Observation]:
        return self.survey(checks, (), seconds).observations

    def observe_telling_slow(self, calls: Sequence[Evaluate]) -> Sequence[Observation]:
        """Observe calls, given shortest first. Those that hang are only slow if the first ends in time."""
        observations = self.observe(calls)
        first_to: dict[str, Evaluate] = {}
        for call, observation in zip(calls, observations, strict=True):
            first_to.setdefault(observation.state, call)
        if "hung" not in first_to or "returned" not in first_to:
            return observations
        # A survey's first check has seconds to spare, for imports.
        _, again = self.observe([first_to["returned"], first_to["hung"]], SECONDS_FOR_THE_SLOW)
        is_slow = again.state == "returned"
        return [replace(seen, is_slow=is_slow) if seen.state == "hung" else seen for seen in observations]

    def is_blind(self, seen: Sequence[tuple[Evaluate, Observation]], has_result: bool) -> bool:
        """Tell whether no call shows what the function does, as when it only prints or writes a file."""
        returned = [
            (call, observation.result) for call, observation in seen if observation.state == "returned"
        ]
        results = [result for _, result in returned]
        if has_result or not returned:
            return set(results) == {"None"}
        # For a function with no result, a call's set-up ends with the statement that calls it.
        uncalled = [replace(call, setup=call.setup.rpartition("\n")[0]) for call, _ in returned]
        return [observation.result for observation in self.observe(uncalled)] == results

    def survey(
        self, checks: Checks, mutants: Sequence[str], seconds: float, is_rising: bool = False
    ) -> Surveyed:
        """Run the checks on the function, and then on each mutant.

        Where the survey itself fails, as when it runs out of memory, nothing counts as tried.
        """
        task = self.task
        survey = Survey(
            tuple(checks),
            task.qualified_name,
            tuple(mutants),
            seconds,
            self.file,
            is_rising,
            self.patience,
            self.is_thorough,
        )
        job = job_of(task, self.code, checks)
        own_names = (task.top_name, *task.known)
        entry_points = tuple(name for name in job.entry_points if name in own_names)
        job = replace(job, checks=(survey,), entry_points=entry_points, seconds=SECONDS_FOR_A_SURVEY)
        # Stored runs find their surveys by a digest with this line break.
        (result,) = self.run(replace(job, helpers=f"{job.helpers}\n"))
        surveyed = result.surveyed or Surveyed(())
        is_whole = len(surveyed.observations) == len(checks)
        return surveyed if is_whole else Surveyed((Observation("untried"),) * len(checks))
