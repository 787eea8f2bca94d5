"""The verdict on a finished draft, for every command.

`verified` needs five conditions, and each must be shown by a finding that passed. A finding that is missing,
or that could not be established, leaves the result `unverified`.
"""

from dataclasses import dataclass

from specloom.core.advice import advice
from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome, Pytest
from specloom.core.draft import Draft
from specloom.core.finding import Finding, Source
from specloom.core.solution import Condition, Status
from specloom.core.task import Example, Task
from specloom.core.wording import counted

OLD_TESTS = ". If an old test contradicts the request, change it first, or name its file among those to edit."


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str
    # Empty where the status is `failed`.
    conditions: tuple[Condition, ...] = ()


def judge(draft: Draft, unanswered_calls: int = 0, open_question: str = "") -> Verdict:
    """Give the verdict on the draft's best candidate. `unanswered_calls` are those that timed out."""
    best, task = draft.best, draft.task
    if open_question:
        cause = "the model asked a question, and nobody answered it"
        return Verdict("unverified", cause, (Condition("asked_for", False, cause),))
    if best is None or best.flaw:
        return Verdict("failed", _why_nothing_is_usable(best, task, unanswered_calls))
    failure = _why_it_failed(best, task)
    if failure:
        return Verdict("failed", failure)

    conditions = (
        _is_agreed(best, task),
        _is_asked_for(best, task),
        _is_reached(best),
        _is_whole(best),
        _is_general(best),
    )
    for condition in conditions:
        if not condition.holds:
            return Verdict("unverified", condition.detail, conditions)
    reason = conditions[0].detail
    for timing in best.found(Source.SPEED):
        reason += f". It is {timing.got}"
    return Verdict("verified", reason, conditions)


def _is_agreed(best: Candidate, task: Task) -> Condition:
    """The user's pytest passes on the delivered bytes, and the tree that was checked is still the tree."""
    subject = _subject_of(task)
    for finding in best.found(Source.EXAMPLE):
        if not finding.passed:
            return Condition("agreed", False, "a check couldn't be run: " + finding.detail)

    final = _only_finding(best, Source.FINAL_RUN)
    own_tests = len(best.found(Source.OWN_TEST))
    own = ["the model's test" if own_tests == 1 else f"the model's {own_tests:,} tests"] if own_tests else []
    passed = " and ".join(filter(None, [_evidence_in_words(task), *own])) or "its checks"
    if final.is_against:
        return Condition("agreed", False, f"{subject} failed when checked again: " + final.detail)
    if not final.passed:
        return Condition("agreed", False, f"{subject} passed {passed} in the sandbox, but " + final.got)
    tree = _only_finding(best, Source.TREE)
    if not tree.passed:
        return Condition("agreed", False, tree.got)
    others = f", and {final.got}" if final.got else ""
    return Condition("agreed", True, f"{subject} passed {passed}{others}")


def _is_asked_for(best: Candidate, task: Task) -> Condition:
    """The user gave or accepted evidence. For a change, it fails on the old code, or keeps the behaviour."""
    for altered in best.found(Source.OLD_TESTS):
        if not altered.passed:
            remedy = "Agree to that in a terminal, or name those files among the ones to edit"
            return Condition("asked_for", False, f"it changes what old tests check: {altered.got}. {remedy}")
    for claim in best.claims:
        if not claim.passed:
            return Condition("asked_for", False, claim.got)
    if not (best.found(Source.EXAMPLE) or best.claims or best.found(Source.OWN_TEST)):
        return Condition("asked_for", False, _why_there_is_no_evidence(best, task))
    old_code = _only_finding(best, Source.OLD_CODE)
    return Condition("asked_for", old_code.passed, old_code.got)


def _is_reached(best: Candidate) -> Condition:
    """Passing evidence ran every definition that changed."""
    reach = _only_finding(best, Source.REACH)
    return Condition("reached", reach.passed, reach.got)


def _is_whole(best: Candidate) -> Condition:
    """All of the reply that the code needs was applied, and nothing else in its files changed its meaning."""
    omission = best.against(Source.OMISSION)
    if omission:
        cause = omission.got.rstrip(".")
        return Condition("whole", False, f"the code may need a part of the reply that was left out. {cause}")
    applied = _only_finding(best, Source.APPLIED)
    return Condition("whole", applied.passed, applied.got)


def _is_general(best: Candidate) -> Condition:
    """The code doesn't special-case the evidence, and an edit that a search found has a second witness."""
    hard_coding = _only_finding(best, Source.HARD_CODING)
    if hard_coding.is_against:
        cause = "the code hard-codes the answers to its checks, so they show nothing of the general case"
        return Condition("general", False, f"{cause}: `{hard_coding.got}`" if hard_coding.got else cause)
    if not hard_coding.passed:
        return Condition("general", False, hard_coding.got)
    if best.is_lead:
        cause = f"only a search found this edit, so it may pass by chance: {best.auto_fixes}."
        return Condition("general", False, f"{cause} No model agreed with it, so read it before you keep it")
    return Condition("general", True, "the code doesn't special-case the evidence")


def _only_finding(candidate: Candidate, source: Source) -> Finding:
    """Give the candidate's finding from this source. One that is missing shows nothing."""
    for finding in candidate.found(source):
        return finding
    check = source.name.lower().replace("_", " ")
    return Finding(source, Outcome.ERROR, got=f"the check of the {check} was not made")


def _why_nothing_is_usable(best: Candidate | None, task: Task, unanswered_calls: int) -> str:
    flaw = best.flaw if best else None
    if flaw is None and unanswered_calls:
        return advice(
            "the model's server gave no answer in time. Check that it works, or raise {max_seconds}"
        )
    if task.mends_tests and (flaw is None or flaw.outcome is Outcome.EMPTY):
        # Small edits and rewritten lines become candidates only if they pass.
        remedy = advice(" A larger budget may find one, or a stronger model with {escalate}")
        return f"no change that was tried passed {_evidence_in_words(task)}." + remedy
    if flaw is None:
        return "the budget didn't allow one call to the model"
    if task.kind == "change":
        return "no reply could be applied. The model was told: " + flaw.got
    return f"no usable program ({flaw.outcome}): " + flaw.detail


def _why_it_failed(best: Candidate, task: Task) -> str:
    """Say what the candidate is known to get wrong. Empty where nothing is."""
    attempt = task.qualified_name if task.path else "the best attempt"
    for example, finding in zip(task.examples, best.found(Source.EXAMPLE), strict=False):
        if not finding.is_against:
            continue
        # A counterexample to a claim may have become an example since.
        if example.origin in ("property", "reference"):
            return f"{attempt} {_breach_of(example.origin, task)}: " + finding.detail
        if task.path:
            return f"{attempt} fails {'a test of the project' if example.origin == 'tests' else 'an example'}"
        return _why_examples_failed(best, task)

    claim = best.broken_claim
    if claim and claim.source is Source.SPEED:
        return f"{attempt} keeps the behaviour, but " + claim.got
    if claim:
        return f"{attempt} {_breach_of(claim.source.name.lower(), task)}: " + claim.detail

    own_test = best.against(Source.OWN_TEST)
    if own_test:
        return "the model's own test doesn't hold. " + own_test.detail
    final = best.against(Source.FINAL_RUN)
    if final and final.conclusive and not task.path:
        remedy = OLD_TESTS if task.kind == "change" and not task.mends_tests else ""
        return f"{attempt} breaks a test of the project: " + final.detail + remedy
    return ""


def _breach_of(claim: str, task: Task) -> str:
    if claim == "property":
        return "breaks a property"
    return "changes the behaviour" if task.same_behaviour else "disagrees with its reference"


def _why_examples_failed(best: Candidate, task: Task) -> str:
    given = _examples_in_words(task, says_all=False)
    if not best.examples_passed:
        return f"no attempt passed {given}"
    remedy = ". To keep what it mends, name only those tests" if task.mends_tests else ""
    return f"the best attempt passed {best.examples_passed} of {given}{remedy}"


def _why_there_is_no_evidence(best: Candidate, task: Task) -> str:
    if task.path:
        remedy = advice("Give {examples}, {properties} or {like}, or answer its questions in a terminal")
        return f"nothing says what {task.qualified_name} should give. " + remedy
    if task.kind != "change":
        return "the code loads, but you gave no example to check it with " + advice(
            "(add one with {examples})"
        )
    final = _only_finding(best, Source.FINAL_RUN)
    passed = f"the change passes {final.got}, but " if final.passed and final.got else ""
    return f"{passed}nothing checks that it does what you asked " + advice("(give {examples} or {tests})")


def _subject_of(task: Task) -> str:
    if task.path:
        return task.qualified_name
    return "the change" if task.kind == "change" else "the code"


def _evidence_in_words(task: Task) -> str:
    """Name all that the user gave, as in "both of your examples and your property"."""
    parts = [_examples_in_words(task, says_all=True)]
    if task.properties:
        parts.append(_yours(len(task.properties), "property", "properties"))
    if task.reference:
        parts.append("the comparison with its reference")
    if task.same_behaviour:
        parts.append("the comparison with the old code")
    return " and ".join(filter(None, parts))


def _examples_in_words(task: Task, says_all: bool) -> str:
    """Count the examples and tests that the user gave or confirmed. `says_all` adds "both" or "all"."""
    given = [example for example in task.examples if example.origin not in ("property", "reference")]
    tests = sum(map(_tests_in, given))
    examples = sum(not _tests_in(example) for example in given)
    if task.mends_tests:
        return "the failing test" if tests == 1 else f"the {counted(tests, 'failing test')}"
    if says_all and examples > 1 and not tests:
        return "both of your examples" if examples == 2 else f"all {examples:,} of your examples"
    parts = [_yours(tests, "test", "tests"), _yours(examples, "example", "examples")]
    return " and ".join(filter(None, parts))


def _tests_in(example: Example) -> int:
    return len(example.check.nodes) if isinstance(example.check, Pytest) else 0


def _yours(count: int, singular: str, plural: str) -> str:
    if count == 0:
        return ""
    return f"your {singular}" if count == 1 else f"your {count:,} {plural}"
