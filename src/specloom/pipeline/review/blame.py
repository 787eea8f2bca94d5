"""The tests that a change broke, and those that were made to give way to it."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from specloom.core.cached import cached_property
from specloom.core.review import BlamedTest
from specloom.core.wording import listed
from specloom.pipeline.review.suites import Suites, failure_in, passes_in
from specloom.project.pytest_runner import Case, Report
from specloom.python.codebase import Codebase
from specloom.python.members import case_at, members_of, support_of
from specloom.python.syntax import Definition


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
    twins = _Twins(suites)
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


def _find_weakened(suites: Suites, passed: Sequence[str], twins: "_Twins") -> list[BlamedTest]:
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
        if failure and not (_lacks_a_name(failure) and passes_in(suites.after, twins.twin_of(node))):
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


def _lacks_a_name(failure: Case) -> bool:
    return failure.is_file or failure.failed_with(ImportError, AttributeError)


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


class _Twins:
    """Finds the new test that is an old one, but for its place and the names that the change renamed."""

    def __init__(self, suites: Suites) -> None:
        self._suites, self._old, self._new = suites, suites.trees.old, suites.trees.new

    def twin_of(self, node: str) -> str:
        """The id of the test's twin, which may be its own. Empty if it has none."""
        if node not in self._suites.after.cases:
            return self.new_id_of(node)
        return node if self._outline(self._old, node) == self._outline(self._new, node) else ""

    def new_id_of(self, node: str) -> str:
        """The id of the twin of a test that is no longer collected under its own. Empty if it has none."""
        if node in self._suites.after.cases or not self._arrivals:
            return ""
        outline = self._outline(self._old, node)
        return self._arrivals.get((outline, node.partition("[")[2]), "") if outline else ""

    @cached_property
    def _arrivals(self) -> dict[tuple[str, str], str]:
        """The tests whose ids are new, by their outline and their parameters."""
        nodes = [node for node in self._suites.after.cases if node not in self._suites.before.cases]
        return {(self._outline(self._new, node), node.partition("[")[2]): node for node in nodes}

    @cached_property
    def _renamed(self) -> set[str]:
        """The names of the changed modules, and those that the change took away or brought."""
        names: set[str] = set()
        for path in self._suites.trees.changed_code:
            old = {member.own_name for member in members_of(self._old, path)}
            new = {member.own_name for member in members_of(self._new, path)}
            if old != new:
                names.update(old ^ new, path.removesuffix(".py").split("/"))
        return names

    def _outline(self, codebase: Codebase, node: str) -> str:
        """The code of a test and its helpers, without its own name, its layout, or any renamed name."""
        test = case_at(codebase, node)
        if not (test and isinstance(test.node, Definition)):
            return ""
        blanks = {*self._renamed, test.own_name}
        text = "\n".join(ast.unparse(member.node) for member in (test, *support_of(codebase, test)))
        text = re.sub(r"\w+", lambda word: "_" if word[0] in blanks else word[0], text)
        # A module's dotted name may have grown or shrunk.
        return re.sub(r"\b_(\._\b)+", "_", text)
