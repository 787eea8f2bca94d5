"""What sets one input apart from another to a reader, such as a repeated item or two spaces in a row."""

import ast
import itertools
import re
from collections.abc import Iterator
from functools import lru_cache

from specloom.core.checks import Evaluate
from specloom.python.syntax import module_of

BETWEEN_WORDS = "between words"


@lru_cache(maxsize=1024)
def traits_of(call: Evaluate) -> frozenset[str]:
    nodes = ast.walk(module_of(f"{call.setup}\n{call.expression}"))
    return frozenset(trait for node in nodes for trait in _traits(node))


def kind_of(character: str) -> str:
    tests = (str.islower, str.isupper, str.isdigit, str.isspace)
    return next((test.__name__ for test in tests if test(character)), "mark")


def _traits(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Constant(value=str(text)):
            kinds = ["word" if each.isalpha() else kind_of(each) for each in text]
            yield from (f"{one} then {other}" for one, other in itertools.pairwise(["start", *kinds, "end"]))
            yield from (each if kind_of(each) == "mark" else kind_of(each) for each in text)
            for gap in re.findall(r"(?<=[^\W_])[\W_]+(?=[^\W_])", text):
                yield from (
                    f"{mark * min(2, len([*run]))!r} {BETWEEN_WORDS}" for mark, run in itertools.groupby(gap)
                )
        case ast.Constant(value=bool() | None):
            yield repr(node.value)
        case ast.Constant(value=int(number) | float(number)):
            yield "fraction" if number % 1 else "zero" if not number else "odd" if number % 2 else "even"
        case ast.UnaryOp(op=ast.USub()):
            yield "negative"
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items) | ast.Dict(values=items):
            codes = list(map(ast.unparse, items))
            yield f"{len(codes)} items" if len(codes) < 2 else f"{len(codes) % 2} left over from pairs"
            yield "distinct" if len(set(codes)) == len(codes) else "repeats"
            yield "in order" if codes == sorted(codes, key=lambda each: (len(each), each)) else "out of order"
