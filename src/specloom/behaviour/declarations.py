"""The names that a file declares, each with all the statements that give it its meaning."""

import ast
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import Literal

from specloom.core.cached import cached_property
from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by, is_filler, is_for_type_checkers, role_of
from specloom.python.scopes import Imported, Module, imported_by, uses_in
from specloom.python.syntax import Definition, Function, first_line, last_line
from specloom.python.tidy import Import, is_main_guard

Kind = Literal["function", "class", "value", "import", "statements"]
# The name of a scope's statements that declare nothing.
STATEMENTS = "<module>"
ANNOTATIONS = ("annotation", "returns", "type_comment")


@dataclass(eq=False)
class Declaration:
    """A function, a class without its members, a value or an import. Two are equal only if they are one."""

    path: str
    module: Module
    owners: tuple[ast.ClassDef, ...]
    own_name: str
    nodes: list[ast.stmt] = field(default_factory=list)
    # For each node, the tests of the `if` statements around it. For an import, what it imports too.
    conditions: list[str] = field(default_factory=list)
    imported: Imported | None = None

    @cached_property
    def name(self) -> str:
        return ".".join([*(owner.name for owner in self.owners), self.own_name])

    @property
    def owner_name(self) -> str:
        """The dotted name of its class. Empty outside any."""
        return self.name.rpartition(".")[0]

    @property
    def owner(self) -> "Declaration | None":
        return self.neighbours.get(self.owner_name)

    @property
    def decorators(self) -> dict[str, ast.expr]:
        """By their text."""
        return {
            ast.unparse(mark): mark for node in self.nodes for mark in getattr(node, "decorator_list", ())
        }

    @property
    def is_listed_for_export(self) -> bool:
        """Whether its module's `__all__` has it, or else its module is a package's own file."""
        listed = self.neighbours.get("__all__")
        if not listed:
            return posixpath.basename(self.path) == "__init__.py"
        head = re.escape(self.name.partition(".")[0])
        return bool(re.search(rf"[\"']{head}[\"']", "\n".join(listed.text)))

    @property
    def target(self) -> str:
        return f"{self.path}::{self.name}"

    @cached_property
    def kind(self) -> Kind:
        if self.own_name == STATEMENTS:
            return "statements"
        if all(isinstance(node, Function) for node in self.nodes):
            return "function"
        if all(isinstance(node, ast.ClassDef) for node in self.nodes):
            return "class"
        return "import" if all(isinstance(node, Import) for node in self.nodes) else "value"

    @property
    def functions(self) -> list[Function]:
        return [node for node in self.nodes if isinstance(node, Function)]

    @property
    def parameter_names(self) -> list[str]:
        nodes = [node for function in self.functions for node in ast.walk(function.args)]
        return [node.arg for node in nodes if isinstance(node, ast.arg)]

    @property
    def neighbours(self) -> Mapping[str, "Declaration"]:
        """All the declarations of its file."""
        return _declarations(self.module, self.path)

    @property
    def has_private_name(self) -> bool:
        return any(part.startswith("_") and not is_special(part) for part in self.name.split("."))

    @property
    def is_for_annotations(self) -> bool:
        """Whether an annotation in its file names it."""
        return self.own_name in _names_in_annotations(self.module)

    @cached_property
    def parts(self) -> list[ast.AST]:
        """Its own code. That of a class is its header, and an import has none."""
        parts: list[ast.AST] = []
        for node in self.nodes:
            if isinstance(node, ast.ClassDef):
                parts += [*node.decorator_list, *node.bases, *node.keywords]
            elif not isinstance(node, Import):
                parts.append(node)
        return parts

    @cached_property
    def text(self) -> tuple[str, ...]:
        """It is unchanged if this is."""
        texts = list(self.conditions)
        for part in self.parts:
            if isinstance(part, ast.stmt):
                texts += self.module.lines[first_line(part) - 1 : last_line(part)]
            else:
                texts.append(ast.dump(part))
        return tuple(texts)

    @cached_property
    def names_used(self) -> frozenset[str]:
        """The global names that its code reads as it runs, or assigns to."""
        names = {use.name for part in self.parts for use in uses_in(part) if use.kind == "value"}
        for part in self.parts:
            names.update(
                name for node in ast.walk(part) if isinstance(node, ast.Global) for name in node.names
            )
        return frozenset(names)

    @cached_property
    def attributes_used(self) -> frozenset[str]:
        nodes = (node for part in self.parts for node in ast.walk(part))
        return frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute))

    def shape(self, renamed: Mapping[str, str] = MappingProxyType({}), holders: Collection[str] = ()) -> str:
        """Spell its code without layout, docstrings, annotations and the names of local variables.

        What is `renamed` gets its new name: as a global, and after `self`, `cls` or one of the `holders`.
        """
        names = {**renamed, self.own_name: "<itself>"}
        spelled = [
            _spell(part, {**names, **_numbered_locals(part)}, names, {"self", "cls", *holders})
            for part in self.parts
        ]
        return " ".join([*self.conditions, *spelled])

    def annotations(self) -> list[str]:
        nodes = [node for part in self.parts for node in ast.walk(part)]
        found = [getattr(node, name, None) for node in nodes for name in ANNOTATIONS[:2]]
        return [ast.dump(annotation) for annotation in found if annotation]


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def declarations_of(codebase: Codebase, path: str) -> Mapping[str, Declaration]:
    """Give a file's declarations by their dotted names. A file that is missing or doesn't parse has none."""
    return _declarations(codebase.module(path), path)


@lru_cache(maxsize=4096)
def _declarations(module: Module, path: str) -> dict[str, Declaration]:
    found: dict[str, Declaration] = {}

    def read_scope(body: Sequence[ast.stmt], owners: tuple[ast.ClassDef, ...]) -> None:
        prefix = "".join(f"{owner.name}." for owner in owners)

        def add(name: str, node: ast.stmt, condition: str) -> Declaration:
            declaration = found.setdefault(prefix + name, Declaration(path, module, owners, name))
            declaration.nodes.append(node)
            declaration.conditions.append(condition)
            return declaration

        for node, condition in _unconditional(body, ""):
            if isinstance(node, Import):
                for imported in imported_by(node):
                    name = STATEMENTS if imported.member == "*" else imported.name
                    if imported.module != "__future__":
                        add(name, node, f"{condition} {imported}").imported = imported
                continue
            names = bound_by(node) if isinstance(node, Definition) else _names_filled(node)
            is_declaring = isinstance(node, Definition | ast.Assign | ast.AnnAssign) and names == bound_by(
                node
            )
            is_own = all(prefix + name in found and found[prefix + name].kind == "value" for name in names)
            for name in sorted(names) if names and (is_declaring or is_own) else [STATEMENTS]:
                add(name, node, condition)
            if isinstance(node, ast.ClassDef):
                read_scope(node.body, (*owners, node))

    read_scope(module.tree.body, ())
    return found


@lru_cache(maxsize=16)
def _names_in_annotations(module: Module) -> frozenset[str]:
    return frozenset(use.name for use in uses_in(module.tree) if use.kind != "value")


def _unconditional(body: Sequence[ast.stmt], condition: str) -> Iterator[tuple[ast.stmt, str]]:
    """Yield a scope's statements, also from under `if` and `try`, each with what it stands under."""
    for node in body:
        if isinstance(node, ast.If) and is_for_type_checkers(node):
            yield from _unconditional(node.orelse, condition)
        elif isinstance(node, ast.If) and not is_main_guard(node):
            test = ast.unparse(node.test)
            yield from _unconditional(node.body, f"{condition} if {test}")
            yield from _unconditional(node.orelse, f"{condition} unless {test}")
        elif isinstance(node, ast.Try):
            yield from _unconditional([*node.body, *node.orelse, *node.finalbody], condition)
            for handler in node.handlers:
                yield from _unconditional(
                    handler.body, f"{condition} except {handler.type and ast.unparse(handler.type)}"
                )
        elif not is_filler(node) and role_of(node) != "overload":
            yield node, condition


def _names_filled(statement: ast.stmt) -> set[str]:
    """Name what a statement assigns to or changes. Empty if it may do anything else, as a plain call does."""
    names = set()
    for node in ast.walk(statement):
        changed: list[ast.expr] = []
        if isinstance(node, ast.Expr):
            if not (isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute)):
                return set()
            changed = [node.value.func]
        elif isinstance(node, ast.Assign | ast.Delete):
            changed = node.targets
        elif isinstance(node, ast.AugAssign | ast.AnnAssign):
            changed = [node.target]
        for target in changed:
            while isinstance(target, ast.Attribute | ast.Subscript):
                target = target.value
            names |= {name.id for name in ast.walk(target) if isinstance(name, ast.Name)}
    return names


def _numbered_locals(function: ast.AST) -> dict[str, str]:
    """Give each local variable a name that says only where it first stands."""
    if not isinstance(function, Function):
        return {}
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    kept = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    kept.update(use.name for use in uses_in(function))
    kept.update(name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names)
    is_inspected = not kept.isdisjoint({"locals", "vars", "eval", "exec"})
    if is_inspected or any(isinstance(node, ast.ClassDef) for node in nodes):
        return {}
    return {name: f"<{number}>" for number, name in enumerate(dict.fromkeys(names)) if name not in kept}


def _spell(
    top: ast.AST, variables: Mapping[str, str], attributes: Mapping[str, str], holders: Collection[str]
) -> str:
    words: list[str] = []
    waiting: list[object] = [top]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.AnnAssign) and node.value:
            node = ast.Assign([node.target], node.value)
        if isinstance(node, list):
            kept = [item for item in node if not (isinstance(item, ast.stmt) and is_filler(item))]
            words.append(f"[{len(kept)}")
            waiting += kept
        elif isinstance(node, ast.Name):
            words.append(variables.get(node.id, node.id))
        elif isinstance(node, ast.Attribute):
            is_own = isinstance(node.value, ast.Name) and node.value.id in holders
            words.append(f".{attributes.get(node.attr, node.attr) if is_own else node.attr}")
            waiting.append(node.value)
        elif isinstance(node, ast.AST):
            words.append(f"({type(node).__name__}")
            left_out = (*ANNOTATIONS, "name" if node is top else "")
            waiting += [value for name, value in ast.iter_fields(node) if name not in left_out]
        else:
            words.append(repr(node))
    return " ".join(words)
