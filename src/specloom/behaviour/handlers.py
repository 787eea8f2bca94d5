"""Noticing that a function catches other exceptions than it did.

Every line of both versions may run on an exception that both catch, so lines alone can't vouch for this.
"""

import ast
import builtins
from collections.abc import Sequence

from specloom.core.wording import listed
from specloom.python.definitions import last_name
from specloom.python.syntax import Function


def catches_otherwise(old: Sequence[Function], new: Sequence[Function]) -> str:
    """Say what is caught in place of what. Empty if it is the same, or a version has no `except`."""
    before, after = _classes_caught(old), _classes_caught(new)
    if not (before and after) or before == after:
        return ""
    return f"{listed(sorted(after))} where it caught {listed(sorted(before))}"


def _classes_caught(functions: Sequence[Function]) -> set[str]:
    caught = set()
    for function in functions:
        for node in ast.walk(function):
            if isinstance(node, ast.ExceptHandler):
                caught |= _classes_named_by(node)
    return caught


def _classes_named_by(handler: ast.ExceptHandler) -> set[str]:
    """Of Python's own classes, one whose base is named too adds nothing, and `IOError` is `OSError`."""
    if handler.type is None:
        return {"BaseException"}
    parts = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = {last_name(part) or ast.unparse(part) for part in parts}
    own = {name: found for name in names if isinstance(found := getattr(builtins, name, None), type)}
    widest = [one for one in own.values() if not set(one.__mro__[1:]) & set(own.values())]
    return (names - own.keys()) | {one.__name__ for one in widest}
