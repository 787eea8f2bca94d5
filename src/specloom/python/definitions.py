"""Finding a definition among those of the same name."""

import ast
from collections.abc import Iterator, Sequence

from specloom.python.syntax import Definition, Function, defines, is_stub, mentioned
from specloom.python.tidy import Import, is_main_guard

ROLES = ("overload", "setter", "deleter")
METHOD_KINDS = frozenset({"staticmethod", "classmethod", "property", "cached_property"})


def find_definition(module: ast.Module, name: str, owner: str) -> Definition | None:
    """The one in force, or of several in force (branches, a property's parts) the one that is unwritten.

    A nested class is named with dots, as `Outer.Inner`.
    """
    if not owner:
        owner, _, name = name.rpartition(".")
    scope = find_owner(module, name, owner) if owner else module
    return max(reversed(_in_force(scope.body, name)), key=_merit, default=None) if scope else None


def find_owner(module: ast.Module, name: str, owner: str) -> Definition | None:
    """Where each platform has its own version of a class, the one whose method `name` is meant."""

    def merit(home: Definition) -> tuple[object, ...]:
        return max(map(_merit, _in_force(home.body, name)), default=()), not is_stub(home)

    outer, _, own_name = owner.rpartition(".")
    scope = find_owner(module, own_name, outer) if outer else module
    return max(reversed(_in_force(scope.body, own_name)), key=merit, default=None) if scope else None


def _in_force(body: Sequence[ast.stmt], name: str) -> list[Definition]:
    found: list[Definition] = []
    for node in namesakes(body, name):
        if node in body:
            found = [each for each in found if role_of(each) != role_of(node)]
        found += [node] * (role_of(node) != "overload")
    return found


def _merit(node: Definition) -> tuple[bool, ...]:
    # `pass` is also how a branch says that there is nothing to do.
    return is_stub(node) and isinstance(node.body[-1], ast.Raise), is_stub(node), not role_of(node)


def namesakes(body: Sequence[ast.stmt], name: str) -> list[Definition]:
    return [node for node in run_on_import(body) if defines(node, name)]


def run_on_import(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a scope, with those under `if`, `try` and `with` in place of these."""
    waiting = list(reversed(body))
    while waiting:
        match node := waiting.pop():
            case ast.If() if is_main_guard(node) or is_for_type_checkers(node):
                waiting += reversed(node.orelse)
            case ast.If():
                waiting += reversed([*node.body, *node.orelse])
            case ast.Try():
                handled = [each for handler in node.handlers for each in handler.body]
                waiting += reversed([*node.body, *handled, *node.orelse, *node.finalbody])
            case ast.With():
                waiting += reversed(node.body)
            case _:
                yield node


def is_for_type_checkers(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and last_name(node.test) == "TYPE_CHECKING"


def last_name(node: ast.expr) -> str:
    """`cache` for `functools.cache`."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def role_of(node: ast.stmt | None) -> str:
    """One of `ROLES` for a definition that accompanies another of its name."""
    names = map(last_name, getattr(node, "decorator_list", ()))
    return next((name for name in names if name in ROLES), "")


def is_method(node: ast.stmt | None) -> bool:
    """By its looks, for one that stands outside any class."""
    return isinstance(node, Function) and (
        any(each.arg in ("self", "cls") for each in [*node.args.posonlyargs, *node.args.args][:1])
        or bool(mentioned(*node.decorator_list) & METHOD_KINDS)
    )


def bound_by(node: ast.stmt) -> set[str]:
    """The names that a statement binds in its own scope."""
    names = set()
    waiting: list[ast.AST] = [node]
    while waiting:
        each = waiting.pop()
        if isinstance(each, Definition):
            names.add(each.name)
        elif isinstance(each, Import):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in each.names}
        elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            names.add(each.id)
        elif not isinstance(each, ast.comprehension | ast.Lambda):
            waiting += ast.iter_child_nodes(each)
    return names


def binders_in(body: Sequence[ast.stmt]) -> dict[str, list[ast.stmt]]:
    binders: dict[str, list[ast.stmt]] = {}
    for node in run_on_import(body):
        for name in bound_by(node):
            binders.setdefault(name, []).append(node)
    return binders


def is_filler(node: ast.stmt) -> bool:
    """A docstring, `pass` or `...`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def below_docstring(node: Definition | ast.Module) -> list[ast.stmt]:
    return node.body[ast.get_docstring(node, clean=False) is not None :]
