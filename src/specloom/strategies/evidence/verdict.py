"""What may honestly be said of a finished draft."""

from collections import Counter
from typing import Literal

from specloom.core.advice import advice
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.ports import Choice
from specloom.python.syntax import undefined_names
from specloom.strategies.evidence.disagreements import disagreements
from specloom.strategies.evidence.hard_coded import is_hard_coded

AGREEING_PROGRAMS = 3
CRASHES_SHOWN = 2


def verdict(draft: Draft) -> tuple[Literal["verified", "unverified", "failed"], str]:
    best, total = draft.best, len(draft.task.examples)
    if best is None:
        return "failed", "the budget didn't allow one call to the model"
    if best.flaw:
        return "failed", f"no usable program ({best.flaw.outcome}): " + best.flaw.detail
    if best.broken and best.broken.conclusive:
        return "failed", "the best attempt breaks a test of the project: " + best.broken.detail
    if best.passed != total:
        return "failed", (
            "no attempt passed your example"
            if total == 1
            else f"the best attempt passed {best.passed} of your {total} examples"
        )
    if best.broken:
        return "unverified", "the code failed when checked again: " + best.broken.detail
    if not total:
        return "unverified", (
            advice("the code loads, but you gave no example to check it with (add one with {examples})")
        )
    if best.hard_coded or is_hard_coded(best.code, draft.task):
        return "unverified", "the code passes only by looking your examples up, so they check no general case"
    if omission := next((each for each in best.omissions if each.needed), None):
        return (
            "unverified",
            f"the code may need a part of the reply that was left out. {omission.text}".rstrip("."),
        )
    passed = {1: "your example", 2: "both of your examples"}.get(total, f"all {total} of your examples")
    if best.final and not best.final.passed:
        return "unverified", f"the code passed {passed} in the sandbox, but " + best.final.got
    others = f", and {best.final.got}" if best.final and best.final.got else ""
    return "verified", f"the code passed {passed}{others}"


def caveats(draft: Draft) -> list[str]:
    """What a reader should know of a program that passed."""
    if not (draft.solved and (best := draft.best)):
        return []
    notes = [f"specloom auto-fixed the model's code: {best.auto_fixes}."] if best.auto_fixes else []
    notes += [omission.text for omission in best.omissions]
    notes += best.final.output.splitlines() if best.final else []
    open_choices = disagreements(draft)
    for choice in open_choices:
        own = best.behaviour[[probe.call for probe in draft.probes].index(choice.call)]
        others = " or ".join(option for option in choice.options if option != own)
        notes.append(f"Programs that pass disagree on {choice.text}. This one: {own}. Others: {others}.")
    unmentioned = [each for each in best.crashes if each.call not in {choice.call for choice in open_choices}]
    for probe in sorted(unmentioned, key=lambda probe: probe.edge)[:CRASHES_SHOWN]:
        what = best.behaviour[draft.probes.index(probe)]
        notes.append(f"{Choice(probe.call, ()).text} {what}. If that call is valid, add an example for it.")
    return notes


def loose_ends(draft: Draft) -> list[str]:
    code = draft.best.code if draft.best and draft.solved else ""
    names = [] if "import *" in code else sorted(undefined_names(code) - {*draft.task.known})
    return [f"The code uses {name} without defining it, where no example reaches." for name in names]


def doubted_examples(draft: Draft) -> list[str]:
    """People mistype examples too: say so where different programs pass the rest and agree against one."""
    if draft.solved or len(draft.task.examples) < 2:
        return []
    near_misses = {
        candidate.code: (candidate.results.index(failure), failure.got)
        for candidate in draft.candidates
        if (failure := candidate.failure)
        and failure.outcome is Outcome.WRONG
        and candidate.passed == len(draft.task.examples) - 1
    }
    return [
        f"{count} different programs pass the other examples and give {got} for"
        f" {draft.task.examples[index].text}. Is that example right?"
        for (index, got), count in Counter(near_misses.values()).items()
        if count == len(near_misses) >= AGREEING_PROGRAMS and got
    ]
