"""Whether two results, as the sandbox spells them, count as the same."""

import ast
from collections.abc import Iterable

from specloom.python.syntax import parse_expression
from specloom.sandbox.inside.equality import nearly_equal

# An int beyond this may be too large to compare with a float.
LARGEST_ROUNDED = 1e300


def is_alike(got: str, expected: str, is_exact: bool) -> bool:
    """Compare two results, with an example's tolerance for floats.

    Unless it `is_exact`, a whole float is as good as an int, and classes with the same attributes are one.
    """
    if got == expected:
        return True
    got_tree, expected_tree = parse_expression(got), parse_expression(expected)
    return bool(got_tree and expected_tree) and _are_parts_alike(got_tree, expected_tree, is_exact)


def _are_parts_alike(got: object, expected: object, is_exact: bool) -> bool:
    """Compare two nodes, or two values of the same field of a node."""
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and _are_all_alike(zip(got, expected, strict=True), is_exact)
    if not (isinstance(got, ast.AST) and isinstance(expected, ast.AST)):
        return got == expected
    got_number, expected_number = _number(got), _number(expected)
    if got_number is not None and expected_number is not None:
        if is_exact and type(got_number) is not type(expected_number):
            return False
        return _is_close(got_number, expected_number)
    if isinstance(got, ast.Call) and isinstance(expected, ast.Call) and got.keywords and not got.args:
        if is_exact and ast.dump(got.func) != ast.dump(expected.func):
            return False
        pairs = _pair_attributes(got, expected)
        return pairs is not None and _are_all_alike(pairs, is_exact)
    fields = [(getattr(got, name, None), getattr(expected, name, None)) for name in got._fields]
    return type(got) is type(expected) and _are_all_alike(fields, is_exact)


def _are_all_alike(pairs: Iterable[tuple[object, object]], is_exact: bool) -> bool:
    return all(_are_parts_alike(got, expected, is_exact) for got, expected in pairs)


def _pair_attributes(got: ast.Call, expected: ast.Call) -> list[tuple[ast.expr, ast.expr]] | None:
    """Pair up the attributes of two objects, or give None if they have different public ones.

    Private ones may have been added, renamed or given another type. Those of another type are left out.
    """
    one = {keyword.arg or "": keyword.value for keyword in got.keywords}
    other = {keyword.arg or "": keyword.value for keyword in expected.keywords}
    if any(not name.startswith("_") for name in one.keys() ^ other.keys()):
        return None
    names = [(name, name) for name in one if name in other]
    only_in_one = [name for name in one if name not in other]
    only_in_other = [name for name in other if name not in one]
    if len(only_in_one) == len(only_in_other):
        names += zip(only_in_one, only_in_other, strict=True)
    pairs = []
    for name, other_name in names:
        if not name.startswith("_") or _kind(one[name]) == _kind(other[other_name]):
            pairs.append((one[name], other[other_name]))
    return pairs


def _kind(node: ast.expr) -> object:
    if _number(node) is not None:
        return float
    return ast.dump(node.func) if isinstance(node, ast.Call) else type(getattr(node, "value", node))


def _number(node: ast.AST) -> float | None:
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return -number
    return None


def _is_close(got: float, expected: float) -> bool:
    if max(abs(got), abs(expected)) > LARGEST_ROUNDED:
        return got == expected
    return nearly_equal(got, expected)
