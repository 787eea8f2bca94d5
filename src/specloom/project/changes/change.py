"""A patch as a footprint in its project."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.cached import cached_property
from specloom.core.patch import Patch
from specloom.project.footprint import Footprint
from specloom.project.pytest_runner import Files, PytestPlan
from specloom.python.codebase import Codebase
from specloom.python.members import Member, members_of, touched
from specloom.python.syntax import Function

# A test that takes longer is taken to hang. Once fixed, it must take much less, so that noise can't pass it.
SECONDS_TO_HANG, SECONDS_ONCE_FIXED = 30.0, 10.0


@dataclass(frozen=True)
class Change(Footprint):
    codebase: Codebase
    # The top-level name by which the tests import the project.
    package: str = ""
    # Tests that are known to hang before the change.
    hung: Sequence[str] = ()
    # Where a patch is expected, for a run before there is one.
    expected: Sequence[str] = ()

    def with_patch(self, patch: Patch) -> "Change":
        return replace(self, codebase=self.codebase.with_patch(patch))

    @property
    def name(self) -> str:
        return "the change"

    @property
    def files(self) -> Files:
        return self.files_of(self.codebase.patch)

    @property
    def paths(self) -> list[Path]:
        return [self.root / path for path in self.codebase.changed or self.expected]

    @property
    def is_new(self) -> bool:
        return not any(self.codebase.original.data(path) for path in self.codebase.changed or self.expected)

    @cached_property
    def members(self) -> list[Member]:
        changed = (path for path in self.codebase.changed if path.endswith(".py"))
        return [each for path in changed for each in touched(self.codebase, path)]

    @cached_property
    def definitions(self) -> list[tuple[str, str]]:
        """With those that it removes."""
        members = [*self.members, *self.removed]
        return [(each.name.rpartition(".")[0], each.own_name) for each in members if each.own_name]

    @cached_property
    def removed(self) -> list[Member]:
        old, new = (
            {each.name: each for path in self.codebase.changed for each in members_of(codebase, path)}
            for codebase in (self.codebase.original, self.codebase)
        )
        return [each for name, each in old.items() if name not in new and each.own_name]

    def plan_for(self, files: Files) -> PytestPlan:
        if not files:
            return PytestPlan(
                package=self.package, left_out=self.hung, interrupts=True, test_seconds=SECONDS_TO_HANG
            )
        spans: dict[str, list[tuple[int, int]]] = {}
        for each in self.members:
            # Any code of the file may depend on a constant or an import.
            is_contained = isinstance(each.node, Function | ast.ClassDef)
            span = (
                (each.lines[0], each.lines[-1])
                if is_contained
                else (1, len(self.codebase.module(each.path).lines))
            )
            spans.setdefault(each.path, []).append(span)
        return PytestPlan(changed=spans, target=self.name, package=self.package)
