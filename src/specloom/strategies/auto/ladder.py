"""`auto`: the cheapest thing first, a stop at the first program that the evidence supports."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from specloom.core.candidate import Candidate
from specloom.core.draft import Draft
from specloom.evidence.probing import probed, weighed, with_probes
from specloom.python.edits import shape
from specloom.runtime.context import Context
from specloom.strategies.auto.patch_search import auto_fixed, examples_suffice, patched
from specloom.strategies.auto.rungs import Rung
from specloom.strategies.auto.steps import checked_step
from specloom.strategies.shared.verify import caught_up
from specloom.strategies.shared.writing import PrefillVariant, write_beside

# How many more candidates to look at once one passes but leaves doubt.
SECOND_OPINIONS = 4


@dataclass(frozen=True)
class FirstTry:
    # What a small model's ladder begins with.
    next_samples: Sequence[PrefillVariant]

    def __call__(self, draft: Draft, context: Context) -> Draft:
        if draft.task.kind == "step":
            return checked_step(draft, context)
        first = write_beside(draft, context, self.next_samples if _only_samples(context) else ())
        return draft.with_candidate(replace(first, rung="greedy"))


@dataclass(frozen=True)
class Climb:
    """Tries rung after rung. Each class of model has its own ladder."""

    small: Sequence[Rung]
    large: Sequence[Rung]
    # What is tried on each candidate without the model.
    auto_fixes: bool = True
    searches: bool = True
    probes: bool = True

    def __call__(self, draft: Draft, context: Context) -> Draft:
        if draft.task.kind == "step" or not draft.candidates:
            return draft
        search = LadderSearch(self, draft, context)
        search.consider(draft.candidates[0])
        search.draft = weighed(caught_up(search.draft, context), context, self.probes)
        return search.until(is_supported)

    def ladder(self, context: Context) -> Sequence[Rung]:
        return self.small if _only_samples(context) else self.large


def _only_samples(context: Context) -> bool:
    # A base model can only be sampled.
    return context.options.completion or context.policy.model_class == "small"


def is_supported(draft: Draft) -> bool:
    if not (draft.passing and (best := draft.best)):
        return False
    if len(draft.candidates) - draft.candidates.index(draft.passing[0]) > SECOND_OPINIONS:
        return True
    if any(crash.conclusive for crash in best.crashes):
        return False
    return bool(draft.task.examples or best.claims) or not draft.probes or draft.support(best) > 1


@dataclass
class LadderSearch:
    climb: Climb
    draft: Draft
    context: Context
    # Patches that pass too few examples to be believed alone, by what they give on the probes.
    _held_back: dict[tuple[str, ...], str] = field(default_factory=dict)

    def until(self, enough: Callable[[Draft], bool]) -> Draft:
        with self.context.within_allowance():
            for rung in self.climb.ladder(self.context):
                # A counterexample changes the prompt, so the rung starts again.
                examples = None
                while examples != self.draft.task.examples and not enough(self.draft):
                    examples = self.draft.task.examples
                    self._try(rung, enough)
        return self.draft

    def consider(self, candidate: Candidate) -> None:
        """Add what auto-fixes and patch search make of a candidate."""
        task, context = self.draft.task, self.context
        if self.draft.passing and candidate.failure:
            return
        fixed = auto_fixed(candidate, task, context) if self.climb.auto_fixes else candidate
        patch = patched(fixed, task, context) if task.examples and self.climb.searches else None
        if patch and (examples_suffice(task) or task.reference or self._is_seconded(patch)):
            fixed = patch
        if fixed is not candidate:
            context.note("step", "auto-fix", fixed.auto_fixes)
            self._add(fixed)

    def _add(self, candidate: Candidate) -> None:
        self.draft = weighed(self.draft.with_candidate(candidate), self.context, self.climb.probes)

    def _try(self, rung: Rung, enough: Callable[[Draft], bool]) -> None:
        name, repeats = rung.name, 0
        seen = {shape(each.code) for each in self.draft.candidates}
        with (
            self.context.while_affordable(name),
            closing(rung.candidates(self.draft, self.context)) as candidates,
        ):
            for candidate in (replace(each, rung=name) for each in candidates):
                self._add(candidate)
                repeats = repeats + 1 if shape(candidate.code) in seen else 0
                if not repeats:
                    seen.add(shape(candidate.code))
                    self.consider(candidate)
                known, self.draft = self.draft, caught_up(self.draft, self.context)
                if self.draft is not known or enough(self.draft):
                    return
                if repeats >= rung.repeats:
                    self.context.note("step", name, "it only repeats itself, so it was dropped")
                    return

    def _is_seconded(self, patch: Candidate) -> bool:
        """A patch of a different program gives the same on every probe, and not one answer to all."""
        self.draft = with_probes(self.draft, patch, self.context) if self.climb.probes else self.draft
        patch = probed(patch, self.draft, self.context)
        if len(set(patch.behaviour)) < 2 or any(crash.conclusive for crash in patch.crashes):
            return False
        return self._held_back.setdefault(patch.behaviour, shape(patch.code)) != shape(patch.code)
