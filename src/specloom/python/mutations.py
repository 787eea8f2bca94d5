"""The usual operators of mutation testing."""

import ast
import copy
from collections.abc import Iterator

COMPARISONS: dict[type[ast.cmpop], list[type[ast.cmpop]]] = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
ARITHMETIC: dict[type[ast.operator], list[type[ast.operator]]] = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Pow],
    ast.Div: [ast.FloorDiv],
    ast.FloorDiv: [ast.Div, ast.Mod],
    ast.Mod: [ast.FloorDiv],
}
PAIRS = ("min max", "any all", "ceil floor", "lower upper", "append extend", "isupper islower", "find rfind")
OPPOSITES = {one: other for pair in PAIRS for one, other in (pair.split(), pair.split()[::-1])}
IDENTITIES = {ast.Is: ast.IsNot, ast.IsNot: ast.Is}
Node = ast.expr | ast.stmt


def nodes_in(node: ast.AST) -> Iterator[Node]:
    """Not within an f-string, whose parts have no true positions before Python 3.12."""
    if isinstance(node, ast.expr | ast.stmt):
        yield node
    for child in () if isinstance(node, ast.JoinedStr) else ast.iter_child_nodes(node):
        yield from nodes_in(child)


def near_misses(node: Node) -> Iterator[tuple[Node, str]]:
    """An operator for its near twin, or a number off by one."""
    yield from ((node, text) for text in swaps(node))
    yield from shifts(node)
    match node:
        case ast.Constant(value=bool(truth)):
            yield node, str(not truth)
        case ast.Constant(value=int(number)):
            yield from ((node, str(number + step)) for step in (1, -1))
        case ast.Compare(ops=[ast.Is() | ast.IsNot() as operator]):
            yield node, unparsed_with(node, ops=[IDENTITIES[type(operator)]()])
        case ast.Break() | ast.Continue():
            yield node, "break" if isinstance(node, ast.Continue) else "continue"


def unparsed_with(node: ast.AST, **fields: object) -> str:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return ast.unparse(changed)


def swaps(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Compare(ops=operators):
            for at, operator in enumerate(operators):
                for other in COMPARISONS.get(type(operator), ()):
                    yield unparsed_with(node, ops=[*operators[:at], other(), *operators[at + 1 :]])
        case ast.BinOp(op=arithmetic) | ast.AugAssign(op=arithmetic):
            yield from (unparsed_with(node, op=each()) for each in ARITHMETIC.get(type(arithmetic), ()))
            if isinstance(node, ast.BinOp) and isinstance(arithmetic, ast.Sub | ast.Div):
                yield unparsed_with(node, left=node.right, right=node.left)
        case ast.BoolOp(op=logic):
            yield unparsed_with(node, op=ast.Or() if isinstance(logic, ast.And) else ast.And())
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield ast.unparse(operand)
        case ast.Call(func=ast.Name(id=name)) if name in OPPOSITES:
            yield unparsed_with(node, func=ast.Name(OPPOSITES[name]))
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in OPPOSITES:
            yield unparsed_with(node, func=ast.Attribute(owner, OPPOSITES[name]))
        case ast.Call(func=ast.Name(id="sorted") | ast.Attribute(attr="sort"), keywords=keywords):
            others = [each for each in keywords if each.arg != "reverse"]
            reverse = [] if len(others) < len(keywords) else [ast.keyword("reverse", ast.Constant(True))]
            yield unparsed_with(node, keywords=others + reverse)


def shifts(node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    """A bound, moved by one."""
    bounds: list[ast.expr | None] = []
    match node:
        case ast.Call(func=ast.Name(id="range"), args=arguments):
            bounds += arguments[:2]
        case ast.Slice(lower=lower, upper=upper):
            bounds += [lower, upper]
        case (
            ast.Assign(value=ast.Constant(value=0 | 1) as start)
            | ast.Subscript(slice=ast.Constant() as start)
        ):
            bounds.append(start)
    for bound in filter(None, bounds):
        match bound:
            case ast.Constant(value=value):
                yield from ((bound, str(value + step)) for step in (1, -1) if type(value) is int)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=ast.Constant(value=1)):
                yield bound, ast.unparse(left)
            case _:
                yield from (
                    (bound, ast.unparse(ast.BinOp(bound, sign, ast.Constant(1))))
                    for sign in (ast.Add(), ast.Sub())
                )
