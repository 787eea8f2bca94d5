"""How many mutants the evidence catches, and which call would add the most to it."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from specloom.core.checks import Evaluate
from specloom.core.observation import Observation
from specloom.core.ports import Choice
from specloom.core.probe import Probe
from specloom.core.solution import Strength
from specloom.inputs.generator import size_of
from specloom.inputs.traits import traits_of
from specloom.spec.answers import choice_of, example_from, is_offerable

# In characters, of a call and its result together. The first stands for the cost of being asked at all.
EFFORT_OF_A_QUESTION, MOST_EFFORT = 10, 160
# A call outside what the examples show may be one that the user has no answer for.
WORTH_OF_AN_EDGE = 0.4
# Beside a mutant. Mutants can't stand for a case that the code has left out.
WORTH_OF_A_TRAIT = 0.3
# Where two programs that pass disagree, one of them is wrong.
WORTH_OF_A_DISPUTE = 10
UNCONFIRMED_SHOWN = 3
Mutants = frozenset[int]


@dataclass(frozen=True)
class Coverage:
    # What the function did on each call for which no result is known.
    unconfirmed: Sequence[tuple[Probe, Observation]]
    # The mutants that each of those calls tells from the function.
    tells: Mapping[Evaluate, Mutants]
    caught: Mutants
    # Those of the examples, and of the calls and results that the user has been shown.
    traits: frozenset[str]
    # Mutants that count although no input tells them apart, as where no input could be made.
    counted: Mutants = frozenset()
    skipped: Mutants = frozenset()
    # The calls on which another program that passes gives something else.
    disputed: Container[Evaluate] = ()

    @property
    def strength(self) -> Strength:
        return Strength(len(self.caught), len(self.caught.union(self.counted, *self.tells.values())))

    def gain_from(self, call: Evaluate) -> int:
        return len(self.tells.get(call, frozenset()) - self.caught - self.skipped)

    def best_question(self) -> tuple[Evaluate, Choice] | None:
        """A crash first. Then the most for the effort: disputes, mutants caught, and new traits."""

        def merit(offer: tuple[Probe, Observation]) -> tuple[bool, float, int]:
            each, did = offer
            new = len({*traits_of(each.call), did.result} - self.traits)
            # A crash on an edge says little, however many mutants don't share it.
            gain = 0 if did.is_crash and each.is_edge else self.gain_from(each.call) + WORTH_OF_A_TRAIT * new
            gain += WORTH_OF_A_DISPUTE * (each.call in self.disputed)
            worth = gain * (WORTH_OF_AN_EDGE if each.is_edge else 1) / _effort(each, did)
            return (
                did.is_crash and not each.is_edge and did.behaviour not in self.traits,
                worth,
                -_effort(each, did),
            )

        best = max((offer for offer in self.unconfirmed if _is_fair(*offer)), key=merit, default=None)
        return best and (best[0].call, _choice(*best))

    def after(self, call: Evaluate, is_confirmed: bool) -> "Coverage":
        """A skipped call's mutants earn no other call a question, since those are mostly of its kind."""
        told = self.tells.get(call, frozenset())
        shown = {did.behaviour for each, did in self.unconfirmed if each.call == call}
        return replace(
            self,
            unconfirmed=[(each, did) for each, did in self.unconfirmed if each.call != call],
            caught=self.caught | told if is_confirmed else self.caught,
            skipped=self.skipped if is_confirmed else self.skipped | told,
            traits=self.traits | {*traits_of(call), *shown},
        )

    def results(self) -> Iterator[str]:
        """As examples, in the order that they would be asked about if each were confirmed. No crashes."""
        coverage = replace(self, unconfirmed=[each for each in self.unconfirmed if not each[1].is_crash])
        while found := coverage.best_question():
            call, choice = found
            yield example_from(choice, choice.options[0]).text.replace("\n", "; ")
            coverage = coverage.after(call, is_confirmed=True)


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


def _choice(each: Probe, did: Observation) -> Choice:
    """With no option where nobody could want what the function did, as when it hangs."""
    choice = choice_of(each.call, did.result)
    return choice if is_offerable(choice.options[0]) else Choice(each.call, ())


def _is_fair(each: Probe, did: Observation) -> bool:
    """A person can work it out, and their answer can become a test."""
    is_short = _effort(each, did) <= MOST_EFFORT
    return did.reached and not did.varies and is_short and (did.is_crash or bool(_choice(each, did).options))


def _effort(each: Probe, did: Observation) -> int:
    # The function's name is no work to read.
    name = len(each.call.expression.partition("(")[0])
    return EFFORT_OF_A_QUESTION + size_of(each.call) - name + len(did.result)
