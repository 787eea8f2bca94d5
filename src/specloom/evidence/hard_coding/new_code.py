"""The code that a candidate answers for, and a way to run its evidence on altered copies of that code."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from specloom.core.cached import cached_property
from specloom.core.candidate import Candidate
from specloom.core.checks import CheckResult, Evaluate
from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.core.observation import Observation
from specloom.core.patch import LONE_FILE, Patch
from specloom.core.task import Task
from specloom.evidence.functions import function_changed, runner_of
from specloom.evidence.gathering import Evidence, evidence_on
from specloom.evidence.hard_coding.constants import GivenValues
from specloom.evidence.under_test import Run
from specloom.python.codebase import NO_FILES, Codebase
from specloom.python.definitions import find_definition
from specloom.python.members import Member, member_at, member_named, members_of, touched, used_by
from specloom.python.syntax import Function, mentioned, module_of
from specloom.runtime.context import Context
from specloom.spec.jobs import job_for

# Parsed files by their paths, which may be altered freely.
Trees = Mapping[str, ast.Module]


@dataclass(frozen=True)
class NewCode:
    """A change answers for what it touches, `check` for one function, and `solve` for its whole program.

    This class is the only place that tells those apart.
    """

    candidate: Candidate
    draft: Draft
    context: Context

    @property
    def task(self) -> Task:
        return self.draft.task

    @property
    def is_delivered(self) -> bool:
        """Whether a model wrote it for a user, rather than for a benchmark, or a user for themselves."""
        return self._is_change or (self.task.has_final_run and not self.task.path)

    @cached_property
    def given(self) -> GivenValues:
        return GivenValues(self.task, self.context.codebase_with(self.candidate.patch))

    @cached_property
    def codebase(self) -> Codebase:
        """The files that hold the new code. Their originals hold what it doesn't answer for."""
        if self._is_change:
            return self.context.codebase_with(self.candidate.patch)
        program = NO_FILES
        if self.is_delivered and self.task.preamble:
            program = Codebase([LONE_FILE], lambda path: self.task.preamble.encode(errors="replace"))
        return program.with_patch(Patch.alone(self.candidate.code))

    @cached_property
    def members(self) -> list[Member]:
        """The functions and other statements that it answers for. A class is there as its parts."""
        members = []
        if self.task.path:
            members = [self._own_function] if self._own_function else []
            for member in members:
                members += [used for used in used_by(self.codebase, member) if used not in members]
        elif self._is_change:
            for path in self._paths:
                members += touched(self.codebase, path)
        else:
            members = members_of(self.codebase, LONE_FILE)
        return [member for member in members if not isinstance(member.node, ast.ClassDef)]

    @cached_property
    def subjects(self) -> list[Member]:
        """The functions that were written from nothing, and that the evidence calls with constants."""
        if self._is_change:
            functions = list(filter(self._is_rewritten, self.members))
        else:
            functions = [self._own_function] if self._own_function else []
        return [member for member in functions if any(map(any, self.given.arguments_of(member.own_name)))]

    def members_behind(self, function: Member) -> list[Member]:
        """List a function with the new code that it can get to, by name or through its object."""
        found = [function]
        for user in found:
            names = mentioned(user.node)
            for member in self.members:
                is_used = member.own_name in names or (member.owners and member.owners == user.owners)
                if is_used and member not in found:
                    found.append(member)
        return found

    def old_version(self, member: Member) -> ast.stmt | None:
        old = member_named(self.codebase.unedited, member.path, member.name) if member.own_name else None
        return old.node if old else None

    def is_old(self, node: ast.AST) -> bool:
        """Tell whether a condition or a table's entry was there before, though it may have moved."""
        return bool(self._old_parts) and ast.dump(node) in self._old_parts

    def line_at(self, path: str, line: int) -> str:
        return self.codebase.module(path).lines[line - 1].strip()

    def parse_afresh(self) -> Trees:
        return {path: module_of(self.codebase.text(path)) for path in self._paths}

    def node_in(self, trees: Trees, member: Member) -> ast.stmt:
        """Find a member's own statement in trees from `parse_afresh`."""
        place = (type(member.node), member.node.lineno, member.node.col_offset)
        statements = (node for node in ast.walk(trees[member.path]) if isinstance(node, ast.stmt))
        return next(node for node in statements if (type(node), node.lineno, node.col_offset) == place)

    def run_examples(self, trees: Trees) -> Sequence[CheckResult]:
        """Run the task's examples and tests with these trees in place of the candidate's files."""
        program, run = self._stand_in(trees)
        return run(job_for(self.task, program))

    def is_broken_by(self, results: Sequence[CheckResult]) -> bool:
        """Tell whether an altered copy fails an example that the candidate passes."""
        own = self.candidate.found(Source.EXAMPLE)
        failing = {number for number, finding in enumerate(own) if not finding.passed}
        return any(not result.passed and number not in failing for number, result in enumerate(results))

    def evidence_for(self, subject: Member) -> Evidence | None:
        if self._is_change:
            return Evidence(function_changed(subject, self.candidate, self.task, self.context))
        return evidence_on(self.candidate, self.draft, self.context)

    def observe(self, trees: Trees, evidence: Evidence, calls: Sequence[Evaluate]) -> Sequence[Observation]:
        """Find what a function does on some calls, with these trees in place of the candidate's files."""
        program, run = self._stand_in(trees)
        return replace(evidence.function.surveyor, code=program, run=run).observe(calls)

    @property
    def _is_change(self) -> bool:
        return self.task.kind == "change"

    @cached_property
    def _paths(self) -> list[str]:
        return [
            path for path in self.codebase.changed if path.endswith(".py") and not self.codebase.is_test(path)
        ]

    @cached_property
    def _own_function(self) -> Member | None:
        tree = self.codebase.module(LONE_FILE).tree
        name, owner = self.task.name, self.task.owner
        node = find_definition(tree, name, owner) or find_definition(tree, name, "")
        return member_at(self.codebase, LONE_FILE, node.lineno) if isinstance(node, Function) else None

    @cached_property
    def _old_parts(self) -> set[str]:
        old_nodes = set(filter(None, map(self.old_version, self.members)))
        for path in self._paths:
            for change in self.codebase.changes_in(path):
                for line in range(change.start + 1, change.end + 1):
                    replaced = member_at(self.codebase.unedited, path, line)
                    if replaced and not isinstance(replaced.node, ast.ClassDef):
                        old_nodes.add(replaced.node)
        parts = (part for node in old_nodes for part in ast.walk(node))
        return {ast.dump(part) for part in parts if isinstance(part, ast.expr | ast.pattern)}

    def _is_rewritten(self, member: Member) -> bool:
        """Tell whether a changed function has results, none of which it gives as it used to."""
        if not isinstance(member.node, Function) or len(member.owners) > 1:
            return False
        old = self.old_version(member)
        returns = _returns_in(member.node)
        return bool(returns) and not (old and returns & _returns_in(old))

    def _stand_in(self, trees: Trees) -> tuple[str, Run]:
        texts = {path: ast.unparse(tree) for path, tree in trees.items()}
        if self._is_change:
            program, files = "", {**dict(self.candidate.patch.files), **texts}
        elif self.task.path:
            program, files = texts[LONE_FILE], {self.task.path: texts[LONE_FILE]}
        else:
            return texts[LONE_FILE], runner_of(None, self.context)
        return program, runner_of(
            Candidate(Patch(tuple(files.items()), self.candidate.patch.renames), program), self.context
        )


def _returns_in(function: ast.stmt) -> set[str]:
    return {ast.dump(node) for node in ast.walk(function) if isinstance(node, ast.Return) and node.value}
