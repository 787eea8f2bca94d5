"""What came of trying a property or a reference on generated inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from specloom.core.checks import Evaluate
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.task import Example
from specloom.inputs.generator import Generator, Input
from specloom.strategies.evidence.surveying import PATIENT_SECONDS, QUICK_SECONDS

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
    # Whatever the reference does, no call shows it.
    is_blind: bool = False


def smallest_failure(
    generator: Generator, failures: Sequence[tuple[Input, Observation, Counterexample]], attempt: Attempt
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
        is_sure = smallest == start.call or confirmed.got != "hangs" or attempt(smallest, PATIENT_SECONDS)
        return (smallest, found[smallest]) if is_sure else (start.call, confirmed)
    return None
