"""What came of trying a property or a reference on generated inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from specloom.core.advice import advice
from specloom.core.checks import Evaluate, Outcome
from specloom.core.finding import Counterexample, Finding, Source
from specloom.core.observation import Observation
from specloom.core.probe import Probe
from specloom.core.task import Example
from specloom.evidence.surveying import PATIENT_SECONDS, QUICK_SECONDS
from specloom.inputs.generator import Generator

# One input is no more than an example. A `bool` has only two values.
FEWEST_TELLING = 2
NO_EFFECT = "returns nothing and leaves its first argument as it is"
# Runs one call alone, within so many seconds, and gives a counterexample if it is one.
Attempt = Callable[[Evaluate, float], Counterexample | None]


@dataclass(frozen=True)
class Trial:
    text: str
    origin: Literal["property", "reference"]
    # The inputs on which it held, each as a test where it can be one.
    held: dict[Evaluate, Example | None]
    tried: int
    counterexample: Counterexample | None = None
    # The counterexample as a test, where it can be one.
    failing: Example | None = None
    # Why the comparison with a reference shows nothing.
    doubt: str = ""
    # The calls that crash the reference, and not the function.
    unanswered: Sequence[Evaluate] = ()

    def finding(self, name: str, kept: Sequence[Example] = ()) -> Finding:
        """On the function `name`. It is an `error` if the trial showed nothing."""
        is_reference = self.origin == "reference"
        finding = Finding(
            Source.REFERENCE if is_reference else Source.PROPERTY, Outcome.ERROR, claim=self.text
        )
        if found := self.counterexample:
            failing = tuple(filter(None, [self.failing]))
            return Finding(
                finding.source,
                Outcome.WRONG,
                found.call,
                found.expected,
                found.got,
                claim=self.text,
                examples=failing,
            )
        if self.doubt:
            return replace(finding, got=self.doubt)
        if len(self.held) < FEWEST_TELLING:
            cause = "gave an answer" if is_reference else f"got a result from {name}"
            remedy = advice(" Show a typical input with {examples}")
            fact = f"{self.text} {cause} on only {len(self.held)} of {self.tried} inputs."
            return replace(
                finding, got=(fact if self.tried else f"no input could be made for {self.text}.") + remedy
            )
        silent = f", and said nothing on {self.tried - len(self.held)}" * (self.tried > len(self.held))
        got = f"{'agreed' if is_reference else 'held'} on {len(self.held)} inputs{silent}"
        return replace(finding, outcome=Outcome.PASSED, got=got, examples=tuple(kept))


def smallest_failure(
    generator: Generator, failures: Sequence[tuple[Probe, Observation, Counterexample]], attempt: Attempt
) -> tuple[Evaluate, Counterexample] | None:
    """A call that was only slow is no failure. One that is wrong isn't shrunk to one that hangs."""
    for start, observation, seen in sorted(failures, key=lambda each: each[1].state == "hung"):
        if not (confirmed := attempt(start.call, PATIENT_SECONDS)):
            if observation.state == "hung":
                continue
            cause = f"{seen.got}, but not every time: it depends on earlier calls, or on chance"
            return start.call, Counterexample(seen.call, seen.expected, cause)
        found = {start.call: confirmed}

        def fails(
            call: Evaluate, found: dict[Evaluate, Counterexample] = found, like: Counterexample = confirmed
        ) -> bool:
            if (again := attempt(call, QUICK_SECONDS)) and (again.got == "hangs") == (like.got == "hangs"):
                found[call] = again
            return call in found

        smallest = generator.shrunk(start, fails)
        if smallest != start.call and (confirmed.got == "hangs" or smallest not in found):
            again = attempt(smallest, PATIENT_SECONDS)
            return (smallest, again) if again else (start.call, confirmed)
        return smallest, found[smallest]
    return None
