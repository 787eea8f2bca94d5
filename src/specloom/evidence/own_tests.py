"""The findings on the tests that a model brings with its change, or that are all of its change."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Job, Outcome, Pytest, TryOwnTests
from specloom.core.finding import Finding, Omission, Source
from specloom.core.own_tests import TestsTried, TriedTest
from specloom.core.task import Example, Task
from specloom.core.wording import listed
from specloom.edits.changed_tests import without_members
from specloom.python.codebase import Codebase
from specloom.python.members import case_at
from specloom.runtime.context import Context

# The line of an exception, below the indented lines of its last frame.
RAISED_IN_TRACEBACK = re.compile(
    r'(?m)^([ \t]*)  File ".*", line \d+.*\n(?:\1  .*\n)*\1(?:\w+\.)*(\w+)(?::|$)'
)
# Narrow on purpose. Any other wording is taken for a change of code, unless only test files are named.
OPENS_BY_ASKING_FOR_TESTS = re.compile(
    r"(?i)\W*(?:(?:please|can you|could you|i need|we need|now|also) )*"
    r"(?:(?:write|add|create|generate|improve|increase) (?:(?!and )[\w-]+ ){0,3}|more |unit )?"
    r"(?:tests?(?: cases?)?|coverage)(?: (?:for|of|to|that|which|covering|on|in)\b|\s*(?:[.,:!]|$))"
)
MOST_NAMED = 10


def check_own_tests(candidate: Candidate, task: Task, context: Context) -> Candidate:
    """Find out what a change does to the tests. Of a change that is only tests, keep the good ones."""
    codebase = context.codebase_with(candidate.patch)
    paths = [path for path, _ in candidate.patch.files]
    if not any(codebase.is_test(path) or not path.endswith(".py") for path in paths):
        return candidate

    code = [path for path in paths if not codebase.is_test(path)]
    names_only_tests = task.wants_tests and bool(task.files) and all(map(codebase.is_test, task.files))
    is_only_tests = not code and (names_only_tests or _asks_for_tests(task))
    reported = [kind for _, kind in RAISED_IN_TRACEBACK.findall(task.requirement)]
    check = TryOwnTests("".join(reported[-1:]), on_mutants=is_only_tests)
    (result,) = context.run(Job(candidate.code, (check,)), "own tests", candidate)
    tried = result.tests_tried or TestsTried()
    # A test that was left out earlier may have come back mended.
    nodes = {test.node for test in tried.own}
    omissions = [omission for omission in candidate.found(Source.OMISSION) if omission.test not in nodes]
    candidate = candidate.with_findings(Source.OMISSION, omissions)
    if is_only_tests:
        pruned = _drop_poor_tests(candidate, tried.own, codebase)
        if pruned.patch and pruned.patch != candidate.patch:
            return check_own_tests(pruned, task, context)

    findings = [_finding_on(test, is_only_tests) for test in tried.own]
    candidate = candidate.with_findings(Source.OWN_TEST, findings)
    if tried.own:
        proof = (
            _proof_by_mutants(tried.own) if is_only_tests else _proof_by_old_code(tried.own, check.reported)
        )
        if code and _asks_for_tests(task):
            cause = f"the request is for tests, and the change also alters {listed(code)}"
            proof = Finding(Source.OWN_PROOF, Outcome.ERROR, got=cause)
        elif not (code or is_only_tests):
            remedy = ". If you want only tests, name their file"
            proof = Finding(Source.OWN_PROOF, Outcome.ERROR, got="the model wrote only tests" + remedy)
        candidate = candidate.with_findings(Source.OWN_PROOF, [proof])
    if tried.altered:
        candidate = candidate.with_findings(Source.OLD_TESTS, [_finding_on_old_tests(tried.altered, task)])
    return candidate


def with_own_tests(task: Task, candidate: Candidate) -> Task:
    """Add the model's tests that pass to a task's examples, to look for hard-coding or to try mutants."""
    nodes = [finding.test for finding in candidate.found(Source.OWN_TEST) if finding.passed]
    return replace(
        task, examples=(*task.examples, *(Example(node, Pytest((node,)), "model") for node in nodes))
    )


def _asks_for_tests(task: Task) -> bool:
    """Whether the request is for tests and nothing else. The model's word isn't enough for that."""
    has_more = re.search(r"(?i)\bfix", task.requirement) or RAISED_IN_TRACEBACK.search(task.requirement)
    return task.wants_tests and bool(OPENS_BY_ASKING_FOR_TESTS.match(task.requirement)) and not has_more


def _why_poor(test: TriedTest) -> str:
    if test.state == "fails":
        return f"it fails, which shows a possible bug in the code: {test.failure}"
    if test.state == "flaky":
        return f"it passes only sometimes: {test.failure}"
    if test.state == "broken":
        return f"it is broken: {test.failure}"
    return "no small fault in the code made it fail" if test.catches_mutant is False else ""


def _drop_poor_tests(candidate: Candidate, tests: Sequence[TriedTest], codebase: Codebase) -> Candidate:
    """Take out the new tests that aren't worth keeping, and say why of each. The patch may end up empty."""
    members, omissions = [], list(candidate.found(Source.OMISSION))
    for test in tests:
        member, cause = case_at(codebase, test.node), _why_poor(test)
        if member and cause and not case_at(codebase.unedited, test.node):
            members.append(member)
            omission = Omission(f"{test.node} was left out, since {cause.rstrip('.')}.").finding
            omissions.append(replace(omission, test=test.node, conclusive=test.state == "broken"))
    pruned = without_members(codebase, members)
    if len(members) == len(tests):
        pruned = codebase.original
    diff = pruned.diff.encode(errors="replace").decode()
    return replace(candidate, patch=pruned.patch, code=diff, added=diff).with_findings(
        Source.OMISSION, omissions
    )


def _finding_on(test: TriedTest, is_only_tests: bool) -> Finding:
    cause = _why_poor(test) if is_only_tests else test.failure
    if not cause and test.state == "passes":
        return Finding(Source.OWN_TEST, Outcome.PASSED, test.node)
    # A test that is all that was asked for, and that fails, may well be right. It isn't to be mended.
    is_own_fault = not (is_only_tests and test.state == "fails")
    return Finding(Source.OWN_TEST, Outcome.WRONG, test.node, got=cause, conclusive=is_own_fault)


def _finding_on_old_tests(altered: Sequence[str], task: Task) -> Finding:
    """To name a file is to agree that its tests change, unless new tests are to go there."""
    agreed = () if _asks_for_tests(task) else task.files
    unnamed = [name for name in altered if name.partition("::")[0] not in agreed]
    if unnamed:
        return Finding(Source.OLD_TESTS, Outcome.ERROR, got=listed(unnamed, MOST_NAMED))
    note = f"It changes old tests in the files that you named: {listed(altered, MOST_NAMED)}."
    return Finding(Source.OLD_TESTS, Outcome.PASSED, notes=(note,))


def _proof_by_mutants(tests: Sequence[TriedTest]) -> Finding:
    unknown = [test.node for test in tests if not test.catches_mutant]
    if unknown:
        cause = f"it isn't known whether {listed(unknown)} would catch any fault"
        return Finding(Source.OWN_PROOF, Outcome.ERROR, got=cause)
    got = "no code changed, and each new test passes steadily and catches a mutant"
    return Finding(Source.OWN_PROOF, Outcome.PASSED, got=got)


def _proof_by_old_code(tests: Sequence[TriedTest], reported: str) -> Finding:
    """Look for a test that runs the change, and that fails without it for the reason that the user gave."""
    cause = "none of the model's tests fails on the old code by itself, so they don't show what changed"
    for test in tests:
        if not test.failure_before:
            continue
        if not test.runs_change:
            cause = f"{test.node} fails on the old code, but runs none of the code that changed"
        elif test.catches_mutant is False:
            cause = f"{test.node} needs a new name, but passes whatever the new code gives"
        elif not test.fails_as_reported:
            cause = f"{test.node} fails on the old code, but not with the {reported} of the traceback"
        else:
            first_line = test.failure_before.partition("\n")[0]
            got = (
                f"{test.node} fails on the old code ({textwrap.shorten(first_line, 160, placeholder=' ...')})"
            )
            return Finding(Source.OWN_PROOF, Outcome.PASSED, test.node, got=got, notes=(f"{got}.",))
    return Finding(Source.OWN_PROOF, Outcome.ERROR, got=cause)
