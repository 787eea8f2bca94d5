"""Timing changed code against the old, in turns, on small inputs and on large ones."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from specloom.core.candidate import Candidate
from specloom.core.checks import Evaluate, Outcome
from specloom.core.digest import digest
from specloom.core.finding import Finding, Source
from specloom.core.observation import Observation
from specloom.core.probe import Probe
from specloom.evidence.gathering import Evidence
from specloom.evidence.references import counterexample_in, example_of
from specloom.evidence.surveying import PATIENT_SECONDS, Surveyor
from specloom.evidence.under_test import UnderTest
from specloom.inputs.enlarging import ladders_from
from specloom.inputs.hoisting import hoisted

# By chance alone, all five runs of one version beat all five of the other once in 252 times.
ROUNDS, LEAST_RATIO = 5, 1.2
# For the old code, on each of the large inputs.
LONGEST_SECONDS = 0.2
CLAIM = "faster"


@dataclass(frozen=True)
class Timing:
    # Such as `median on large inputs`.
    what: str
    old: Sequence[float]
    new: Sequence[float]

    @property
    def ratio(self) -> float:
        return median(self.old) / median(self.new) if min(self.new) else 1.0

    @property
    def is_faster(self) -> bool:
        return max(self.new) < min(self.old) and self.ratio >= LEAST_RATIO

    @property
    def is_slower(self) -> bool:
        return min(self.new) > max(self.old) and self.ratio <= 1 / LEAST_RATIO

    def __str__(self) -> str:
        if self.ratio >= 100:
            ratio = f"{self.ratio:,.0f}"
        else:
            ratio = f"{self.ratio:.1f}" if self.ratio >= 2 else f"{self.ratio:.2f}"
        old, new = 1000 * median(self.old), 1000 * median(self.new)
        return f"{ratio} times as fast for {self.what} ({old:.3g} ms before, {new:.3g} ms now)"


def compare_speed(compared: Sequence[Evidence], candidate: Candidate) -> Finding:
    """Time each changed function against its old version.

    To pass, something must be clearly faster, and no function clearly slower on its largest inputs. A wrong
    result on a large input is a finding against the behaviour instead.
    """
    timings: list[Timing] = []
    on_largest: list[Timing] = []
    for evidence in compared:
        (trial,), function, old = evidence.trials, evidence.function, evidence.old
        assert old
        small = [
            probe
            for probe, observation in evidence.seen
            if probe.call in trial.held and observation.state == "returned"
        ]
        large = _find_large_calls(_ladders_for(evidence, small), old)
        observations = function.surveyor.observe(list(large), PATIENT_SECONDS) if large else ()
        for (call, answer), observation in zip(large.items(), observations, strict=True):
            if counterexample := counterexample_in(call, answer, observation, is_exact=True):
                failed = replace(trial, counterexample=counterexample, failing=example_of(call, answer))
                return failed.finding(function.member.name)
        if small:
            timings.append(_time_both("small", [probe.call for probe in small], function, old, candidate))
        if large:
            timings.append(_time_both("large", list(large), function, old, candidate))
        if small or large:
            on_largest.append(timings[-1])
    return _judge_timings(timings, on_largest)


def _judge_timings(timings: Sequence[Timing], on_largest: Sequence[Timing]) -> Finding:
    finding = Finding(Source.SPEED, Outcome.WRONG, claim=CLAIM)
    if not timings:
        return replace(finding, outcome=Outcome.ERROR, got="there was no input to time the change on")
    for timing in on_largest:
        if timing.is_slower:
            return replace(finding, got=f"it is slower: {timing}")
    best = max(timings, key=lambda timing: (timing.is_faster, timing.ratio))
    if not best.is_faster:
        return replace(finding, got=f"it is not clearly faster: {on_largest[0]}")
    notes = tuple(f"The change is only {timing}." for timing in timings if timing.is_slower)
    return replace(finding, outcome=Outcome.PASSED, got=str(best), notes=notes)


def _ladders_for(evidence: Evidence, small: Sequence[Probe]) -> list[Sequence[Evaluate]]:
    """Make series of ever larger calls, from the first example and the longest ordinary input."""
    ordinary = [probe.call for probe in small if not probe.is_edge]
    ladders: list[Sequence[Evaluate]] = []
    for call in (*evidence.function.calls.given[:1], *ordinary[-1:]):
        ladders += ladders_from(call)
    # The user's own examples may be large already.
    return ladders + [[call] for call in evidence.stated]


def _find_large_calls(ladders: Sequence[Sequence[Evaluate]], old: Surveyor) -> dict[Evaluate, Observation]:
    """Take from each ladder the last call that the old code answers in time, with that answer."""
    found: dict[Evaluate, Observation] = {}
    for ladder in {ladder[0]: ladder for ladder in ladders}.values():
        answers = old.survey(ladder, (), LONGEST_SECONDS, is_rising=True).observations
        for call, answer in zip(reversed(ladder), reversed(answers), strict=True):
            if answer.state == "returned" and answer.is_answer:
                found[call] = answer
                break
    return found


def _time_both(
    size: str, calls: Sequence[Evaluate], function: UnderTest, old: Surveyor, candidate: Candidate
) -> Timing:
    """Time the old and the new function on some calls, in turns.

    Each round is a fresh process, so a cache gains only what it would within one run of a program.
    """
    calls = [hoisted(call, function.calls.callee).call for call in calls]

    def run_round(surveyor: Surveyor, number: int) -> Sequence[Observation]:
        # Watching for the function's name would slow whatever runs before it.
        unwatched = replace(surveyor.task, name="", owner="")
        # A job that is in the journal isn't run again, so each round of each candidate is named.
        label = f"# {number} {digest(candidate.patch)}"
        return replace(surveyor, task=unwatched, prelude=label).observe(calls, PATIENT_SECONDS)

    old_rounds, new_rounds = [], []
    for number in range(ROUNDS):
        old_rounds.append(run_round(old, number))
        new_rounds.append(run_round(function.surveyor, number))
    # A call that fails in some round counts in none.
    by_call = zip(*old_rounds, *new_rounds, strict=True)
    counts = [
        all(observation.state == "returned" for observation in observations) for observations in by_call
    ]

    def seconds_in(observations: Sequence[Observation]) -> float:
        return sum(observation.spent for observation in itertools.compress(observations, counts))

    what = f"{function.member.name} on {size} inputs"
    return Timing(what, list(map(seconds_in, old_rounds)), list(map(seconds_in, new_rounds)))
