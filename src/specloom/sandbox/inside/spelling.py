"""A result in full, as a Python expression, so that two can be compared outside the sandbox."""

from __future__ import annotations

import enum
import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping, Set
from typing import Any

from .literals import VALUE_MODULES

# Stands for what can't be looked into, and for what lies past these limits.
UNKNOWN = "..."
MOST_PARTS, MOST_DEPTH, LONGEST_PART = 2_000, 30, 10_000
MOST_EXACT_PARTS = 50_000


def spelled(value: Any, is_exact: bool = False, reads_iterators: bool = True) -> str:
    """`is_exact` is for two versions of one function: it keeps a dict's order, and private attributes."""
    speller = _Speller(is_exact, reads_iterators)
    text = speller.text(value, ()).encode(errors="backslashreplace")
    if is_exact and speller.is_cut:
        return UNKNOWN
    is_long = is_exact and len(text) > LONGEST_PART
    return f"long_value(sha256={hashlib.sha256(text).hexdigest()[:16]!r})" if is_long else text.decode()


class _Speller:
    def __init__(self, is_exact: bool, reads_iterators: bool) -> None:
        self._is_exact, self._reads_iterators = is_exact, reads_iterators
        self._parts, self._most = 0, MOST_EXACT_PARTS if is_exact else MOST_PARTS

    @property
    def is_cut(self) -> bool:
        return self._parts > self._most

    def text(self, value: Any, around: tuple[int, ...]) -> str:
        self._parts += 1
        if self.is_cut or len(around) > MOST_DEPTH or id(value) in around:
            return UNKNOWN
        if isinstance(value, Iterator) and not self._reads_iterators:
            return UNKNOWN
        around = (*around, id(value))
        if type(value).__module__.startswith(("numpy", "pandas")):
            plain = getattr(value, "to_dict", None) or getattr(value, "tolist", None)
            return self.text(plain(), around) if plain else UNKNOWN
        if isinstance(value, enum.Enum):
            return f"{type(value).__name__}[{value.name!r}]"
        if isinstance(value, float):
            # Without the last digits, which are noise to a reader and within an example's tolerance.
            return repr(float(f"{value + 0.0:.13g}")) if math.isfinite(value) else f"float('{value}')"
        if isinstance(value, int):
            return hex(value) if value.bit_length() > LONGEST_PART else repr(value)
        if isinstance(value, (str, bytes)):
            return repr(value if self._is_exact else value[:LONGEST_PART])
        if isinstance(value, Mapping):
            pairs = (f"{self.text(key, around)}: {self.text(each, around)}" for key, each in value.items())
            kept = list(itertools.islice(pairs, self._most))
            return "{" + ", ".join(kept if self._is_exact else sorted(kept)) + "}"
        if not isinstance(value, (list, tuple, Set, Iterator)):
            return self._object(value, around)
        # An iterator may never end.
        most = MOST_PARTS if isinstance(value, Iterator) else self._most
        items = [self.text(each, around) for each in itertools.islice(value, most)]
        if self._is_exact and (fields := getattr(value, "_fields", None)):
            return f"{type(value).__name__}({', '.join(map('='.join, zip(fields, items)))})"
        if isinstance(value, tuple):
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        if isinstance(value, Set):
            return "{" + ", ".join(sorted(items)) + "}" if items else "set()"
        return f"[{', '.join(items)}]" if isinstance(value, list) else f"iter([{', '.join(items)}])"

    def _object(self, value: Any, around: tuple[int, ...]) -> str:
        """By its public attributes, since two right programs may differ in the others."""
        if type(value).__module__ in VALUE_MODULES:
            return UNKNOWN if repr(value).startswith("<") else repr(value)[:LONGEST_PART]
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        fields = [
            f"{name}={self.text(getattr(value, name, None), around)}"
            for name in (names if self._is_exact else sorted(set(names)))
            if name.isidentifier() and (self._is_exact or not name.startswith("_"))
        ]
        return f"{type(value).__name__}({', '.join(fields)})" if fields else UNKNOWN
