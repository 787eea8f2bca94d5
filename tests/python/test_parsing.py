import ast
import gc

from specloom.python.syntax import parse


def test_a_library_that_parses_during_a_collection_of_garbage_does_not_break_our_parse():
    """It stands for another thread, which a collection lets run."""

    def parse_too(phase, info):
        ast.parse("f(1)")

    gc.callbacks.append(parse_too)
    try:
        tree = parse("x = [[1, 2], 3]\n" * 2000)
    finally:
        gc.callbacks.remove(parse_too)
    assert (len(tree.body), gc.isenabled()) == (2000, True)
