"""What may honestly be said of a change."""

from specloom.core.advice import advice
from specloom.core.checks import Outcome, Pytest
from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.core.solution import Status
from specloom.core.task import LEARNT, Task
from specloom.evidence.verdict import broken_claim, claims_in_words

OLD_TESTS = " If an old test contradicts the request, change it first, or name its file among those to edit."


def change_verdict(draft: Draft, is_fix: bool) -> tuple[Status, str]:
    best, task = draft.best, draft.task
    if is_fix and (best is None or (best.flaw and best.flaw.outcome is Outcome.EMPTY)):
        # Small edits and rewritten lines become candidates only if they pass.
        return "failed", f"no change that was tried passed {_counted(task, is_fix)}." + advice(
            " A larger budget may find one, or a stronger model with {escalate}"
        )
    if best is None:
        return "failed", "the budget didn't allow one call to the model"
    if best.flaw:
        return "failed", "no reply could be applied. The model was told: " + best.flaw.got
    if claim := broken_claim(best, task):
        return "failed", claim
    if best.examples_passed != len(task.examples):
        some = (
            f"the best attempt passed only {best.examples_passed} of "
            if best.examples_passed
            else "no attempt passed "
        )
        remedy = ". To keep what it mends, name only those tests" * bool(is_fix and best.examples_passed)
        return "failed", some + _counted(task, is_fix) + remedy
    broken = best.against(Source.FINAL_RUN)
    if broken and broken.conclusive:
        return (
            "failed",
            "the best attempt breaks a test of the project: "
            + broken.detail
            + f".{OLD_TESTS}" * (not is_fix),
        )
    if broken:
        return "unverified", "the change failed when checked again: " + broken.detail
    if special := best.against(Source.HARD_CODING):
        return "unverified", f"the only change that passed seems to special-case the tests: `{special.got}`"
    final = next(iter(best.found(Source.FINAL_RUN)), None)
    if idle := next((each for each in best.claims if not each.passed), None):
        return "unverified", idle.got
    if not (task.examples or best.claims):
        said = f"the change passes {final.got}, but " if final and final.passed and final.got else ""
        return "unverified", f"{said}nothing checks that it does what you asked " + advice(
            "(give {examples} or {tests})"
        )
    if not (final and final.passed):
        return "unverified", f"the change passed {_counted(task, is_fix)} in the sandbox, but " + (
            final.got if final else ""
        )
    passed = f"the change passed {_counted(task, is_fix)}" + f", and {final.got}" * bool(final.got)
    return "verified", ". It is ".join([passed, *(each.got for each in best.found(Source.SPEED))])


def _counted(task: Task, is_fix: bool) -> str:
    tests = sum(len(each.check.nodes) for each in task.examples if isinstance(each.check, Pytest))
    examples = sum(not isinstance(each.check, Pytest) and each.origin not in LEARNT for each in task.examples)
    nouns = {"failing test" if is_fix else "test": tests, "example": examples}
    counts = [f"{count:,} {noun}s" if count > 1 else noun for noun, count in nouns.items() if count]
    given = [f"{'the' if is_fix else 'your'} {' and '.join(counts)}"] * bool(counts)
    return " and ".join([*given, *claims_in_words(task)])


def change_notes(draft: Draft) -> list[str]:
    if not (draft.solved and (best := draft.best)):
        return []
    searched = [f"Found by trying small edits, without the model: {best.auto_fixes}."] * bool(best.auto_fixes)
    return [*searched, *(note for finding in best.findings for note in finding.notes)]
