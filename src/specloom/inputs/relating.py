"""Making one argument from another, since faults hide where two values are equal, or nearly so."""

import ast
import itertools
from collections.abc import Sequence

from hypothesis import strategies as st

from specloom.inputs.shapes import Shape, filled, literal_of
from specloom.python.syntax import parse_expression

Codes = tuple[str, ...]
# Of so many inputs, one has an argument that is made from another.
ONE_IN = 3


def with_related(
    codes: st.SearchStrategy[Codes], shapes: Sequence[Shape], is_wide: bool
) -> st.SearchStrategy[Codes]:
    """Now and then, replace one of the drawn values by one that is made from another."""
    pairs = [
        (source, target)
        for source, target in itertools.permutations(range(len(shapes)), 2)
        if _can_be_made(shapes[target], shapes[source], is_wide)
    ]
    if not pairs:
        return codes

    def relate(drawn: Codes, turn: int, pair: tuple[int, int], pick: int) -> Codes:
        source, target = pair
        options = _made_from(drawn[source], shapes[source], shapes[target]) if turn == ONE_IN else []
        if not options:
            return drawn
        return (*drawn[:target], options[pick % len(options)], *drawn[target + 1 :])

    return st.builds(relate, codes, st.integers(1, ONE_IN), st.sampled_from(pairs), st.integers(0, 11))


def _can_be_made(target: Shape, source: Shape, is_wide: bool) -> bool:
    """An ordinary number or list keeps to its own examples, whose signs and order may not be the other's."""
    if _type_of(target) == _type_of(source):
        return target.kind != "choice" and (is_wide or _holds_text(target))
    return source.kind in ("list", "tuple", "set", "dict") and _type_of(target) in map(
        _type_of, source.parts[:1]
    )


def _made_from(code: str, source: Shape, target: Shape) -> list[str]:
    node = parse_expression(code)
    if _type_of(target) != _type_of(source):
        items = node.keys if isinstance(node, ast.Dict) else getattr(node, "elts", ())
        return [ast.unparse(item) for item in items if item]
    match node:
        case ast.Constant(value=str(text)):
            return list(map(repr, _texts_near(text)))
        case ast.Call(args=[ast.Constant(value=str(text))]) if _holds_text(target):
            return [filled(target.form, [repr(near)]) for near in _texts_near(text)]
        case ast.List(elts=items) if target.kind == "list" and not target.is_sorted:
            return [
                ast.unparse(ast.List(near)) for near in (items, items[::-1], items[:-1], items + items[:1])
            ]
    if node and target.kind == "int" and isinstance(number := literal_of(node), int):
        return [repr(number + step) for step in (0, 1, -1)]
    return [code]


def _texts_near(text: str) -> list[str]:
    """List the text itself, its extensions and its parts. They keep to its characters."""
    near = [text, text + text[-1:], text + text, text[:-1], text[1:], text[::-1]]
    return [other for other in near if other] or [text]


def _holds_text(shape: Shape) -> bool:
    """Tell text, and an object that is made of nothing else, such as a path."""
    return shape.kind == "str" or (shape.kind == "form" and [part.kind for part in shape.parts] == ["str"])


def _type_of(shape: Shape) -> object:
    """Reduce a shape to what any value of it has, whatever the examples were."""
    return shape.kind, shape.form, tuple(map(_type_of, shape.parts)), shape.kind == "choice" and shape.seen
