"""Which mutable objects a call leaves with two holders, so that a change through one shows in the other."""

from __future__ import annotations

import collections
import contextlib
import itertools
from typing import Any, Callable

from .arguments import Arguments
from .recipes import RECEIVER
from .trees import attributes_of, library_of, parts_within

MUTABLE = (list, dict, set, bytearray, collections.deque)
MOST_PARTS = 60
NEXT_RESULT, KEPT = "the next call's result", "is kept"


def find_shared(result: Any, arguments: Arguments, call_again: Callable[[], Any]) -> dict[str, str]:
    """Give each shared part of the result with its other holder, and each argument that is `KEPT`."""
    shared: dict[str, str] = {}
    own: dict[int, str] = {}
    for label, part in _first_parts(result, "result"):
        is_argument = part is result and any(part is value for value in arguments.values())
        if _is_mutable(part) or (is_argument and attributes_of(part)):
            twin = own.setdefault(_memory_of(part), label)
            if twin != label:
                shared[label] = twin
    if own:
        others = [pair for name, value in arguments.items() for pair in _first_parts(value, name)]
        with contextlib.suppress(BaseException):
            others += [(NEXT_RESULT, part) for _, part in _first_parts(call_again(), "")]
        for label, part in others:
            if _memory_of(part) in own:
                shared.setdefault(own[_memory_of(part)], label)
    # What lies inside a shared part says nothing more.
    shared = {label: other for label, other in shared.items() if not any(map(label[:-1].startswith, shared))}

    holders = [holder for holder in (result, arguments.get(RECEIVER)) if attributes_of(holder)]
    held = {id(part) for holder in holders for _, part in _first_parts(holder, "", private=True)}
    for name, value in arguments.items():
        if (
            type(value) in MUTABLE
            and name.isidentifier()
            and id(value) in held
            and name not in shared.values()
        ):
            shared[name] = KEPT
    return shared


def _first_parts(value: Any, label: str, private: bool = False) -> list[tuple[str, Any]]:
    return list(itertools.islice(parts_within(value, label, 2, private), MOST_PARTS))


def _is_mutable(value: Any) -> bool:
    is_array = library_of(value) in ("numpy", "pandas") and getattr(value, "ndim", 0) > 0
    return is_array or issubclass(type(value), MUTABLE)


def _memory_of(value: Any) -> int:
    """A view of an array is one with that array."""
    is_view = library_of(value) == "numpy" and getattr(value, "base", None) is not None
    return id(value.base if is_view else value)
