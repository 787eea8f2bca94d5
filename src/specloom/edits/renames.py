"""Recognising code that has only followed a change's renames."""

import ast
import re
from dataclasses import dataclass

from specloom.core.cached import cached_property
from specloom.python.codebase import Codebase
from specloom.python.members import Member, imports_of, members_of, modules_in, resolve
from specloom.python.scopes import Imported
from specloom.python.syntax import Function

# A dotted name is one token, since it may grow or shrink when what it names moves.
TOKEN = re.compile(r"(?s)[\w.]+|.")
WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Renames:
    """The names that a change takes away from the project's source files, and those that it brings."""

    codebase: Codebase

    @cached_property
    def gone(self) -> set[str]:
        return self._names_only_in(self.codebase.original, self.codebase)

    @cached_property
    def brought(self) -> set[str]:
        return self._names_only_in(self.codebase, self.codebase.original)

    def is_followed(self, old: str, new: str) -> bool:
        """Whether two texts differ only where the old one has a name that is gone, and the new a new one."""
        old_tokens, new_tokens = TOKEN.findall(old), TOKEN.findall(new)
        if len(old_tokens) != len(new_tokens):
            return False
        for old_token, new_token in zip(old_tokens, new_tokens, strict=True):
            if old_token == new_token:
                continue
            old_words, new_words = WORD.findall(old_token), WORD.findall(new_token)
            if self.gone.isdisjoint(old_words) or self.brought.isdisjoint(new_words):
                return False
            if self._without_renamed(old_words) != self._without_renamed(new_words):
                return False
        return True

    def is_followed_by_import(self, old: Imported, new: Imported, path: str) -> bool:
        """Whether a new import of this file stands for an old one, whose module or definition has moved."""
        codebase, old_path = self.codebase, self.codebase.moved_from.get(path, path)
        if not any(codebase.original.file_of(module, old_path) for module in modules_in(old)):
            return False
        if self.imports_as_before(new, path):
            return True
        still_there, target = _target_of(old, old_path, codebase), _target_of(new, path, codebase)
        if any(still_there):
            return still_there == target
        return any(target) and self.is_followed(old.member, new.member)

    def imports_as_before(self, new: Imported, path: str) -> bool:
        """Whether an import of this file gives what an old one gave, though its file may be renamed."""
        codebase = self.codebase
        old_path = codebase.moved_from.get(path, path)
        file, name = _target_of(new, path, codebase)
        wanted = (codebase.moved_from.get(file, file), name)
        olds = [old for old in imports_of(codebase.original.module(old_path)) if old.name == new.name]
        return bool(file) and any(_target_of(old, old_path, codebase.original) == wanted for old in olds)

    def changed_imports(self, path: str) -> tuple[list[Imported], list[Imported]]:
        """List the imports that a file has lost, and those that it has gained."""
        old, new = (imports_of(version.module(path)) for version in (self.codebase.unedited, self.codebase))
        return [one for one in old if one not in new], [one for one in new if one not in old]

    def _without_renamed(self, words: list[str]) -> list[str]:
        return [word for word in words if word not in self._renamed_words]

    @cached_property
    def _renamed_words(self) -> set[str]:
        """The words that may differ. A definition that only moves keeps its name."""
        return (self.gone ^ self.brought).union(WORD.findall(" ".join(self._paths)))

    @cached_property
    def _paths(self) -> list[str]:
        codebase = self.codebase
        return [path for path in (*codebase.changed, *codebase.deleted) if not codebase.is_test(path)]

    def _names_only_in(self, version: Codebase, other: Codebase) -> set[str]:
        """Find the files, folders, definitions and parameters that one version has and the other lacks."""
        names: set[str] = set()
        for path in self._paths:
            parts = path.split("/")
            for depth in range(1, len(parts) + 1) if path in version.paths else ():
                if not other.files_at("/".join(parts[:depth])):
                    names.update(WORD.findall(parts[depth - 1].partition(".")[0]))
            if path.endswith(".py"):
                own = _dotted_names_in(version, path) - _dotted_names_in(other, path)
                names.update(name.rpartition(".")[2] for name in own)
        return names - {""}


def _target_of(imported: Imported, importer: str, codebase: Codebase) -> tuple[str, str]:
    """Find the file that an import gives, or the file and name of its definition. Both may be empty."""
    home = codebase.file_of(imported.module, importer)
    if imported.member in ("", "*"):
        return home, ""
    defined = resolve(codebase, home, imported.member) if home else ""
    if isinstance(defined, Member):
        return defined.path, defined.name
    return defined or codebase.file_of(modules_in(imported)[-1], importer), ""


def _dotted_names_in(codebase: Codebase, path: str) -> set[str]:
    """Name a file's definitions and values, its functions' parameters, and the attributes that those set."""
    names = set()
    for member in members_of(codebase, path):
        names.add(member.name)
        for node in ast.walk(member.node) if isinstance(member.node, Function) else ():
            if isinstance(node, ast.arg):
                names.add(f"{member.name}.{node.arg}")
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                names.add(f"{member.name}.{node.attr}")
    return names
