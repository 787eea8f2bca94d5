"""The tests that a change broke, and those that were made to give way to it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from specloom.core.review import BlamedTest
from specloom.core.wording import listed
from specloom.pipeline.review.suites import Suites, failure_in, passes_in
from specloom.pipeline.review.twins import Twins, lacks_a_name
from specloom.project.pytest_runner import Case, Report
from specloom.python.codebase import Codebase
from specloom.python.members import case_at


@dataclass(frozen=True)
class Blame:
    """What the project's tests say of a change."""

    broken: Sequence[BlamedTest] = ()
    weakened: Sequence[BlamedTest] = ()
    # Why the tests can't vouch for the change, though none is broken.
    doubt: str = ""
    notes: Sequence[str] = ()


def blame_tests(suites: Suites) -> Blame:
    """Find the broken and the weakened tests. Only a failure that comes twice counts."""
    before, after = suites.before, suites.after
    twins = Twins(suites)
    passed = [case.node for case in before.passing]
    # A test that moved or was renamed is known by its new id.
    passed_by_new_id = {twins.new_id_of(node) or node for node in passed}
    suspects = {node for node in passed_by_new_id if failure_in(after, node)}
    suspects = {node for node in suspects if node.partition("::")[0] in suites.trees.new.paths}
    broken = _confirm_failures(suites, suspects)
    broken_nodes = {test.node for test in broken}
    not_broken = [node for node in passed if (twins.new_id_of(node) or node) not in suspects]
    weakened = _find_weakened(suites, not_broken, twins)

    notes = []
    if suspects - broken_nodes:
        notes.append(
            f"Flaky, since they failed once and then passed: {listed(sorted(suspects - broken_nodes))}."
        )
    blamed = {test.node for test in weakened}
    skipped = [node for node in not_broken if node not in blamed and _fate_of(node, suites) == "skipped"]
    if skipped and not after.fault:
        notes.append(f"These passed before, and are skipped now: {listed(skipped)}.")
    explained = {failure.node for node in suspects if (failure := failure_in(after, node))}
    others = [case for case in after.failing if case.node not in explained]
    old_failures = [case.node for case in others if failure_in(before, case.node)]
    if old_failures:
        notes.append(f"These fail on the old code too: {listed(old_failures)}.")
    new_failures = [case for case in others if case.node not in old_failures]
    return Blame(broken, weakened, _find_doubt(before, after, new_failures), notes)


def _find_doubt(before: Report, after: Report, new_failures: Sequence[Case]) -> str:
    for report, words in ((after, "can't run"), (before, "can't run on the old code")):
        if report.fault:
            return f"the project's tests {words}: {report.fault}"
    if new_failures:
        return f"the new test {new_failures[0].node} fails: {new_failures[0].message}"
    if after.failing and not after.passing:
        return (
            f"none of the project's tests passes. {after.failing[0].node} fails: {after.failing[0].message}"
        )
    return ""


def _confirm_failures(suites: Suites, suspects: Collection[str]) -> list[BlamedTest]:
    """Run the tests again, without the comparison's instruments."""
    if not suspects:
        return []
    alone = suites.rerun({}, suspects)
    # The change may have broken a test through one that runs before it.
    together = alone if all(failure_in(alone, node) for node in suspects) else suites.rerun({})
    broken = []
    for node in sorted(suspects):
        failure = failure_in(together, node)
        if failure:
            broken.append(BlamedTest(node, failure.message, _line_of(suites.trees.new, node)))
    return broken


def _find_weakened(suites: Suites, passed: Sequence[str], twins: Twins) -> list[BlamedTest]:
    """Run the old tests, with their old helpers and settings, on the new code."""
    trees = suites.trees
    changed = set(suites.changed_tests)
    candidates = [node for node in passed if node.partition("::")[0] in suites.affected_files]
    if not candidates or changed.issuperset(trees.old_contents):
        return []
    old_tests = trees.with_old(changed)
    first = suites.rerun(old_tests, {node.partition("::")[0] for node in candidates})
    suspects = []
    for node in candidates:
        failure = failure_in(first, node)
        if failure and not (lacks_a_name(failure) and passes_in(suites.after, twins.twin_of(node))):
            suspects.append(node)
    second = suites.rerun(old_tests, suspects) if suspects else first
    weakened = []
    for node in suspects:
        failure = failure_in(second, node)
        if failure:
            weakened.append(
                BlamedTest(node, failure.message, _line_of(trees.new, node), _fate_of(node, suites))
            )
    return weakened


def _fate_of(node: str, suites: Suites) -> str:
    """Say what became of a test that passed before, supposing that something did."""
    case = suites.after.cases.get(node) or suites.after.cases.get(node.partition("::")[0])
    if case:
        return "skipped" if case.outcome == "skipped" else "edited"
    # If it is still in its file, then a setting or a hook leaves it out.
    return "skipped" if "[" not in node and case_at(suites.trees.new, node) else "deleted"


def _line_of(codebase: Codebase, node: str) -> int:
    test = case_at(codebase, node)
    return test.node.lineno if test else 0
