"""Fresh copies of a call's arguments, which let one fork make many calls."""

from __future__ import annotations

import io
import pickle
import re
import threading
import types
import weakref
from collections.abc import Container, Iterable
from typing import Any

# To load more takes longer than a fork.
LARGEST_PICKLE = 100_000
# A copy holds the very same ones.
NEVER_COPIED = (
    *(type, types.FunctionType, types.ModuleType, types.CodeType, re.Pattern, weakref.ref, property),
    *(type(threading.Lock()), type(threading.RLock())),
)
PLAIN = frozenset({type(None), bool, int, float, str, bytes, tuple, frozenset})


def named_objects(modules: Iterable[types.ModuleType]) -> dict[int, tuple[str, str]]:
    """Give the module and the name of each object that some modules have a name for, by its id."""
    named = {}
    for module in modules:
        named.update({id(item): (module.__name__, name) for name, item in list(vars(module).items())})
    return named


class Copier:
    """Raises an exception if a value can't be copied quickly.

    An object whose id is `named` is shared with the copies, since code may ask whether it `is` that.
    """

    def __init__(self, value: Any, named: Container[int]) -> None:
        self._kept: list[Any] = []
        # Some of what the copies share could be changed by a call.
        self.shares_state = False

        def keep(part: Any) -> int | None:
            is_named = id(part) in named and type(part) not in PLAIN
            if not (is_named or issubclass(type(part), NEVER_COPIED)):
                return None
            self.shares_state |= not issubclass(type(part), NEVER_COPIED)
            if type(part) is types.FunctionType and not all(map(_is_steady, part.__closure__ or ())):
                raise pickle.PicklingError("a closure would go on using the original's objects")
            self._kept.append(part)
            return len(self._kept) - 1

        stream = io.BytesIO()
        type("Pickler", (pickle.Pickler,), {"persistent_id": staticmethod(keep)})(stream).dump(value)
        self._unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": self._kept.__getitem__})
        self._data = stream.getvalue()
        if len(self._data) > LARGEST_PICKLE:
            raise pickle.PicklingError("too large")

    def copy(self) -> Any:
        return self._unpickler(io.BytesIO(self._data)).load()


def _is_steady(cell: Any) -> bool:
    return type(cell.cell_contents) in PLAIN or issubclass(type(cell.cell_contents), NEVER_COPIED)
