"""Whether two results, as the sandbox spells them, count as the same."""

import ast
import math

from specloom.python.syntax import parse_expression


def is_alike(got: str, expected: str, is_exact: bool) -> bool:
    """Floats have an example's tolerance.

    Unless it `is_exact`, a whole float is as good as an int, and classes with the same attributes are one.
    """
    trees = [parse_expression(each) for each in (got, expected)] if got != expected else []
    return not trees or (all(trees) and _is_alike(trees[0], trees[1], is_exact))


def _is_alike(got: object, expected: object, is_exact: bool) -> bool:
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(
            _is_alike(*each, is_exact) for each in zip(got, expected, strict=True)
        )
    if not (isinstance(got, ast.AST) and isinstance(expected, ast.AST)):
        return got == expected
    if (one := _number(got)) is not None and (other := _number(expected)) is not None:
        return _is_close(one, other) and (type(one) is type(other) or not is_exact)
    if isinstance(got, ast.Call) and isinstance(expected, ast.Call) and got.keywords and not got.args:
        pairs = _attributes(got, expected)
        is_same_class = not is_exact or ast.dump(got.func) == ast.dump(expected.func)
        return pairs is not None and is_same_class and all(_is_alike(*each, is_exact) for each in pairs)
    return type(got) is type(expected) and all(
        _is_alike(getattr(got, name, None), getattr(expected, name, None), is_exact) for name in got._fields
    )


def _attributes(*objects: ast.Call) -> list[tuple[ast.expr, ast.expr]] | None:
    """Those to compare. None if the public ones differ. Private ones may be added, renamed or rebuilt."""
    one, other = ({each.arg or "": each.value for each in call.keywords} for call in objects)
    if any(not name.startswith("_") for name in one.keys() ^ other.keys()):
        return None
    renamed = [[name for name in own if name not in rest] for own, rest in ((one, other), (other, one))]
    names = [(name, name) for name in one if name in other]
    names += zip(*renamed, strict=True) if len(renamed[0]) == len(renamed[1]) else ()
    return [(one[a], other[b]) for a, b in names if not a.startswith("_") or _kind(one[a]) == _kind(other[b])]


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
    if max(abs(got), abs(expected)) > 1e300 or not (isinstance(got, float) or isinstance(expected, float)):
        return got == expected
    rounding = min(abs(expected) * 1e-6, 1e-4) if isinstance(expected, float) else 0
    return math.isclose(got, expected, rel_tol=1e-12, abs_tol=rounding if expected else 1e-9)
