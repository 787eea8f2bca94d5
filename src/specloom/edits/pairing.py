"""Which statement of a file each statement of a block is a new version of."""

import ast
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from specloom.python.copies import form
from specloom.python.definitions import bound_by, is_filler, last_name, role_of, run_on_import
from specloom.python.syntax import Definition, Function, is_stub, mentioned
from specloom.python.tidy import Import

Value = ast.Assign | ast.AnnAssign


@dataclass
class Pairs:
    # The file's version of each statement of the block that has one.
    old: dict[ast.stmt, ast.stmt] = field(default_factory=dict)
    # The block's statements that can be read two ways. The others are new.
    unclear: list[ast.stmt] = field(default_factory=list)


def pair_up(
    body: Sequence[ast.stmt],
    nodes: Sequence[ast.stmt],
    settled: Mapping[ast.stmt, ast.stmt],
    focus: Collection[ast.stmt],
) -> Pairs:
    """Match a block's statements with those of one scope, beyond the `settled` pairs.

    `focus` decides between namesakes.
    """
    groups: dict[Hashable, list[ast.stmt]] = {}
    for node in nodes:
        if node not in settled:
            groups.setdefault(key_of(node), []).append(node)
    pairs = Pairs(dict(settled))
    for group in groups.values():
        _pair_namesakes(namesakes_of(body, group[0]), group, focus, pairs)
    _pair_actions(body, nodes, pairs)
    return pairs


def key_of(node: ast.stmt) -> Hashable:
    """Give what a statement and its new version have in common."""
    if isinstance(node, Definition):
        # `_` is the usual name of a function that only its decorator keeps.
        if node.name == "_" and isinstance(node, Function):
            return ast.unparse(node.args), *map(form, node.decorator_list)
        return node.name, role_of(node)
    if isinstance(node, Value):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target), ""
    if isinstance(node, ast.If):
        return form(node.test)
    if isinstance(node, ast.Try) and bound_by(node):
        return ast.Try, *sorted(bound_by(node))
    return form(node)


def namesakes_of(body: Sequence[ast.stmt], node: ast.stmt) -> list[ast.stmt]:
    """Find the statements with the same key. A definition is also looked for under `if` and `try`."""
    is_definition, key = isinstance(node, Definition), key_of(node)
    found = []
    for old in run_on_import(body) if is_definition else body:
        is_comparable = isinstance(old, Definition | Value) or type(old) is type(node)
        if is_comparable and key_of(old) == key:
            found.append(old)
    # `f = wrap(f)` is no version of `def f`.
    return [old for old in found if isinstance(old, Definition) == is_definition] or found


def _pair_namesakes(
    olds: Sequence[ast.stmt], news: Sequence[ast.stmt], focus: Collection[ast.stmt], pairs: Pairs
) -> None:
    is_plain = isinstance(news[0], Definition) and role_of(news[0]) != "overload"
    if is_plain and len(news) > max(1, len(olds)):
        pairs.unclear += news
    elif len(news) == len(olds):
        pairs.old.update(zip(news, olds, strict=True))
    elif is_plain and len(news) == 1 and (meant := _meant_among(olds, news[0], focus)):
        pairs.old[news[0]] = meant
    else:
        free = list(olds)
        for new in news:
            same = [old for old in free if form(old) == form(new)]
            if same:
                pairs.old[new] = same[0]
                free.remove(same[0])
        if free:
            pairs.unclear += [new for new in news if new not in pairs.old]


def _meant_among(olds: Sequence[ast.stmt], new: ast.stmt, focus: Collection[ast.stmt]) -> ast.stmt | None:
    """Choose among several definitions of one name, as where each platform has its own."""
    focused = set(map(ast.dump, focus))
    for fitting in (
        [old for old in olds if form(old) == form(new)],
        [old for old in olds if ast.dump(old) in focused],
        [old for old in olds if is_stub(old)],
        # A definition at the left margin overrides those above it.
        [old for old in olds[-1:] if not old.col_offset],
    ):
        if len(fitting) == 1:
            return fitting[0]
    return None


def _pair_actions(body: Sequence[ast.stmt], nodes: Sequence[ast.stmt], pairs: Pairs) -> None:
    """Decide on the calls and loops of a block that the file lacks. Each may be new, or a changed one."""
    news = [
        node for node in nodes if _is_action(node) and node not in pairs.old and node not in pairs.unclear
    ]
    olds = [node for node in body if _is_action(node) and node not in pairs.old.values()]
    is_script = not any(isinstance(node, Definition) for node in body)
    defined = {node.name for node in nodes if isinstance(node, Definition)}
    for new in news:
        # `register(b)` beside a definition of `b` is no version of `register(a)`.
        others = [old for old in olds if not defined & _words_in(new) - _words_in(old)]
        alike = [old for old in others if _shape_of(old) == _shape_of(new)]
        is_only = len(alike) == 1 and sum(_shape_of(other) == _shape_of(new) for other in news) == 1
        if is_script and is_only and not defined:
            pairs.old[new] = alike[0]
        elif alike or (is_script and not defined and {*map(_shape_of, olds)} - {*map(_shape_of, news)}):
            pairs.unclear.append(new)


def _is_action(node: ast.stmt) -> bool:
    return not (isinstance(node, Definition | Value | Import) or is_filler(node))


def _shape_of(node: ast.stmt) -> object:
    match node:
        case ast.Expr(value=ast.Call(func=function)):
            return last_name(function)
        case ast.AugAssign(target=target):
            return ast.AugAssign, ast.unparse(target)
        case ast.If() | ast.Try():
            return type(node), *sorted(bound_by(node))
    return type(node)


def _words_in(node: ast.stmt) -> set[object]:
    """Give the names that a statement uses, and its constants, as in `__all__ += ["name"]`."""
    return {*mentioned(node), *(part.value for part in ast.walk(node) if isinstance(part, ast.Constant))}
