"""Finding the functions that are loaded, and new code to put into them."""

from __future__ import annotations

import gc
from collections.abc import Container, Iterator
from types import CodeType, FunctionType


def functions_of(files: Container[str]) -> list[FunctionType]:
    """Even those that a decorator hides."""
    return [
        found
        for found in gc.get_objects()
        if type(found) is FunctionType and found.__code__.co_filename in files
    ]


def codes_within(code: CodeType) -> Iterator[CodeType]:
    """Lambdas are left out, since one line may hold several."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and not inner.co_name.startswith("<"):
            yield inner
            yield from codes_within(inner)
