"""How many mutants the evidence catches, and which call would add the most to it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from specloom.core.checks import Evaluate
from specloom.core.observation import Observation
from specloom.core.ports import Choice
from specloom.inputs.generator import Input, size_of
from specloom.inputs.traits import traits_of
from specloom.spec.answers import choice_of, is_offerable

# In characters, of a call and its result together. The first stands for the cost of being asked at all.
EFFORT_OF_A_QUESTION, MOST_EFFORT = 10, 160
# A call outside what the examples show may be one that the user has no answer for.
WORTH_OF_AN_EDGE = 0.4
# Beside a mutant. Mutants can't stand for a case that the code has left out.
WORTH_OF_A_TRAIT = 0.3
Mutants = frozenset[int]


@dataclass(frozen=True)
class Strength:
    caught: int = 0
    # A mutant that did the same as the function on every input may be no fault at all, and isn't counted.
    total: int = 0


@dataclass(frozen=True)
class Coverage:
    # What the function did on each call for which no result is known.
    unconfirmed: Sequence[tuple[Input, Observation]]
    # The mutants that each of those calls tells from the function.
    tells: Mapping[Evaluate, Mutants]
    caught: Mutants
    # Those of the examples, and of the calls and results that the user has been shown.
    traits: frozenset[str]

    @property
    def strength(self) -> Strength:
        return Strength(len(self.caught), len(self.caught.union(*self.tells.values())))

    def gain_from(self, call: Evaluate) -> int:
        return len(self.tells.get(call, frozenset()) - self.caught)

    def best_question(self) -> tuple[Evaluate, Choice] | None:
        """A crash first. Then the most for the effort: mutants caught, and traits that no example has."""

        def merit(offer: tuple[Input, Observation]) -> tuple[bool, float, int]:
            each, did = offer
            new = len({*traits_of(each.call), did.result} - self.traits)
            # A crash on an edge says little, however many mutants don't share it.
            gain = 0 if did.is_crash and each.is_edge else self.gain_from(each.call) + WORTH_OF_A_TRAIT * new
            worth = gain * (WORTH_OF_AN_EDGE if each.is_edge else 1) / _effort(each, did)
            return (
                did.is_crash and not each.is_edge and did.result not in self.traits,
                worth,
                -_effort(each, did),
            )

        best = max((offer for offer in self.unconfirmed if _is_fair(*offer)), key=merit, default=None)
        return best and (best[0].call, choice_of(best[0].call, best[1].result))

    def after(self, call: Evaluate, choice: Choice, is_confirmed: bool) -> "Coverage":
        """A skipped call takes with it those that would tell nothing more, which are mostly of its kind."""
        told = self.tells.get(call, frozenset()) - self.caught

        def is_left(other: Evaluate) -> bool:
            is_same = told and not is_confirmed and self.tells.get(other, frozenset()) - self.caught == told
            return other != call and not is_same

        left = [(each, did) for each, did in self.unconfirmed if is_left(each.call)]
        caught = self.caught | told if is_confirmed else self.caught
        return replace(
            self, unconfirmed=left, caught=caught, traits=self.traits | {*traits_of(call), *choice.options}
        )

    def questions(self) -> Iterator[Choice]:
        """As they would be asked, if each were confirmed."""
        coverage = self
        while found := coverage.best_question():
            yield found[1]
            coverage = coverage.after(*found, is_confirmed=True)


def covering(calls: Sequence[Evaluate], tells: Mapping[Evaluate, Mutants], fewest: int) -> list[Evaluate]:
    """A few of the calls, which catch every mutant that they all do."""
    kept, caught = list[Evaluate](), frozenset[int]()
    for _ in calls:
        best = max(calls, key=lambda each: len(tells.get(each, frozenset()) - caught))
        if not tells.get(best, frozenset()) - caught:
            break
        kept, caught = [*kept, best], caught | tells[best]
    spread = [each for each in calls[:: max(1, len(calls) // fewest)] if each not in kept]
    return [*kept, *spread][: max(fewest, len(kept))]


def union_of(groups: Iterable[Mutants]) -> Mutants:
    return frozenset[int]().union(*groups)


def _is_fair(each: Input, did: Observation) -> bool:
    """A person can work it out, and their answer can become a test."""
    is_short = _effort(each, did) <= MOST_EFFORT
    return (
        did.reached
        and not did.varies
        and is_short
        and is_offerable(choice_of(each.call, did.result).options[0])
    )


def _effort(each: Input, did: Observation) -> int:
    # The function's name is no work to read.
    name = len(each.call.expression.partition("(")[0])
    return EFFORT_OF_A_QUESTION + size_of(each.call) - name + len(did.result)
