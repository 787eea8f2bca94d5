"""Recognising an old test that has only moved, or followed a rename."""

import ast
import re

from specloom.core.cached import cached_property
from specloom.pipeline.review.suites import Suites, passes_in
from specloom.project.pytest_runner import Case
from specloom.python.codebase import Codebase
from specloom.python.members import case_at, members_of, support_of
from specloom.python.syntax import Definition


def lacks_a_name(failure: Case) -> bool:
    """Whether a test fails as it would if what it uses had another name or place."""
    return failure.is_file or failure.failed_with(ImportError, AttributeError)


class Twins:
    """Finds the new test that is an old one, but for its place and the names that the change renamed."""

    def __init__(self, suites: Suites) -> None:
        self._suites, self._old, self._new = suites, suites.trees.old, suites.trees.new

    def twin_of(self, node: str) -> str:
        """The id of the test's twin, which may be its own. Empty if it has none."""
        if node not in self._suites.after.cases:
            return self.new_id_of(node)
        return node if self._outline(self._old, node) == self._outline(self._new, node) else ""

    def is_old(self, node: str) -> bool:
        """Whether a test of the new tree is the twin of one that passed before."""
        if node in self._suites.before.cases:
            return passes_in(self._suites.before, node) and self.twin_of(node) == node
        return node in self._moved

    @cached_property
    def _moved(self) -> set[str]:
        return {self.new_id_of(case.node) for case in self._suites.before.passing}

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
