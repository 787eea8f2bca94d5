"""What may honestly be said of a finished draft."""

from collections import Counter
from typing import Literal

from specloom.core.advice import advice
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.python.syntax import undefined_names
from specloom.strategies.evidence.disagreements import disagreements
from specloom.strategies.evidence.probing import with_hard_coding

AGREEING_PROGRAMS = 3
CRASHES_SHOWN = 2


def verdict(draft: Draft) -> tuple[Literal["verified", "unverified", "failed"], str]:
    best, total = draft.best, len(draft.task.examples)
    if best is None:
        return "failed", "the budget didn't allow one call to the model"
    if best.flaw:
        return "failed", f"no usable program ({best.flaw.outcome}): " + best.flaw.detail
    broken = best.against(Source.FINAL_RUN)
    if broken and broken.conclusive:
        return "failed", "the best attempt breaks a test of the project: " + broken.detail
    if best.examples_passed != total:
        return "failed", (
            "no attempt passed your example"
            if total == 1
            else f"the best attempt passed {best.examples_passed} of your {total} examples"
        )
    if broken:
        return "unverified", "the code failed when checked again: " + broken.detail
    if not total:
        remedy = advice("(add one with {examples})")
        return "unverified", "the code loads, but you gave no example to check it with " + remedy
    # Not every strategy looks for this itself.
    if with_hard_coding(best, draft.task).against(Source.HARD_CODING):
        return "unverified", "the code hard-codes your examples' answers, so they check no general case"
    if omission := best.against(Source.OMISSION):
        cause = omission.got.rstrip(".")
        return "unverified", f"the code may need a part of the reply that was left out. {cause}"
    passed = {1: "your example", 2: "both of your examples"}.get(total, f"all {total} of your examples")
    final = next(iter(best.found(Source.FINAL_RUN)), None)
    if final and not final.passed:
        return "unverified", f"the code passed {passed} in the sandbox, but " + final.got
    others = f", and {final.got}" if final and final.got else ""
    return "verified", f"the code passed {passed}{others}"


def caveats(draft: Draft) -> list[str]:
    """What a reader should know of a program that passed."""
    if not (draft.solved and (best := draft.best)):
        return []
    notes = [f"specloom auto-fixed the model's code: {best.auto_fixes}."] if best.auto_fixes else []
    notes += [note for finding in best.findings for note in finding.notes]
    open_choices = disagreements(draft)
    for choice in open_choices:
        own = best.behaviour[[probe.call for probe in draft.probes].index(choice.call)]
        others = " or ".join(option for option in choice.options if option != own)
        notes.append(f"Programs that pass disagree on {choice.text}. This one: {own}. Others: {others}.")
    unmentioned = [each for each in best.crashes if each.test not in {choice.text for choice in open_choices}]
    for crash in sorted(unmentioned, key=lambda each: not each.conclusive)[:CRASHES_SHOWN]:
        notes.append(f"{crash.test} {crash.got}. If that call is valid, add an example for it.")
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
        candidate.code: (candidate.failed_example, failure.counterexample.got)
        for candidate in draft.candidates
        if (failure := candidate.failure)
        and failure.outcome is Outcome.WRONG
        and failure.counterexample
        and candidate.failed_example is not None
        and candidate.examples_passed == len(draft.task.examples) - 1
    }
    return [
        f"{count} different programs pass the other examples and give {got} for"
        f" {draft.task.examples[index].text}. Is that example right?"
        for (index, got), count in Counter(near_misses.values()).items()
        if count == len(near_misses) >= AGREEING_PROGRAMS and got
    ]
