"""Larger and larger versions of a call, for timing. A better algorithm shows only on a large input."""

import ast
from collections.abc import Iterator

from specloom.core.checks import Evaluate
from specloom.inputs.shapes import literal_of
from specloom.python.syntax import module_of, parse_expression

# Close together at first, where an exponential algorithm stops.
SIZES = (8, 12, 16, 20, 24, 28, 32, 64, 128, 256, 512, 1024, 2048)
LARGER_NUMBERS = (10_000, 100_000, 1_000_000)
# The number in the place of item `i`: all distinct and in order, or mixed and with repeats.
RISING, MIXED = "i + 1", "(i * i + 7 * i) % {size} + 1"


def ladders_from(call: Evaluate) -> Iterator[list[Evaluate]]:
    """Its collections and texts grow. Where it has none, its numbers do."""
    values = [literal_of(node) for node in _arguments(_tree(call))]
    sized = [each for each in values if isinstance(each, list | tuple | set | dict | str) and each]
    if not sized:
        if any(type(each) is int for each in values):
            yield [_enlarged(call, size, "") for size in (*SIZES, *LARGER_NUMBERS)]
        return
    yield [_enlarged(call, size, RISING) for size in SIZES]
    # The function may need its input to be sorted.
    if any(isinstance(each, list | tuple) and not _is_sorted(each) for each in sized):
        yield [_enlarged(call, size, MIXED.format(size=size)) for size in SIZES]


def _tree(call: Evaluate) -> ast.Module:
    return module_of(f"{call.setup}\n{call.expression}")


def _arguments(tree: ast.AST) -> Iterator[ast.expr]:
    """The outermost literals that are passed or assigned."""
    for child in ast.iter_child_nodes(tree):
        is_given = isinstance(tree, ast.Call | ast.keyword | ast.Assign)
        if is_given and isinstance(child, ast.expr) and literal_of(child) is not ...:
            yield child
        else:
            yield from _arguments(child)


def _enlarged(call: Evaluate, size: int, number: str) -> Evaluate:
    """With no `number` for the items, the call's own numbers become `size`."""
    tree = _tree(call)
    values = {node: literal_of(node) for node in _arguments(tree)}
    lengths = {len(each) for each in values.values() if isinstance(each, list | tuple)}
    codes = {
        node: str(size)
        if type(value) is int and (not number or value in lengths)
        else _grown(value, size, number)
        for node, value in values.items()
    }

    class Swap(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | None:
            return parse_expression(codes[node]) if node in codes else self.generic_visit(node)

    Swap().visit(tree)
    return Evaluate(ast.unparse(tree.body[-1]), ast.unparse(ast.Module(tree.body[:-1], [])))


def _grown(value: object, size: int, number: str) -> str:
    loop = f"for i in range({size})"
    match value:
        case str() if value:
            return f"{value!r} * {-(-size // len(value))}" if len(value) > 1 else repr(value)
        case dict() if value:
            key, item = next(iter(value.items()))
            return f"{{{_item(key, number)}: {_item(item, number)} {loop}}}"
        case list() | tuple() | set() if value:
            items = f"{_item(min(value, key=repr), number)} {loop}"
            return f"[{items}]" if isinstance(value, list) else f"{type(value).__name__}({items})"
    return repr(value)


def _item(sample: object, number: str) -> str:
    """Like the sample, and different for each `i`."""
    match sample:
        case bool() | None:
            return repr(sample)
        case int() | float():
            return number if isinstance(sample, int) else f"({number}) / 2"
        case str():
            return f"{sample!r} + str({number}).zfill(4)"
        case list() | tuple():
            parts = "".join(f"{_item(each, number)}, " for each in sample)
            return f"[{parts}]" if isinstance(sample, list) else f"({parts})"
        case dict():
            return "{" + ", ".join(f"{key!r}: {_item(each, number)}" for key, each in sample.items()) + "}"
    return repr(sample)


def _is_sorted(items: list[object] | tuple[object, ...]) -> bool:
    try:
        return list(items) == sorted(items)  # type: ignore[type-var]
    except TypeError:
        return False
