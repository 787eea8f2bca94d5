"""Which of a project's old definitions a change may have made behave differently."""

import ast
import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from specloom.core.cached import cached_property
from specloom.evidence.functions import functions_in
from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by, is_filler
from specloom.python.members import Member, imports_of, member_named, members_of
from specloom.python.syntax import Function, mentioned, names_in

MOST_CALLERS = 6


@dataclass(frozen=True)
class Affected:
    """Works out which functions have to be compared with their old versions.

    Each member that it gives is as it was before the change.
    """

    codebase: Codebase

    @cached_property
    def required(self) -> list[Member]:
        """The changed functions, and those that use a changed thing which can't be called itself."""
        users = [member for member in self._functions if mentioned(member.node) & self._uncallable_names]
        return list(filter(self._stands_alone, dict.fromkeys([*self._differing, *users])))

    @cached_property
    def compared(self) -> list[Member]:
        """The required functions, and a few of their callers in the changed files."""
        names = {member.own_name for member in self.required}
        callers = [
            member
            for member in self._functions
            if member not in self.required and not _is_private(member) and mentioned(member.node) & names
        ]
        return [*self.required, *callers[:MOST_CALLERS]]

    def breaks_for_callers(self) -> Iterator[str]:
        """Describe each public function that is gone, or that has lost a parameter's name."""
        for old in self.required:
            if _is_private(old):
                continue
            new = member_named(self.codebase, old.path, old.name)
            if not self._is_given(old):
                yield f"{old.path}::{old.name} is gone, and callers may need it"
            elif new and (lost := _keywords_lost(old.node, new.node)):
                yield f"{old.name} no longer takes {lost[0]}, which callers may give by name"

    def beyond_comparison(self) -> Iterator[str]:
        """Name each changed thing whose meaning no call of a function can show."""
        for path in self.codebase.changed:
            if path not in self._paths and not self.codebase.is_test(path):
                yield path
        used = mentioned(*(member.node for member in self.required))
        for member in self._other_changes:
            is_shown_by_a_user = member.own_name in used and not isinstance(
                member.node, ast.ClassDef | Function
            )
            if not member.own_name:
                yield f"line {member.node.lineno} of {member.path}"
            elif not (is_shown_by_a_user or _is_private(member)):
                yield member.name

    @cached_property
    def _paths(self) -> list[str]:
        return [
            path for path in self.codebase.changed if path.endswith(".py") and not self.codebase.is_test(path)
        ]

    @cached_property
    def _functions(self) -> list[Member]:
        return [member for path in self._paths for member in functions_in(self.codebase.original, path)]

    @cached_property
    def _old_members(self) -> list[Member]:
        return self._members_in(self.codebase.original)

    @cached_property
    def _new_members(self) -> list[Member]:
        return self._members_in(self.codebase)

    def _members_in(self, version: Codebase) -> list[Member]:
        """List one version's members of the changed files that were there before."""
        members = []
        for path in self._paths:
            if path in self.codebase.original.paths:
                members += [member for member in members_of(version, path) if not is_filler(member.node)]
        return members

    @cached_property
    def _differing(self) -> list[Member]:
        return _missing_from(self._new_members, self._functions)

    @cached_property
    def _other_changes(self) -> list[Member]:
        """The changed constants, headers of classes and setters, and statements that only have an effect."""
        changed = _missing_from(self._new_members, self._old_members)
        added = _missing_from(self._old_members, self._new_members)
        changes = [member for member in changed if member not in self._functions]
        return changes + [member for member in added if not member.own_name]

    @cached_property
    def _uncallable_names(self) -> set[str]:
        """The names of changed imports, constants and private helpers, and of the like that use those."""
        lost_imports = self._imports_in(self.codebase.original) - self._imports_in(self.codebase)
        names = {name for _, name, _ in lost_imports}
        names |= {member.own_name for member in self._other_changes}
        names |= {member.own_name for member in self._differing if not self._stands_alone(member)}
        uncallable = [
            member.node
            for member in self._old_members
            if not isinstance(member.node, ast.ClassDef)
            and not (member in self._functions and self._stands_alone(member))
        ]
        while True:
            count = len(names)
            for node in uncallable:
                if mentioned(node) & names:
                    names |= bound_by(node)
            if len(names) == count:
                return names

    def _imports_in(self, version: Codebase) -> set[tuple[str, str, str]]:
        """Collect each import of the changed files, as its file, the name that it binds, and its text."""
        return {
            (path, found.name, str(found))
            for path in self._paths
            for found in imports_of(version.module(path))
        }

    def _stands_alone(self, member: Member) -> bool:
        """Tell whether a function must behave as before in itself.

        A private one needn't if it is gone, or if it may have changed together with a caller.
        """
        if not _is_private(member):
            return True
        if not member_named(self.codebase, member.path, member.name):
            return False
        return not any(
            other != member and member.own_name in mentioned(other.node) for other in self._differing
        )

    def _is_given(self, member: Member) -> bool:
        """Tell whether the file still offers a name, by a definition, an import or a base class."""
        head = member.name.partition(".")[0]
        if head not in names_in(self.codebase.text(member.path))[0]:
            return False
        owner = member_named(self.codebase, member.path, head) if member.owners else None
        is_defined = member_named(self.codebase, member.path, member.name)
        return not owner or bool(is_defined or getattr(owner.node, "bases", ()))


def _missing_from(others: Iterable[Member], members: Iterable[Member]) -> list[Member]:
    """Pick the members that have no equal among `others`."""
    known = set(map(_identity, others))
    return [member for member in members if _identity(member) not in known]


def _identity(member: Member) -> tuple[str, str, str]:
    """Describe a member without its layout. A class is only its header, and a constant only its value."""
    node: ast.AST = member.node
    if isinstance(node, ast.ClassDef):
        node = copy.copy(node)
        node.body = []
    elif isinstance(node, ast.Assign | ast.AnnAssign) and member.own_name:
        node = node.value or node
    return member.path, member.name, ast.dump(node)


def _keywords_lost(old: ast.stmt, new: ast.stmt) -> list[str]:
    if not (isinstance(old, Function) and isinstance(new, Function)) or new.args.kwarg:
        return []
    kept = {"self", "cls", *(parameter.arg for parameter in (*new.args.args, *new.args.kwonlyargs))}
    return [
        parameter.arg for parameter in (*old.args.args, *old.args.kwonlyargs) if parameter.arg not in kept
    ]


def _is_private(member: Member) -> bool:
    return any(part.startswith("_") and not part.endswith("__") for part in member.name.split("."))
