"""What may honestly be said of a finished draft."""

from collections import Counter

from specloom.core.advice import advice
from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.finding import Finding, Source
from specloom.core.solution import ExampleResult, Status
from specloom.core.task import Task
from specloom.evidence.disagreements import disagreements
from specloom.python.syntax import undefined_names

AGREEING_PROGRAMS = 3
CRASHES_SHOWN = 2
FAILURES = {
    "example": "fails an example",
    "property": "breaks a property",
    "reference": "disagrees with its reference",
}


def verdict(draft: Draft) -> tuple[Status, str]:
    best, task = draft.best, draft.task
    if best is None:
        return "failed", "the budget didn't allow one call to the model"
    if best.flaw:
        return "failed", f"no usable program ({best.flaw.outcome}): " + best.flaw.detail
    broken, total = best.against(Source.FINAL_RUN), len(task.examples)
    if broken and broken.conclusive:
        return "failed", "the best attempt breaks a test of the project: " + broken.detail
    if claim := broken_claim(best, task):
        return "failed", claim
    if best.examples_passed != total:
        return "failed", (
            "no attempt passed your example"
            if total == 1
            else f"the best attempt passed {best.examples_passed} of your {total} examples"
        )
    if broken:
        return "unverified", "the code failed when checked again: " + broken.detail
    if idle := next((each for each in best.claims if not each.passed), None):
        return "unverified", idle.got
    if not (total or best.claims):
        remedy = advice("(add one with {examples})")
        return "unverified", "the code loads, but you gave no example to check it with " + remedy
    if best.against(Source.HARD_CODING):
        return "unverified", "the code hard-codes your examples' answers, so they check no general case"
    if omission := best.against(Source.OMISSION):
        cause = omission.got.rstrip(".")
        return "unverified", f"the code may need a part of the reply that was left out. {cause}"
    given = sum(each.origin not in FAILURES for each in task.examples)
    examples = {1: "your example", 2: "both of your examples"}.get(given, f"all {given} of your examples")
    passed = " and ".join([*[examples] * bool(given), *claims_in_words(task)])
    final = next(iter(best.found(Source.FINAL_RUN)), None)
    if final and not final.passed:
        return "unverified", f"the code passed {passed} in the sandbox, but " + final.got
    others = f", and {final.got}" if final and final.got else ""
    return "verified", f"the code passed {passed}{others}"


def broken_claim(best: Candidate, task: Task) -> str:
    """In words, where that is its failure. A counterexample may have become an example since."""
    failure, at = best.failure, best.failed_example
    origin = task.examples[at].origin if at is not None else failure.source.name.lower() if failure else ""
    if not failure or origin not in ("property", "reference", "speed"):
        return ""
    if origin == "speed":
        return "the best attempt keeps the behaviour, but " + failure.got
    verb = "changes the behaviour" if origin == "reference" and task.same_behaviour else FAILURES[origin]
    return f"the best attempt {verb}: " + failure.detail


def claims_in_words(task: Task) -> list[str]:
    count = len(task.properties)
    parts = {
        "your property" if count == 1 else f"your {count} properties": count,
        "the comparison with its reference": task.reference,
        "the comparison with the old code": task.same_behaviour,
    }
    return [words for words, is_there in parts.items() if is_there]


def claim_row(finding: Finding) -> ExampleResult:
    origin = "property" if finding.source is Source.PROPERTY else "reference"
    return ExampleResult(finding.claim, origin, finding.passed, finding.detail)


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
    mentioned = {choice.text for choice in open_choices}
    # The first of each kind is the shortest, and an ordinary one if there is any.
    kinds = {each.got: each for each in reversed(best.crashes) if each.test not in mentioned}
    notes += [
        crash_note(each.test, each.got)
        for each in sorted(kinds.values(), key=best.crashes.index)[:CRASHES_SHOWN]
    ]
    return notes


def crash_note(call: str, behaviour: str) -> str:
    did = "is slow, or hangs" if behaviour == "hangs" else behaviour
    return f"{call} {did}. If that call is valid, add an example for it."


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
