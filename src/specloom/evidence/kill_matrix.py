"""Which calls kill which mutants: how strong the evidence is, and which call would add the most to it.

A call *kills* a mutant if the mutant does something else on it than the function does.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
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
# By their numbers.
Mutants = frozenset[int]


@dataclass(frozen=True)
class KillMatrix:
    # What the function did on each call for which no result is known.
    unconfirmed: Sequence[tuple[Probe, Observation]]
    # The mutants that each generated call kills.
    killed_by: Mapping[Evaluate, Mutants]
    # The mutants that the evidence kills already.
    caught: Mutants
    # Those of the examples, and of the calls and results that the user has been shown.
    traits: frozenset[str]
    # Mutants that count although no call kills them, as where no input could be made.
    counted: Mutants = frozenset()
    # Those of the calls that the user skipped.
    skipped: Mutants = frozenset()
    # The calls on which another program that passes gives something else.
    disputed: Container[Evaluate] = ()

    @property
    def strength(self) -> Strength:
        return Strength(len(self.caught), len(self.caught.union(self.counted, *self.killed_by.values())))

    def best_question(self) -> tuple[Evaluate, Choice] | None:
        """Choose the call to ask about: a crash first, and then the one that adds the most for the effort."""
        fair = [
            (probe, observation) for probe, observation in self.unconfirmed if _is_fair(probe, observation)
        ]
        if not fair:
            return None
        probe, observation = max(fair, key=lambda pair: self._merit(*pair))
        return probe.call, _choice(probe, observation)

    def after_asking(self, call: Evaluate, is_confirmed: bool) -> "KillMatrix":
        """Take account of a question that was answered or skipped.

        A skipped call's mutants earn no other call a question, since those calls are mostly of its kind.
        """
        traits, unconfirmed = {*self.traits, *traits_of(call)}, []
        for probe, observation in self.unconfirmed:
            if probe.call == call:
                traits.add(observation.behaviour)
            else:
                unconfirmed.append((probe, observation))
        matrix = replace(self, unconfirmed=unconfirmed, traits=frozenset(traits))
        killed = self.killed_by.get(call, frozenset())
        if is_confirmed:
            return replace(matrix, caught=self.caught | killed)
        return replace(matrix, skipped=self.skipped | killed)

    def results(self) -> Iterator[str]:
        """Give the unconfirmed results as examples, the most telling first. Crashes are left out."""
        answered = [
            (probe, observation) for probe, observation in self.unconfirmed if not observation.is_crash
        ]
        matrix = replace(self, unconfirmed=answered)
        while question := matrix.best_question():
            call, choice = question
            yield example_from(choice, choice.options[0]).text.replace("\n", "; ")
            matrix = matrix.after_asking(call, is_confirmed=True)

    def _merit(self, probe: Probe, observation: Observation) -> tuple[bool, float, int]:
        gain = 0.0
        # A crash on an edge says little, however many mutants don't share it.
        if not (observation.is_crash and probe.is_edge):
            new_kills = self.killed_by.get(probe.call, frozenset()) - self.caught - self.skipped
            new_traits = {*traits_of(probe.call), observation.result} - self.traits
            gain = len(new_kills) + WORTH_OF_A_TRAIT * len(new_traits)
        if probe.call in self.disputed:
            gain += WORTH_OF_A_DISPUTE
        if probe.is_edge:
            gain *= WORTH_OF_AN_EDGE
        is_new_crash = observation.is_crash and not probe.is_edge and observation.behaviour not in self.traits
        effort = _effort(probe, observation)
        return is_new_crash, gain / effort, -effort


def pick_killers(
    calls: Sequence[Evaluate], killed_by: Mapping[Evaluate, Mutants], fewest: int
) -> list[Evaluate]:
    """Pick a few calls that kill every mutant that all of them do. Others fill them up to `fewest`."""
    picked: list[Evaluate] = []
    alive = {call: killed_by.get(call, frozenset()) for call in calls}
    while any(alive.values()):
        best = max(calls, key=lambda call: len(alive[call]))
        picked.append(best)
        alive = {call: mutants - alive[best] for call, mutants in alive.items()}
    spread = [call for call in calls[:: max(1, len(calls) // fewest)] if call not in picked]
    return [*picked, *spread][: max(fewest, len(picked))]


def _choice(probe: Probe, observation: Observation) -> Choice:
    """Make the question. It has no option where nobody could want what the function did, as when it hangs."""
    choice = choice_of(probe.call, observation.result)
    return choice if is_offerable(choice.options[0]) else Choice(probe.call, ())


def _is_fair(probe: Probe, observation: Observation) -> bool:
    """Tell whether a person can work a call out, and their answer can become a test."""
    if not observation.reached or observation.varies or _effort(probe, observation) > MOST_EFFORT:
        return False
    return observation.is_crash or bool(_choice(probe, observation).options)


def _effort(probe: Probe, observation: Observation) -> int:
    # The function's name is no work to read.
    name = probe.call.expression.partition("(")[0]
    return EFFORT_OF_A_QUESTION + size_of(probe.call) - len(name) + len(observation.result)
