"""Pairing each changed declaration with its old version, through moves and renames."""

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from specloom.behaviour.declarations import Declaration, declarations_of, is_special
from specloom.behaviour.handlers import catches_otherwise
from specloom.behaviour.users import DEEPEST_BASE, Users
from specloom.core.cached import cached_property
from specloom.python.definitions import last_name
from specloom.python.members import imports_of, resolve
from specloom.python.syntax import BUILTINS, parse

# These make a function mean something else in another file.
OF_THE_MODULE = frozenset({"__name__", "__file__", "__package__", "globals"})


@dataclass(eq=False)
class Edit:
    """A declaration that a change adds, removes, moves or alters."""

    old: Declaration | None
    new: Declaration | None
    # Why it behaves as before, where reading the code shows that.
    proof: str = ""
    # Why no call could show that it does.
    doubt: str = ""

    @property
    def latest(self) -> Declaration:
        latest = self.new or self.old
        assert latest
        return latest

    @property
    def target(self) -> str:
        return self.latest.target

    @property
    def is_one_sided(self) -> bool:
        return not (self.old and self.new)

    @property
    def has_moved(self) -> bool:
        return bool(self.old and self.new and self.old.target != self.new.target)


@dataclass
class Edits:
    """All that differs between the Python sources of two versions. `paths` are the files that differ."""

    old: Users
    new: Users
    paths: Sequence[str]

    @cached_property
    def all(self) -> list[Edit]:
        edits = [Edit(old, new) for old, new in self._pairs]
        for edit in edits:
            edit.proof, edit.doubt = self._proof_for(edit), self._doubt_about(edit)
        touched = {declaration for pair in self._pairs for declaration in pair}
        return [edit for edit in edits if not self._is_mere_import(edit, touched)]

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The new name of each thing that has one, by its old name."""
        pairs = [(old.own_name, new.own_name) for old, new in self._pairs if old and new]
        return {old: new for old, new in pairs if old != new}

    @cached_property
    def unparsed(self) -> list[str]:
        """The files of which a version doesn't parse."""
        codebases = (self.old.codebase, self.new.codebase)
        return [
            path
            for path in self.sources
            if any(not side.module(path).tree.body and parse(side.text(path)) is None for side in codebases)
        ]

    @cached_property
    def sources(self) -> list[str]:
        paths = [path for path in self.paths if path.endswith(".py")]
        codebase_of = {True: self.new.codebase, False: self.old.codebase}
        return [path for path in paths if not codebase_of[path in self.new.codebase.paths].is_test(path)]

    def old_version_of(self, new: Declaration) -> Declaration | None:
        if new in self._old_by_new:
            return self._old_by_new[new]
        return declarations_of(self.old.codebase, new.path).get(new.name)

    @cached_property
    def _old_by_new(self) -> dict[Declaration, Declaration | None]:
        return {new: old for old, new in self._pairs if new}

    @cached_property
    def _pairs(self) -> list[tuple[Declaration | None, Declaration | None]]:
        pairs: list[tuple[Declaration | None, Declaration | None]] = []
        gone: list[Declaration] = []
        added: list[Declaration] = []
        for path in self.sources:
            if path in self.unparsed:
                continue
            before, after = declarations_of(self.old.codebase, path), declarations_of(self.new.codebase, path)
            for name in dict.fromkeys([*after, *before]):
                old, new = before.get(name), after.get(name)
                # What is now imported from another file of the project has moved there.
                has_left = old and new and old.kind != "import" and self._is_import_of_own(new)
                if old and new and not has_left:
                    if old.text != new.text:
                        pairs.append((old, new))
                    continue
                gone += filter(None, [old])
                added += filter(None, [None if has_left else new])

        keys: list[Callable[[Declaration], Hashable]] = [
            lambda one: (one.kind, one.name, one.shape()),
            lambda one: (one.kind, one.name),
            lambda one: (one.kind, one.path, one.owner_name, _identity(one)),
            lambda one: (one.kind, bool(one.owners), one.own_name, one.shape()),
            lambda one: (one.kind, _identity(one)) if one.kind != "value" and not one.owners else one,
            lambda one: (
                (one.kind, bool(one.owners), one.own_name, one.path) if not is_special(one.own_name) else one
            ),
        ]
        for key in (*keys, self._role_of):
            pairs += _take_matches(gone, added, key)
        pairs += [(old, self._heir_of(old)) for old in gone]
        return pairs + [(None, new) for new in added]

    def _role_of(self, declaration: Declaration) -> Hashable:
        """A function that is renamed and edited at once is known by its parameters and by what uses it."""
        version = (
            self.old
            if declarations_of(self.old.codebase, declaration.path).get(declaration.name) is declaration
            else self.new
        )
        users = frozenset(user.name for user in version.of(declaration) if user.kind != "import")
        tests = frozenset(version.tests_mentioning(declaration))
        if declaration.kind != "function" or not (users or tests):
            return declaration
        return len(declaration.owners), users, tests, *declaration.parameter_names

    def _heir_of(self, old: Declaration) -> Declaration | None:
        """Find what now answers to a name that is no longer declared: an inherited member, or an import."""
        if old.kind == "import":
            return None
        if old.owners:
            return self.new.inherited(old.path, old.owner_name, old.own_name)
        return self.new.declaration_meant(old.path, old.name) if old.path in self.new.codebase.paths else None

    def _is_import_of_own(self, declaration: Declaration) -> bool:
        return declaration.kind == "import" and bool(
            self.new.declaration_meant(declaration.path, declaration.name)
        )

    def _proof_for(self, edit: Edit) -> str:
        old, new = edit.old, edit.new
        is_bare_annotation = all(
            isinstance(node, ast.AnnAssign) and not node.value for node in edit.latest.nodes
        )
        if edit.is_one_sided and is_bare_annotation and not self._may_read_annotations(edit.latest):
            return "it is only an annotation"
        if not (old and new) or old.kind != new.kind:
            return ""
        if old.kind == "import":
            is_same = self._meaning(self.old, old.path, old.name) == self._meaning(
                self.new, new.path, new.name
            )
            return (
                "it imports the same thing as before" if is_same and len(old.nodes + new.nodes) == 2 else ""
            )
        # Any other object may have an attribute of the old name that is its own.
        holders = (
            [name for name in old.names_used if resolve(self.old.codebase, old.path, name)]
            if self.renamed
            else []
        )
        if new.shape() not in (old.shape(), old.shape(self.renamed, holders)):
            return ""
        if old.annotations() != new.annotations() and self._may_read_annotations(new):
            return ""
        if old.path != new.path and not old.names_used.isdisjoint(OF_THE_MODULE):
            return ""
        old_owner, new_owner = (one.owner_name for one in (old, new))
        if self.renamed.get(old_owner, old_owner) != new_owner and "super" in old.names_used:
            return ""
        for name in (
            old.names_used - {old.own_name} if edit.has_moved else old.names_used & self.renamed.keys()
        ):
            new_name = name if name in new.names_used else self.renamed.get(name, name)
            if self._meaning(self.old, old.path, name) != self._meaning(self.new, new.path, new_name):
                return ""
        if edit.has_moved:
            verb = "moved" if old.own_name == new.own_name else "renamed"
            return f"it is {old.target}, {verb} and otherwise unchanged"
        return "only its names, annotations, docstring or layout changed"

    def _meaning(self, version: Users, path: str, name: str) -> object:
        """Say what a global name stands for, with the project's own things named as in the new version."""
        meant = version.declaration_meant(path, name)
        if meant:
            target = meant.target
            return self._new_targets.get(target, target) if version is self.old else target
        module = resolve(version.codebase, path, name)
        if module:
            return self._new_paths.get(str(module), module) if version is self.old else module
        imports = [found for found in imports_of(version.codebase.module(path)) if found.name == name]
        return [(found.module, found.member) for found in imports] or name

    @cached_property
    def _new_targets(self) -> Mapping[str, str]:
        return {old.target: new.target for old, new in self._pairs if old and new}

    @cached_property
    def _new_paths(self) -> Mapping[str, str]:
        pairs = [(old.path, new.path) for old, new in self._pairs if old and new]
        return {old: new for old, new in pairs if old not in self.new.codebase.paths}

    def _may_read_annotations(self, declaration: Declaration) -> bool:
        if declaration.kind == "value":
            owner = declaration.owner
            return bool(owner and not self._is_plain_class(owner))
        marks = [mark for node in declaration.functions for mark in node.decorator_list]
        is_registered = any(last_name(mark) == "register" for mark in marks)
        return is_registered or any(self._origin_of(mark, declaration, self.new) == "other" for mark in marks)

    def _is_plain_class(self, declaration: Declaration, depth: int = 0) -> bool:
        """Tell whether a class has no decorator or metaclass, and only built-in or plain bases."""
        node = declaration.nodes[-1]
        if not isinstance(node, ast.ClassDef) or node.decorator_list or node.keywords or depth > DEEPEST_BASE:
            return False
        for base in node.bases:
            name = last_name(base.value if isinstance(base, ast.Subscript) else base)
            meant = self.new.declaration_meant(declaration.path, name)
            if not (
                self._is_plain_class(meant, depth + 1) if meant else name in (*BUILTINS, "Generic", "ABC")
            ):
                return False
        return True

    def _doubt_about(self, edit: Edit) -> str:
        """Find what running the changed lines can't vouch for, such as a decorator that chooses a URL."""
        old, new = edit.old, edit.new
        if edit.proof or not (old and new):
            return ""
        if caught := catches_otherwise(old.functions, new.functions):
            return f"it catches {caught}, and no call was found that shows whether that matters"
        for one, other, version in ((old, new, self.old), (new, old, self.new)):
            for text, mark in one.decorators.items():
                if text not in other.decorators and self._origin_of(mark, one, version) != "python":
                    return f"its decorator @{text} changed, which may do what no call shows"
        if new.functions and _annotations_of_parameters(old) != _annotations_of_parameters(new):
            return (
                "its annotations changed, which its decorator may act on"
                if self._may_read_annotations(new)
                else ""
            )
        return ""

    def _origin_of(self, mark: ast.expr, declaration: Declaration, version: Users) -> str:
        """Say whether a decorator is Python's, a function of the project, or something other."""
        while isinstance(mark, ast.Call | ast.Attribute):
            mark = mark.func if isinstance(mark, ast.Call) else mark.value
        name = last_name(mark)
        if name in BUILTINS or name == declaration.own_name:
            return "python"
        for imported in imports_of(declaration.module):
            if imported.name == name and imported.module.partition(".")[0] in sys.stdlib_module_names:
                return "python"
        meant = version.declaration_meant(declaration.path, name)
        return "project" if meant and meant.kind == "function" else "other"

    def _is_mere_import(self, edit: Edit, touched: set[Declaration | None]) -> bool:
        """Tell whether an import only comes or goes with the code that uses it."""
        declaration, version = edit.latest, self.new if edit.new else self.old
        if declaration.kind != "import" or (edit.old and edit.old.kind != "import"):
            return False
        if edit.proof or (edit.old and edit.new):
            return bool(edit.proof)
        users = version.of(declaration)
        meant = resolve(version.codebase, declaration.path, declaration.name)
        is_own_module = meant and isinstance(meant, str)
        if is_own_module and not users and not declaration.path.endswith("__init__.py"):
            edit.doubt = "it imports a module of the project for what that does as it loads"
            return False
        is_in_both = (
            declaration.path in self.old.codebase.paths and declaration.path in self.new.codebase.paths
        )
        if not is_in_both:
            return True
        if declaration.is_listed_for_export and version.is_exported(declaration):
            return False
        return all(user in touched for user in users)


def _identity(declaration: Declaration) -> Hashable:
    """What stays the same when only the name changes. That of a class is its members."""
    if declaration.kind == "import" or is_special(declaration.own_name):
        return declaration
    if declaration.kind != "class":
        return declaration.shape()
    members = [member for member in declaration.neighbours.values() if member.owners]
    return declaration.shape(), *(
        member.own_name for member in members if member.owners[-1] in declaration.nodes
    )


def _take_matches(
    gone: list[Declaration], added: list[Declaration], key: Callable[[Declaration], Hashable]
) -> list[tuple[Declaration, Declaration]]:
    """Pair each declaration that is gone with the only added one of its key. Both leave their lists."""
    if not (gone and added):
        return []
    by_key = defaultdict(list)
    for declaration in added:
        if declaration.kind != "import":
            by_key[key(declaration)].append(declaration)
    pairs = []
    for old in gone:
        matches = by_key.get(key(old), []) if old.kind != "import" else []
        if len(matches) == 1:
            pairs.append((old, matches[0]))
    paired = {declaration for pair in pairs for declaration in pair}
    gone[:] = [old for old in gone if old not in paired]
    added[:] = [new for new in added if new not in paired]
    return pairs


def _annotations_of_parameters(declaration: Declaration) -> list[str]:
    found = []
    for function in declaration.functions:
        parts = [node.annotation for node in ast.walk(function.args) if isinstance(node, ast.arg)]
        found += [ast.dump(part) for part in (*parts, function.returns) if part]
    return found
