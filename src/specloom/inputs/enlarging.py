"""Larger and larger versions of a call, for timing. A better algorithm shows only on a large input."""

import ast
import copy
from collections.abc import Callable, Iterator

from specloom.core.checks import Evaluate
from specloom.inputs.shapes import literal_of
from specloom.python.syntax import module_of, parse_expression

# Close together at first, where an exponential algorithm stops.
SIZES = (8, 12, 16, 20, 24, 28, 32, 64, 128, 256, 512, 1024, 2048)
LARGER_NUMBERS = (10_000, 100_000, 1_000_000)
# The number in the place of item `i`: all distinct and in order, or mixed and with repeats.
RISING, MIXED = "i + 1", "(i * i + 7 * i) % {size} + 1"
Collection = ast.List | ast.Tuple | ast.Set | ast.Dict


def ladders_from(call: Evaluate) -> Iterator[list[Evaluate]]:
    """Its collections and texts grow. Where it has none, its numbers do."""
    arguments = list(_arguments(_tree(call)))
    if not any(map(_length, arguments)):
        if any(type(literal_of(each)) is int for each in arguments):
            yield [_enlarged(call, size, "") for size in (*SIZES, *LARGER_NUMBERS)]
        return
    yield [_enlarged(call, size, RISING) for size in SIZES]
    # Otherwise the function may need its input to be sorted.
    if any(isinstance(each, ast.List | ast.Tuple) and not _is_sorted(each) for each in arguments):
        yield [_enlarged(call, size, MIXED.format(size=size)) for size in SIZES]


def _tree(call: Evaluate) -> ast.Module:
    return module_of(f"{call.setup}\n{call.expression}")


def _arguments(tree: ast.AST) -> Iterator[ast.expr]:
    """The outermost collections and constants that are passed or assigned."""
    for child in ast.iter_child_nodes(tree):
        if isinstance(tree, ast.Call | ast.keyword | ast.Assign) and isinstance(
            child, Collection | ast.Constant
        ):
            yield child
        elif not isinstance(child, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            yield from _arguments(child)


def _length(node: ast.expr) -> int:
    """Of what can grow. A single character is more likely a separator."""
    if isinstance(node, Collection):
        return len(node.values if isinstance(node, ast.Dict) else node.elts)
    return len(text) if isinstance(text := literal_of(node), str) and len(text) > 1 else 0


def _enlarged(call: Evaluate, size: int, number: str) -> Evaluate:
    """With no `number` for the items, the call's own numbers become `size`."""
    arguments = list(_arguments(tree := _tree(call)))
    lengths = {_length(each) for each in arguments if isinstance(each, ast.List | ast.Tuple)} - {0}

    def grown(node: ast.AST) -> str:
        if not (isinstance(node, ast.expr) and node in arguments):
            return ""
        if type(value := literal_of(node)) is int and (not number or value in lengths):
            return str(size)
        return _grown(node, size, number) if _length(node) else ast.unparse(node)

    _Swap(grown).visit(tree)
    return Evaluate(ast.unparse(tree.body[-1]), ast.unparse(ast.Module(tree.body[:-1], [])))


def _grown(node: ast.expr, size: int, number: str) -> str:
    loop = f"for i in range({size})"
    match node:
        case ast.Dict(keys=[ast.expr() as key, *_], values=[value, *_]):
            return f"{{{_item(key, number)}: {_item(value, number)} {loop}}}"
        case ast.List(elts=[item, *_]) | ast.Tuple(elts=[item, *_]) | ast.Set(elts=[item, *_]):
            items = f"{_item(item, number)} {loop}"
            return f"[{items}]" if isinstance(node, ast.List) else f"{type(node).__name__.lower()}({items})"
        case ast.Constant(value=str(text)) if len(text.split()) > 1:
            return f"' '.join({text.split()[0]!r} + str({number}) {loop})"
    return f"{ast.unparse(node)} * {-(-size // _length(node))}"


def _item(sample: ast.expr, number: str) -> str:
    """Like the sample, and different for each `i`. The keys of a record stay."""
    sample = copy.deepcopy(sample)
    keys = [key for each in ast.walk(sample) if isinstance(each, ast.Dict) for key in each.keys]

    def varied(node: ast.AST) -> str:
        value = literal_of(node) if isinstance(node, ast.expr) and node not in keys else None
        codes = {int: number, float: f"({number}) / 2", str: f"{value!r} + str({number}).zfill(4)"}
        return codes.get(type(value), "")

    return ast.unparse(_Swap(varied).visit(sample))


class _Swap(ast.NodeTransformer):
    def __init__(self, code_for: Callable[[ast.AST], str]) -> None:
        self._code_for = code_for

    def visit(self, node: ast.AST) -> ast.AST:
        code = self._code_for(node)
        return (parse_expression(code) if code else None) or self.generic_visit(node)


def _is_sorted(node: ast.List | ast.Tuple) -> bool:
    """Objects are taken to be, since their order can't be told."""
    try:
        return (items := list(map(literal_of, node.elts))) == sorted(items)
    except TypeError:
        return True
