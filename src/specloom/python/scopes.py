"""A parsed module: what binds each of its global names, and where they are read."""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from specloom.core.cached import cached_property
from specloom.python.definitions import (
    binders_in,
    bound_by,
    is_filler,
    is_for_type_checkers,
    role_of,
    run_on_import,
)
from specloom.python.indents import indent_unit, leading, text_before
from specloom.python.syntax import BUILTINS, Definition, Function, first_line, last_line, module_of, names_in
from specloom.python.tidy import Import

# Python reads either of a file's first two lines for this.
CODING_LINE = re.compile(r"[ \t\f]*#.*?coding[:=][ \t]*[-\w.]+")
# A `hint` is never evaluated: it is a quoted or a local variable's annotation, or under `TYPE_CHECKING`.
Kind = Literal["value", "annotation", "hint"]


@dataclass(frozen=True)
class Imported:
    """One name of an import statement."""

    # With its leading dots.
    module: str
    member: str = ""
    alias: str = ""

    @property
    def name(self) -> str:
        return self.alias or self.member or self.module.partition(".")[0]

    def __str__(self) -> str:
        start = f"from {self.module} import {self.member}" if self.member else f"import {self.module}"
        return f"{start} as {self.alias}" if self.alias else start


def imported_by(*nodes: ast.AST) -> list[Imported]:
    return [
        Imported("." * node.level + (node.module or ""), alias.name, alias.asname or "")
        if isinstance(node, ast.ImportFrom)
        else Imported(alias.name, "", alias.asname or "")
        for node in nodes
        if isinstance(node, Import)
        for alias in node.names
    ]


@dataclass(frozen=True)
class Module:
    text: str
    # As it is imported, where that is known. A package's own file ends in `.__init__`.
    name: str = ""

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def tree(self) -> ast.Module:
        return module_of(self.text)

    @cached_property
    def unit(self) -> str:
        return indent_unit(self.lines, self.tree)

    @cached_property
    def binders(self) -> dict[str, list[ast.stmt]]:
        return binders_in(self.tree.body)

    @cached_property
    def imports(self) -> list[Imported]:
        return imported_by(*run_on_import(self.tree.body))

    @cached_property
    def typing_imports(self) -> dict[str, Imported]:
        """Those whose names don't exist when the module runs."""
        blocks = filter(is_for_type_checkers, self.tree.body)
        found = imported_by(*(node for block in blocks for node in ast.walk(block)))
        return {each.name: each for each in found if each.name not in self.binders}

    @cached_property
    def taken(self) -> set[str]:
        """The names that mean something here, which a new global must not hide."""
        bound, read = names_in(self.text)
        return bound | (read if "*" in self.binders else read & BUILTINS)

    def absolute(self, module: str) -> str:
        dots = len(module) - len(module.lstrip("."))
        if not (dots and self.name):
            return module
        return ".".join(filter(None, [*self.name.split(".")[:-dots], module[dots:]]))

    def start_with_comments(self, node: ast.stmt) -> int:
        """The count of lines above a statement and the comments that lead up to it."""
        at = first_line(node) - 1
        while at and (line := self.lines[at - 1]).lstrip().startswith("#"):
            is_for_file = at <= 2 and (line.startswith("#!") or CODING_LINE.match(line))
            if is_for_file or line.rstrip().endswith(('"""', "'''")):
                break
            at -= 1
        return at

    def end_with_comments(self, node: ast.stmt) -> int:
        """The number of a statement's last line. Comments that are indented further are still inside it."""
        end, depth = last_line(node), len(leading(self.lines[node.lineno - 1]))
        for at in range(end, len(self.lines)):
            line = self.lines[at]
            if line.lstrip().startswith("#") and len(leading(line)) > depth:
                end = at + 1
            elif line.strip():
                break
        return end


def one_statement_a_line(reply: Module) -> Module:
    """Lines are taken whole, so a body can't share one with its header, nor a helper with an import."""
    scopes = [reply.tree.body, *(node.body for node in reply.tree.body if isinstance(node, ast.ClassDef))]
    pairs = [pair for scope in scopes for pair in itertools.pairwise(scope)]
    definitions = [node for scope in scopes for node in scope if isinstance(node, Definition)]
    pairs += [
        (node.body[0], node.body[1]) for node in definitions if node.body[1:] and is_filler(node.body[0])
    ]
    if any(last_line(one) == other.lineno for one, other in pairs):
        return Module(ast.unparse(reply.tree) + "\n")
    lines = list(reply.lines)
    for node in definitions:
        heading, at = text_before(lines, node.body[0]), node.body[0].lineno - 1
        if heading.strip() and role_of(node) != "overload":
            margin = leading(reply.lines[node.lineno - 1]) + reply.unit
            lines[at] = f"{heading.rstrip()}\n{margin}{lines[at].removeprefix(heading)}"
    return reply if lines == reply.lines else Module("\n".join(lines))


@dataclass(frozen=True)
class Use:
    """A place where a global name is read."""

    name: str
    node: ast.expr
    # The outermost function in whose body it stands. With none, it is read as the module loads.
    function: Function | None
    kind: Kind


def uses_in(tree: ast.AST) -> Iterator[Use]:
    waiting: list[tuple[ast.AST, Function | None, set[str], Kind]] = [(tree, None, set(), "value")]
    while waiting:
        node, function, local, kind = waiting.pop()
        if isinstance(node, ast.Name):
            if node.id not in local and isinstance(node.ctx, ast.Load):
                yield Use(node.id, node, function, kind)
            continue
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and kind != "value":
            names = set(re.findall(r"(?<![\w.])[^\W\d]\w*", node.value)) - local
            yield from (Use(name, node, function, "hint") for name in sorted(names))
        body: set[ast.AST] = set()
        inner = local
        if isinstance(node, Function | ast.Lambda):
            body = {node.body} if isinstance(node, ast.Lambda) else set(node.body)
            inner = local | _locals_of(node)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            targets = [ast.Expr(each.target) for each in node.generators]
            local = local.union(*map(bound_by, targets))
        hint = getattr(node, "annotation", None) or getattr(node, "returns", None)
        hint_kind: Kind = "hint" if function and isinstance(node, ast.AnnAssign) else "annotation"
        unrun = node.body if isinstance(node, ast.If) and is_for_type_checkers(node) else ()
        for child in ast.iter_child_nodes(node):
            if child in unrun:
                waiting.append((child, function, local, "hint"))
            elif child in body:
                waiting.append(
                    (child, function or (node if isinstance(node, Function) else None), inner, kind)
                )
            else:
                waiting.append((child, function, local, hint_kind if child is hint else kind))


def _locals_of(node: Function | ast.Lambda) -> set[str]:
    names = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    if isinstance(node, ast.Lambda):
        return names
    inside = list(ast.walk(node))
    caught = {each.name or "" for each in inside if isinstance(each, ast.ExceptHandler)}
    shared = {name for each in inside if isinstance(each, ast.Global) for name in each.names}
    return names.union(caught, *map(bound_by, node.body)) - shared
