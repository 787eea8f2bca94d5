"""Finding the names that a change gives another meaning in code that it leaves alone.

To replace what binds a name, such as its definition or its import, is to change it on purpose. To bind it a
second time, or to take its binding away while something still reads it, is not.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from specloom.core.cached import cached_property
from specloom.python.codebase import Codebase
from specloom.python.definitions import role_of
from specloom.python.import_clashes import HARMLESS_MODULES, OFTEN_HIDDEN, meaning_of, star_exports
from specloom.python.members import imports_of
from specloom.python.scopes import Module, Use, imported_by, uses_in
from specloom.python.syntax import BUILTINS, Definition, names_in, parse
from specloom.python.tidy import Import

# Among the names that a star import gives, this stands for those that can't be known.
UNKNOWN = "*"
DEFINITION, VALUE = "a definition", "a value"


def library_exports(module: str) -> set[str]:
    """Give the names of `from module import *`, for a module outside the project."""
    return star_exports(module) if module in HARMLESS_MODULES else {UNKNOWN}


@dataclass(frozen=True)
class Namespace:
    """One version of a module, with what each of its global names is bound to."""

    module: Module
    exports: Callable[[str], set[str]] = library_exports

    @classmethod
    def of(cls, codebase: Codebase, path: str) -> "Namespace":
        def exports(module: str) -> set[str]:
            file = codebase.file_of(module, path)
            return _public_names(codebase.module(file)) if file else library_exports(module)

        return cls(named_module(codebase, path), exports)

    @cached_property
    def names(self) -> tuple[set[str], set[str]]:
        """The names that it binds when it runs, and those that it reads."""
        bound, read = names_in(self.module.text)
        return bound - self.module.typing_imports.keys(), read

    @cached_property
    def stars(self) -> dict[str, set[str]]:
        return {one.module: self.exports(one.module) for one in self.module.imports if one.member == "*"}

    @cached_property
    def shared(self) -> set[str]:
        """The names that a function declares `global`, and so may bind again."""
        declarations = [node for node in ast.walk(self.module.tree) if isinstance(node, ast.Global)]
        return {name for node in declarations for name in node.names}

    @cached_property
    def deleted(self) -> set[str]:
        targets = [
            target
            for node in self.module.tree.body
            if isinstance(node, ast.Delete)
            for target in node.targets
        ]
        return {target.id for target in targets if isinstance(target, ast.Name)}

    def bindings(self, name: str, is_open: bool) -> Counter[str]:
        """Count what binds a name. With `is_open`, a star import of unknown names may give it too."""
        found: Counter[str] = Counter()
        for node in self.module.binders.get(name, ()):
            if isinstance(node, Import):
                for imported in imported_by(node):
                    if imported.name == name:
                        found[meaning_of(self.module, imported)[1]] = 1
            elif _binds_afresh(node, name):
                found[DEFINITION if isinstance(node, Definition) else VALUE] += 1
        if name in self.names[0] and (not found or name in self.shared) and VALUE not in found:
            found[VALUE] = 1
        for module, exported in self.stars.items():
            if name in exported or (is_open and UNKNOWN in exported):
                found[f"{self.module.absolute(module)}.{name}"] = 1
        return found


def named_module(codebase: Codebase, path: str) -> Module:
    """Give a file's module with its name, so that its relative imports can be compared with absolute ones."""
    name = codebase.module_name(path)
    return Module(codebase.text(path), f"{name}.__init__" if name and path.endswith("__init__.py") else name)


def changed_meanings(old: Namespace, new: Namespace) -> Iterator[str]:
    """Say, for each name that would mean something else to a module's untouched code, why."""
    for name in sorted(old.names[1] & new.names[1]):
        is_open = name not in old.names[0] and name not in BUILTINS - OFTEN_HIDDEN
        before, after = old.bindings(name, is_open), new.bindings(name, is_open)
        is_lost = bool(before) and (not after or name in new.deleted - old.deleted)
        if not (is_lost or _is_hidden(name, before, after, new.module)):
            continue
        uses = [use for use in untouched_uses(old.module, new.module) if use.name == name]
        if name in new.module.typing_imports:
            uses = [use for use in uses if use.kind == "value"]
        if set(before) == set(after) == {VALUE} or name in new.deleted:
            # A script may give a variable one value after another, or delete it when it is done with it.
            uses = [use for use in uses if use.function]
        if uses and is_lost:
            yield f"`{name}` would be gone, but {_user_of(uses[0])} still needs it"
        elif uses:
            yield f"a new `{name}` would hide the one that {_user_of(uses[0])} uses"


def faults_of_names(before: Codebase, after: Codebase, path: str) -> Iterator[str]:
    """Say how a change to one file breaks names, there or in the project's other source files."""
    old, new = Namespace.of(before, path), Namespace.of(after, path)
    if not parse(old.module.text):
        return
    for fault in changed_meanings(old, new):
        yield f"In {path}, {fault}"
    for name in sorted(unbound_names(new.module) - unbound_names(old.module)):
        yield f"{path} would use `{name}`, which it neither defines nor imports"
    for name in sorted(old.names[0] - new.names[0]) if "__getattr__" not in new.names[0] else ():
        if new.bindings(name, is_open=True) or after.file_of(f".{name}", path):
            continue
        if name in listed_names(new.module):
            yield f"In {path}, `{name}` would be gone, but `__all__` still lists it"
        for importer in importers_of(after, path, name):
            if not after.is_test(importer):
                yield f"In {path}, `{name}` would be gone, but {importer} still needs it"
    if _public_names(old.module) != _public_names(new.module):
        for other in after.sources:
            if other != path and b"import *" in after.data(other):
                for fault in changed_meanings(Namespace.of(before, other), Namespace.of(after, other)):
                    yield f"In {other}, which has a star import, {fault}"


def importers_of(codebase: Codebase, path: str, name: str) -> Iterator[str]:
    """Find the other files that take a name from a module, by importing it or as an attribute."""
    for other in codebase.paths:
        is_candidate = other != path and other.endswith(".py") and name.encode() in codebase.data(other)
        if is_candidate and _takes_name(codebase, other, path, name):
            yield other


def unbound_names(module: Module) -> set[str]:
    bound, read = names_in(module.text)
    if "*" in module.binders:
        return set()
    return {name for name in read - bound - BUILTINS if not name.startswith("__")}


def listed_names(module: Module) -> set[str]:
    """Give the names in a module's `__all__`."""
    parts = [part for node in module.binders.get("__all__", ()) for part in ast.walk(node)]
    return {str(part.value) for part in parts if isinstance(part, ast.Constant)}


def untouched_uses(old: Module, new: Module) -> list[Use]:
    """Find where global names are read by the functions and statements that are the same in both versions."""
    old_parts = set(map(ast.dump, _parts_of(old.tree)))
    return [use for part in _parts_of(new.tree) if ast.dump(part) in old_parts for use in uses_in(part)]


def _parts_of(scope: ast.Module | ast.ClassDef) -> Iterator[ast.AST]:
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from (*node.decorator_list, *node.bases, *node.keywords, *_parts_of(node))
        else:
            yield node


def _is_hidden(name: str, before: Counter[str], after: Counter[str], module: Module) -> bool:
    if not after - before or before - after:
        return False
    if not before:
        return name in BUILTINS
    # Bindings under `if` or `try` are alternatives, and a change may add one.
    binders = module.binders.get(name, [])
    return len(binders) < 2 or any(node in module.tree.body and _binds_afresh(node, name) for node in binders)


def _binds_afresh(node: ast.stmt, name: str) -> bool:
    """Tell a binding from an overload, a setter, a declaration, or a statement such as `f = wrap(f)`."""
    if isinstance(node, Definition):
        return not role_of(node) and name != "_"
    if isinstance(node, ast.AugAssign) or (isinstance(node, ast.AnnAssign) and not node.value):
        return False
    return not isinstance(node, ast.Assign) or all(use.name != name for use in uses_in(node))


def _user_of(use: Use) -> str:
    return f"`{use.function.name}`" if use.function else "the code outside its functions"


def _public_names(module: Module) -> set[str]:
    return listed_names(module) or {name for name in module.binders if not name.startswith("_")}


def _takes_name(codebase: Codebase, importer: str, path: str, name: str) -> bool:
    module = codebase.module(importer)
    spellings = set()
    for imported in imports_of(module):
        is_from_file = codebase.file_of(imported.module, importer) == path
        if is_from_file and imported.member == name:
            return True
        if is_from_file and imported.member == "*":
            bound, read = names_in(module.text)
            if name in read - bound:
                return True
        separator = "" if imported.module.endswith(".") else "."
        if is_from_file and not imported.member:
            spellings.add(imported.alias or imported.module)
        elif (
            imported.member
            and codebase.file_of(imported.module + separator + imported.member, importer) == path
        ):
            spellings.add(imported.name)
    attributes = [node for node in ast.walk(module.tree) if isinstance(node, ast.Attribute)]
    return any(node.attr == name and ast.unparse(node.value) in spellings for node in attributes)
