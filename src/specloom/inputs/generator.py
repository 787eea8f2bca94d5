"""Drawing inputs from a seed, and shrinking one that fails.

Inputs go to the sandbox in batches, so they are drawn through Hypothesis's interface for fuzzers, which turns
bytes into a value. Its usual generator would also mix in constants from whatever modules are loaded.
"""

import itertools
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

from specloom.core.checks import Evaluate
from specloom.core.probe import Probe
from specloom.system.settings import open_cache_home

SEED = 0
ORDINARY, WIDE, DRAWS_FOR_EACH = 140, 60, 2
# After so many draws in a row with nothing new, there is little left to find.
MOST_MISSES = 60
ENTROPY_BYTES, LONGEST_CALL = 2_048, 1_000
# The calls of one round of shrinking, the rounds, and the time after which no further round starts.
MOST_SHRINKS, MOST_SHRINKING_ROUNDS, SECONDS_FOR_SHRINKING = 100, 10, 8.0
# One for each process. Hypothesis sets the random state and the recursion limit while it runs, and
# collects all garbage whenever it meets a new thread.
_threads: dict[int, ThreadPoolExecutor] = {}
T = TypeVar("T")
# Makes some calls, and gives those that fail.
FailingAmong = Callable[[Sequence[Evaluate]], Iterable[Evaluate]]


class FailedError(Exception):
    pass


@dataclass(frozen=True)
class Generator:
    # Given whether it is to be wide.
    strategy: Callable[[bool], st.SearchStrategy[Evaluate]]
    # Given what is to be made, and how. A run's journal may have it already.
    remembered: Callable[[object, Callable[[], Sequence[Probe]]], Sequence[Probe]] = lambda what, make: make()

    def inputs(self) -> Sequence[Probe]:
        """List the inputs: the ordinary ones first, and the shortest first among those."""
        return self.remembered("inputs", lambda: _apart(self._drawn))

    def shrunk(self, start: Probe, failing_among: FailingAmong) -> Evaluate:
        """Find the simplest call of the same kind that was seen to fail."""
        return self.remembered(start, lambda: [Probe(self._shrunk(start, failing_among))])[0].call

    def _drawn(self) -> list[Probe]:
        entropies, found = enumerate(_entropies()), dict[Evaluate, Probe]()
        for is_wide, count in ((False, ORDINARY), (True, WIDE)):
            drawn, wanted, misses = list[Evaluate](), len(found) + count, 0
            draw = _test_of(self.strategy(is_wide), drawn.append).hypothesis.fuzz_one_input
            for number, entropy in itertools.islice(entropies, DRAWS_FOR_EACH * count):
                draw(entropy)
                misses += 1
                if drawn and size_of(call := drawn.pop()) <= LONGEST_CALL and call not in found:
                    found[call], misses = Probe(call, is_wide, number), 0
                if len(found) == wanted or misses == MOST_MISSES:
                    break
        return sorted(found.values(), key=lambda probe: (probe.is_edge, size_of(probe.call)))

    def _shrunk(self, start: Probe, failing_among: FailingAmong) -> Evaluate:
        """Shrink in rounds, since Hypothesis asks about one call at a time and the sandbox is slow to reach.

        It is told that each new call passes. Those calls are then made together, and it starts again.
        """
        known, smallest = {start.call: True}, start.call
        end = time.monotonic() + SECONDS_FOR_SHRINKING
        for _ in range(MOST_SHRINKING_ROUNDS if start.draw is not None else 0):
            smallest, untried = _apart(lambda: self._shrink_with(start, known))
            if not untried or time.monotonic() > end:
                break
            failing = set(failing_among(untried))
            known.update({call: call in failing for call in untried})
            if not failing:
                break
        return min([smallest, *(call for call, fails in known.items() if fails)], key=size_of)

    def _shrink_with(self, start: Probe, known: Mapping[Evaluate, bool]) -> tuple[Evaluate, list[Evaluate]]:
        """Shrink as far as what is known allows. Gives the result, and the calls that might go further."""
        entropy = next(itertools.islice(_entropies(), start.draw, None))
        failed, untried = [start.call], dict[Evaluate, None]()

        def attempt(call: Evaluate) -> None:
            if call not in known and len(untried) < MOST_SHRINKS:
                untried[call] = None
            if known.get(call):
                failed.append(call)
                raise FailedError

        test = _test_of(self.strategy(start.is_edge), attempt)
        for step in (lambda: test.hypothesis.fuzz_one_input(entropy), test):
            with suppress(FailedError):
                step()
        return failed[-1], list(untried)


def draw_values(strategy: st.SearchStrategy[T], tries: int, keep: Callable[[T], bool]) -> None:
    """Draw from a strategy, the same values each time, and pass each to `keep` until that returns False."""

    def draw_all() -> None:
        drawn: list[T] = []
        draw = _test_of(strategy, drawn.append).hypothesis.fuzz_one_input
        for entropy in itertools.islice(_entropies(), tries):
            draw(entropy)
            if drawn and not keep(drawn.pop()):
                break

    _apart(draw_all)


def size_of(call: Evaluate) -> int:
    return len(call.setup) + len(call.expression)


def _apart(work: Callable[[], T]) -> T:
    """Do the work in another thread, since Hypothesis refuses to run inside another property test."""
    return _threads.setdefault(os.getpid(), ThreadPoolExecutor(1)).submit(work).result()


def _entropies() -> Iterator[bytes]:
    return map(random.Random(SEED).randbytes, itertools.repeat(ENTROPY_BYTES))


def _test_of(calls: st.SearchStrategy[T], use: Callable[[T], None]) -> Any:
    # Its own caches would otherwise go into the current folder.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(open_cache_home() / "hypothesis"))

    @settings(
        database=InMemoryExampleDatabase(),
        phases=[Phase.reuse, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        report_multiple_bugs=False,
        derandomize=False,
        deadline=None,
    )
    @seed(SEED)
    @given(calls)
    def test(call: T) -> None:
        use(call)

    return test
