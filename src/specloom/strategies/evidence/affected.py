"""Which of a project's old definitions a change may have made behave differently."""

import ast
from dataclasses import dataclass
from functools import cached_property

from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by
from specloom.python.members import Member, member_named, members_of, touched
from specloom.python.syntax import Function, mentioned, names_in
from specloom.strategies.evidence.functions import functions_in

MOST_CALLERS = 6


@dataclass(frozen=True)
class Affected:
    """Each member is as it was before the change."""

    codebase: Codebase

    @cached_property
    def changed(self) -> list[Member]:
        """Functions. A private one is left out if it is gone, or may have changed together with a caller."""
        return list(filter(self._stands_alone, self._differing))

    @cached_property
    def callers(self) -> list[Member]:
        """The unchanged functions of the changed files that use what changed, the nearest first."""
        edited = (each for path in self._paths for each in touched(self.codebase, path))
        others = [each for each in edited if not isinstance(each.node, Function)]
        names = {name for each in (*others, *self._differing) for name in bound_by(each.node)}
        found = list(self._differing)
        while more := [each for each in self._old if each not in found and mentioned(each.node) & names]:
            found, names = found + more, names | {each.own_name for each in more}
        return list(filter(self._stands_alone, found[len(self._differing) :]))[:MOST_CALLERS]

    @property
    def compared(self) -> list[Member]:
        return [*self.changed, *self.callers]

    @property
    def gone(self) -> list[Member]:
        """Functions that their files no longer give, by a definition, an import or a base class."""
        return [each for each in self.changed if not self._is_given(each)]

    @property
    def uncallable(self) -> list[Member]:
        """Other public definitions that changed, such as constants, fields and setters."""
        new = {_identity(each) for path in self._paths for each in members_of(self.codebase, path)}
        old = (each for path in self._paths for each in members_of(self.codebase.original, path))
        others = (each for each in old if each not in self._old and not isinstance(each.node, ast.ClassDef))
        return [
            each for each in others if each.own_name and not _is_private(each) and _identity(each) not in new
        ]

    @cached_property
    def _paths(self) -> list[str]:
        return [
            path for path in self.codebase.changed if path.endswith(".py") and not self.codebase.is_test(path)
        ]

    @cached_property
    def _old(self) -> list[Member]:
        return [each for path in self._paths for each in functions_in(self.codebase.original, path)]

    @cached_property
    def _differing(self) -> list[Member]:
        new = {_identity(each) for path in self._paths for each in functions_in(self.codebase, path)}
        return [each for each in self._old if _identity(each) not in new]

    def _stands_alone(self, member: Member) -> bool:
        users = (
            each for each in self._differing if each != member and member.own_name in mentioned(each.node)
        )
        is_there = member_named(self.codebase, member.path, member.name)
        return not _is_private(member) or bool(is_there and not any(users))

    def _is_given(self, member: Member) -> bool:
        head = member.name.partition(".")[0]
        if head not in names_in(self.codebase.text(member.path))[0]:
            return False
        owner = member_named(self.codebase, member.path, head) if member.owners else None
        is_defined = member_named(self.codebase, member.path, member.name)
        return not owner or bool(is_defined or getattr(owner.node, "bases", ()))


def _identity(member: Member) -> tuple[str, str, str]:
    """What it is, whatever its layout. An annotation that was added to a constant changes nothing."""
    node = member.node
    value = node.value if isinstance(node, ast.Assign | ast.AnnAssign) else None
    return member.path, member.name, ast.dump(value or node)


def _is_private(member: Member) -> bool:
    return any(each.startswith("_") and not each.endswith("__") for each in member.name.split("."))
