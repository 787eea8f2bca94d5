"""Timing changed code against the old, in turns, on small inputs and on large ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from specloom.core.candidate import Candidate
from specloom.core.checks import Evaluate, Outcome
from specloom.core.digest import digest
from specloom.core.finding import Finding, Source
from specloom.core.observation import Observation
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
        old, new = (f"{1000 * median(each):.3g} ms" for each in (self.old, self.new))
        ratio = f"{self.ratio:,.0f}" if self.ratio >= 100 else f"{self.ratio:.{1 if self.ratio >= 2 else 2}f}"
        return f"{ratio} times as fast for {self.what} ({old} before, {new} now)"


def speed_finding(compared: Sequence[Evidence], candidate: Candidate) -> Finding:
    """Something must be clearly faster, and nothing clearly slower on its largest inputs."""
    timings, deciding = list[Timing](), list[Timing]()
    for evidence in compared:
        (trial,), function, old = evidence.trials, evidence.function, evidence.old
        assert old
        small = [each for each, did in evidence.seen if each.call in trial.held and did.state == "returned"]
        starts = [*function.calls.given[:1], *[each.call for each in small if not each.is_edge][-1:]]
        ladders = [
            *(each for call in starts for each in ladders_from(call)),
            *([each] for each in evidence.stated),
        ]
        large = _largest(ladders, old)
        for (call, answer), did in zip(large.items(), _observed(function.surveyor, list(large)), strict=True):
            if found := counterexample_in(call, answer, did, is_exact=True):
                return replace(trial, counterexample=found, failing=example_of(call, answer)).finding(
                    function.member.name
                )
        sizes = {"small": [each.call for each in small], "large": list(large)}
        own = [_timed(size, calls, function, old, candidate) for size, calls in sizes.items() if calls]
        timings, deciding = timings + own, deciding + own[-1:]
    if not timings:
        return Finding(
            Source.SPEED, Outcome.ERROR, got="there was no input to time the change on", claim=CLAIM
        )
    if slower := next((each for each in deciding if each.is_slower), None):
        return Finding(Source.SPEED, Outcome.WRONG, got=f"it is slower: {slower}", claim=CLAIM)
    best = max(timings, key=lambda each: (each.is_faster, each.ratio))
    if not best.is_faster:
        return Finding(
            Source.SPEED, Outcome.WRONG, got=f"it is not clearly faster: {deciding[0]}", claim=CLAIM
        )
    notes = tuple(f"The change is only {each}." for each in timings if each.is_slower)
    return Finding(Source.SPEED, Outcome.PASSED, got=str(best), notes=notes, claim=CLAIM)


def _largest(ladders: Sequence[Sequence[Evaluate]], old: Surveyor) -> dict[Evaluate, Observation]:
    """Of each ladder, the last call that the old code answers in time."""
    found: dict[Evaluate, Observation] = {}
    for ladder in {each[0]: each for each in ladders}.values():
        seen = zip(ladder, old.survey(ladder, (), LONGEST_SECONDS, is_rising=True).observations, strict=True)
        found.update([each for each in seen if each[1].state == "returned" and each[1].is_answer][-1:])
    return found


def _observed(surveyor: Surveyor, calls: Sequence[Evaluate]) -> Sequence[Observation]:
    return surveyor.observe(calls, PATIENT_SECONDS) if calls else ()


def _timed(
    size: str, calls: Sequence[Evaluate], function: UnderTest, old: Surveyor, candidate: Candidate
) -> Timing:
    """Each round is a fresh process, so a cache gains only what it would within one run of a program."""
    calls = [hoisted(each, function.calls.callee).call for each in calls]
    # Watching for the function's name would slow whatever runs before it.
    old, new = (
        replace(each, task=replace(each.task, name="", owner="")) for each in (old, function.surveyor)
    )
    # A job that is in the journal isn't run again, so each round of each candidate is named.
    rounds = [
        [
            _observed(replace(each, prelude=f"# {number} {digest(candidate.patch)}"), calls)
            for each in (old, new)
        ]
        for number in range(ROUNDS)
    ]
    # A call that fails in some round counts in none.
    timed = [
        at for at in range(len(calls)) if all(run[at].state == "returned" for pair in rounds for run in pair)
    ]
    before, after = ([sum(pair[side][at].spent for at in timed) for pair in rounds] for side in (0, 1))
    return Timing(f"{function.member.name} on {size} inputs", before, after)
