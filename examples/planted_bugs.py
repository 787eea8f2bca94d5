"""Plants one small bug in a function. Nothing here runs the code, so a bug may turn out to be harmless."""

import ast
import copy
import random
from collections.abc import Iterator
from dataclasses import dataclass

# A node, and what takes its place. A statement that is replaced by None is removed.
Change = tuple[ast.AST, ast.AST | None]

WRONG_OPERATORS: dict[type[ast.AST], list[type[ast.AST]]] = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Div, ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.BitXor: [ast.BitOr],
    ast.LShift: [ast.RShift],
    ast.RShift: [ast.LShift],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
}
WRONG_COMPARISONS: dict[type[ast.AST], list[type[ast.AST]]] = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
OPPOSITE_BUILTINS = {"min": "max", "max": "min", "any": "all", "all": "any"}


@dataclass(frozen=True)
class Bug:
    kind: str
    # The whole function, with the bug in it.
    code: str


def find_wrong_operators(function: ast.AST) -> Iterator[Change]:
    """Find changes such as `a - b` for `a + b`, `or` for `and`, and `max` for `min`."""
    for node in ast.walk(function):
        if isinstance(node, ast.BinOp | ast.AugAssign | ast.BoolOp):
            for operator in WRONG_OPERATORS.get(type(node.op), []):
                changed = copy.copy(node)
                changed.op = operator()
                yield node, changed
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in OPPOSITE_BUILTINS:
            yield node.func, ast.Name(OPPOSITE_BUILTINS[ast.unparse(node.func)])


def find_wrong_conditions(function: ast.AST) -> Iterator[Change]:
    """Find changes such as `<=` for `<`, and `x` for `not x`."""
    for node in ast.walk(function):
        match node:
            case ast.Compare(ops=[first, *others]):
                for comparison in WRONG_COMPARISONS[type(first)]:
                    yield node, ast.Compare(node.left, [comparison(), *others], node.comparators)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                yield node, operand


def find_wrong_constants(function: ast.AST) -> Iterator[Change]:
    """Find the changes that put a whole number off by one, or swap True and False."""
    for node in ast.walk(function):
        match node:
            case ast.Constant(value=bool(truth)):
                yield node, ast.Constant(not truth)
            case ast.Constant(value=int(number)):
                yield node, ast.Constant(number + 1)
                if number > 0:
                    yield node, ast.Constant(number - 1)


def find_wrong_variables(function: ast.AST) -> Iterator[Change]:
    """Find the changes that read another variable, which is a parameter or is set on an earlier line."""
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    parameters = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    assigned = [name for name in names if isinstance(name.ctx, ast.Store)]
    variables = parameters | {name.id for name in assigned}
    for name in names:
        if isinstance(name.ctx, ast.Load) and name.id in variables:
            known = parameters | {earlier.id for earlier in assigned if earlier.lineno < name.lineno}
            for other in sorted(known - {name.id}):
                yield name, ast.Name(other)


def find_lost_parts(function: ast.AST) -> Iterator[Change]:
    """Find the changes that lose an operand, a call around a value, or a simple statement of a block."""
    for node in ast.walk(function):
        match node:
            case ast.BinOp(left=kept) | ast.BoolOp(values=[kept, *_]) | ast.Call(args=[kept]):
                yield node, kept
            case ast.For(body=[_, _, *_]) | ast.While(body=[_, _, *_]) | ast.If(body=[_, _, *_]):
                for statement in node.body:
                    if not hasattr(statement, "body"):
                        yield statement, None


KINDS = {
    "operator": find_wrong_operators,
    "condition": find_wrong_conditions,
    "constant": find_wrong_constants,
    "variable": find_wrong_variables,
    "lost-part": find_lost_parts,
}


class Replacer(ast.NodeTransformer):
    """Replaces one node of a tree, in place."""

    def __init__(self, change: Change) -> None:
        self.old, self.new = change

    def visit(self, node: ast.AST) -> ast.AST | None:
        if node is self.old:
            return self.new
        return self.generic_visit(node)


def plant_bugs(code: str, chance: random.Random) -> Iterator[Bug]:
    """Give every different bug that can be planted in `code`, in a random order, as `ast.unparse` prints it.

    A kind is drawn first, and then a place. Otherwise wrong variables, which have the most places, would
    crowd out the rest.
    """
    tree = ast.parse(code)
    changes = {kind: list(find_changes(tree)) for kind, find_changes in KINDS.items()}
    seen = {ast.unparse(tree)}
    while any(changes.values()):
        kind = chance.choice([kind for kind in changes if changes[kind]])
        change = changes[kind].pop(chance.randrange(len(changes[kind])))
        # Copied together, so that the copied change points into the copied tree.
        copied_tree, copied_change = copy.deepcopy((tree, change))
        Replacer(copied_change).visit(copied_tree)
        faulty = ast.unparse(copied_tree)
        if faulty not in seen:
            seen.add(faulty)
            yield Bug(kind, faulty)
