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
    """Each member is as it was before the change."""

    codebase: Codebase

    @cached_property
    def required(self) -> list[Member]:
        """Functions that must be compared: changed ones, and those that use a changed thing that can't be."""
        users = [each for each in self._functions if mentioned(each.node) & self._uncallable_names]
        return list(filter(self._stands_alone, dict.fromkeys([*self._differing, *users])))

    @cached_property
    def compared(self) -> list[Member]:
        """With a few of their callers in the changed files."""
        names = {each.own_name for each in self.required}
        others = (each for each in self._functions if each not in self.required and not _is_private(each))
        return [*self.required, *[each for each in others if mentioned(each.node) & names][:MOST_CALLERS]]

    def breaks_for_callers(self) -> Iterator[str]:
        """What no call that gives its arguments in order would show."""
        for was in (each for each in self.required if not _is_private(each)):
            now = member_named(self.codebase, was.path, was.name)
            if not self._is_given(was):
                yield f"{was.path}::{was.name} is gone, and callers may need it"
            elif now and (lost := _keywords_lost(was.node, now.node)):
                yield f"{was.name} no longer takes {lost[0]}, which callers may give by name"

    def beyond_comparison(self) -> Iterator[str]:
        """What changed, and has a meaning that no call of a function can show."""
        yield from (
            path
            for path in self.codebase.changed
            if path not in self._paths and not self.codebase.is_test(path)
        )
        used = mentioned(*(each.node for each in self.required))
        for each in self._other_changes:
            if not each.own_name:
                yield f"line {each.node.lineno} of {each.path}"
            elif isinstance(each.node, ast.ClassDef | Function) or each.own_name not in used:
                yield from [each.name] * (not _is_private(each))

    @cached_property
    def _paths(self) -> list[str]:
        return [
            path for path in self.codebase.changed if path.endswith(".py") and not self.codebase.is_test(path)
        ]

    @cached_property
    def _functions(self) -> list[Member]:
        return [each for path in self._paths for each in functions_in(self.codebase.original, path)]

    @cached_property
    def _members(self) -> tuple[list[Member], list[Member]]:
        """Of the files that were there: before, and now."""
        paths = [path for path in self._paths if path in self.codebase.original.paths]
        old, new = (
            [each for path in paths for each in members_of(one, path) if not is_filler(each.node)]
            for one in (self.codebase.original, self.codebase)
        )
        return old, new

    @cached_property
    def _differing(self) -> list[Member]:
        return _lacking(self._functions, self._members[1])

    @cached_property
    def _other_changes(self) -> list[Member]:
        """Constants, the headers of classes, setters, and statements that only have an effect."""
        old, new = self._members
        added = [each for each in _lacking(new, old) if not each.own_name]
        return [*(each for each in _lacking(old, new) if each not in self._functions), *added]

    @cached_property
    def _uncallable_names(self) -> set[str]:
        """Of changed imports, constants and inner functions, and of the constants and such that use those."""
        old, new = (
            {(path, each.name, str(each)) for path in self._paths for each in imports_of(one.module(path))}
            for one in (self.codebase.original, self.codebase)
        )
        inner = [each for each in self._differing if not self._stands_alone(each)]
        names = {name for _, name, _ in old - new} | {
            each.own_name for each in (*self._other_changes, *inner)
        }
        hidden = [
            each for each in self._members[0] if each not in self._functions or not self._stands_alone(each)
        ]
        parts = [each for each in hidden if not isinstance(each.node, ast.ClassDef)]
        while (
            more := {name for each in parts if mentioned(each.node) & names for name in bound_by(each.node)}
            - names
        ):
            names |= more
        return names

    def _stands_alone(self, member: Member) -> bool:
        """A private function doesn't if it is gone, or may have changed together with a caller."""
        users = (
            each for each in self._differing if each != member and member.own_name in mentioned(each.node)
        )
        return not _is_private(member) or bool(
            member_named(self.codebase, member.path, member.name) and not any(users)
        )

    def _is_given(self, member: Member) -> bool:
        """By a definition, an import or a base class."""
        head = member.name.partition(".")[0]
        if head not in names_in(self.codebase.text(member.path))[0]:
            return False
        owner = member_named(self.codebase, member.path, head) if member.owners else None
        is_defined = member_named(self.codebase, member.path, member.name)
        return not owner or bool(is_defined or getattr(owner.node, "bases", ()))


def _lacking(members: Iterable[Member], others: Iterable[Member]) -> list[Member]:
    known = set(map(_identity, others))
    return [each for each in members if _identity(each) not in known]


def _identity(member: Member) -> tuple[str, str, str]:
    """Whatever its layout. A class is only its header, and a constant only its value."""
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
    before, after = ([each.arg for each in (*one.args.args, *one.args.kwonlyargs)] for one in (old, new))
    return [each for each in before if each not in (*after, "self", "cls")]


def _is_private(member: Member) -> bool:
    return any(each.startswith("_") and not each.endswith("__") for each in member.name.split("."))
