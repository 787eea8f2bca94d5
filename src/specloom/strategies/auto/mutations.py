"""The small edits that a search tries on a program that is nearly right."""

import ast
import copy
from collections.abc import Collection, Iterator

from specloom.python.edits import Edit, replaced, source_at
from specloom.python.syntax import parse

MAX_EDITS = 80
LONGEST_PROGRAM = 6_000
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
# What may be done to a result, by the type that the example expects.
WRAPPERS: dict[type, tuple[str, ...]] = {
    list: ("list({})", "sorted({})", "({})[::-1]", "sorted(set({}))"),
    tuple: ("tuple({})", "({})[::-1]"),
    set: ("set({})",),
    dict: ("dict({})",),
    str: ("str({})", "''.join({})", "' '.join({})", "({}).strip()", "({})[::-1]"),
    int: ("int({})", "round({})", "abs({})", "len({})", "sum({})", "({}) + 1", "({}) - 1"),
    float: ("round({}, 2)", "abs({})"),
    bool: ("not ({})", "bool({})"),
}


def small_edits(code: str, lines_run: Collection[str], expected: type | None) -> list[Edit]:
    """Only where the failing run went, the likeliest first. No edit brings in a value from an example."""
    tree = parse(code) if len(code) <= LONGEST_PROGRAM else None
    lines = code.split("\n")
    nodes = [
        node
        for node in ast.walk(tree or ast.Module([], []))
        if isinstance(node, ast.expr | ast.stmt) and lines[node.lineno - 1].strip() in lines_run
    ]
    changes = [(node, text) for node in nodes for text in swaps(node)]
    for node in nodes:
        if isinstance(node, ast.Return) and node.value and not isinstance(node.value, ast.Constant):
            wrapped = (
                each.format(f"({source_at(code, node.value)})") for each in WRAPPERS.get(expected or type, ())
            )
            changes += [(node.value, ast.unparse(each)) for each in map(parse, wrapped) if each]
    changes += [change for node in nodes for change in shifts(node)]
    edits = {
        edit.code: edit
        for node, text in changes[:MAX_EDITS]
        if (edit := replaced(code, node, text)).code != code
    }
    return [edit for edit in edits.values() if parse(edit.code)]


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
