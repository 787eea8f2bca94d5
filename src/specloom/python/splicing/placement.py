"""Where new top-level statements go in a file."""

import ast
from collections.abc import Mapping, Sequence

from specloom.python.definitions import bound_by, namesakes
from specloom.python.scopes import uses_in
from specloom.python.splicing.rewrite import Rewriter
from specloom.python.syntax import Definition, Function, last_line
from specloom.python.tidy import is_main_guard


def add_statements(out: Rewriter, name: str, helpers: Sequence[ast.stmt], added: Sequence[ast.stmt]) -> None:
    """Helpers go above the definition `name`, unless they need it or a later part of the file to load.

    `added` is that definition where the file has none. It goes last, but above a `__main__` guard.
    """
    body = list(out.file.tree.body)
    guard = body.pop() if body and is_main_guard(body[-1]) else None
    old = next(iter(namesakes(body, name)), None)
    # A place is the count of the file's statements above it. The one after the last is below `added`.
    end = len(body)
    usual = next((at for at, node in enumerate(body) if old and last_line(node) >= old.lineno), end)
    exists_at = {name: end + 1} | {each: at + 1 for at, node in enumerate(body) for each in bound_by(node)}
    functions = {node.name: node for node in helpers if isinstance(node, Function)}
    places: dict[int, list[ast.stmt]] = {}
    for node in helpers:
        needs = [exists_at.get(each, 0) for each in _read_on_load(node, functions)]
        at = end + 1 if is_main_guard(node) else max([usual, *needs])
        exists_at |= dict.fromkeys(bound_by(node), at)
        places.setdefault(at, []).append(node)
    places[end] = [*places.get(end, ()), *added, *places.pop(end + 1, ())]
    for at, nodes in places.items():
        below = body[at] if at < end else guard
        if not nodes:
            continue
        # Assignments stay with the imports or assignments above them.
        if (
            at
            and (at > usual or not any(isinstance(each, Definition) for each in (nodes[0], body[at - 1])))
            and below
        ):
            out.insert_after(body[at - 1], nodes)
        elif below:
            out.insert_before(below, nodes)
        else:
            out.append(nodes)


def _read_on_load(node: ast.stmt, functions: Mapping[str, Function]) -> set[str]:
    """With what the new functions that it calls read."""
    names = {use.name for use in uses_in(node) if not use.function and use.kind != "hint"}
    if isinstance(node, ast.Expr | ast.AugAssign):
        # As in `__all__ += ["name"]`.
        names |= bound_by(node) | {
            str(each.value) for each in ast.walk(node) if isinstance(each, ast.Constant)
        }
    waiting = list(names)
    while waiting:
        if function := functions.get(waiting.pop()):
            further = {use.name for use in uses_in(function)} - names
            names |= further
            waiting += further
    return names
